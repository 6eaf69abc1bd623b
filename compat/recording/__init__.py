"""Making a fixture of a user's own checkpoint, in the stack that wrote it."""

from compat.recording.recorder import Request, record

__all__ = ["Request", "record"]
