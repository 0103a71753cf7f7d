"""The error that the other ranks raise while rank 0 prints the message."""

from nmn_lang.errors import NmnError


class ReportedByMainRankError(NmnError):
    """Bad input in a distributed run. Rank 0 reports it, so this rank exits without a message."""
