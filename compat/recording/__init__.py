"""Making a fixture of a user's own checkpoint, in the stack that wrote it."""

from compat.recording.recorder import RecordRequest, record

__all__ = ["RecordRequest", "record"]
