"""Making fixtures: a checkpoint, with a probe of what its own Ray release answered.

`recorder.record` makes one of a user's checkpoint, in the stack that `origin` picks. `maker` trains
our own scenarios for `make`. `traces` checks the ONNX traces of custom networks, which both may
store.
"""

from compat.recording.recorder import RecordRequest, record

__all__ = ["RecordRequest", "record"]
