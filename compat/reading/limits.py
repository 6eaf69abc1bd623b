"""The limits on what is read. Each is far above real use; docs/inspect.md lists them."""

from compat.errors import InputError

MIB = 2**20

FILE_BYTES = 16 * 1024 * MIB
JSON_BYTES = 32 * MIB
PICKLE_STEPS = 5_000_000  #: opcodes in one file, not counting a replay buffer's samples
NAMES = 10_000  #: different classes and functions in one pickle, named or embedded
DEPTH = 100  #: containers inside containers
PICKLE_DEPTH = 8  #: pickles inside pickles
VALUES = 2_000_000  #: values once shared ones are written out, on top of what the size explains
FILES = 500_000  #: in one archive or one search
FOLDER_DEPTH = 64
ARCHIVE_BYTES = 128 * 1024 * MIB
ARCHIVE_RATIO = 200  #: expanded size over packed size, for archives that expand to more than:
ARCHIVE_ALLOWANCE = 128 * MIB
SKIM_BYTES = 64 * MIB  #: beyond it, skimming maps a file, and leaves weights unchecked


class Damaged(InputError):
    """Bytes that cannot be read. The message is a clause, to follow the file's name."""


class OverLimit(Damaged):
    """Input beyond one of the limits."""


def check_names(count: int) -> None:
    """Refuse more code than any program has, since each name is looked up later."""
    if count > NAMES:
        raise OverLimit(f"it holds more than the limit of {NAMES:,} classes and functions")


def check_expansion(packed: int, expanded: int) -> None:
    """Refuse an archive that grows more than real checkpoints do."""
    allowed = min(max(ARCHIVE_ALLOWANCE, ARCHIVE_RATIO * packed), ARCHIVE_BYTES)
    if expanded > allowed:
        raise OverLimit(
            f"it expands from {packed:,} bytes to more than the limit of {allowed:,}. "
            "If you trust it, unpack it yourself"
        )
