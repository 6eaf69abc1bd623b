"""Digests of all that a result depends on, so that `check` and `migrate` keep no stale one.

`files` digests checkpoints, `modules` the user's source, `values` Python objects and `software`
what is installed. Each goes by content, never by size or time, and runs nothing that it reads.
"""

from compat.fingerprints.fingerprint import Fingerprint, Fingerprinter

__all__ = ["Fingerprint", "Fingerprinter"]
