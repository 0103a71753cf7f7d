"""The error of a process that does not print."""

from nmn_lang.errors import NmnError


class ReportedByMainRankError(NmnError):
    """Bad input in a run of several processes, which the first of them reports."""
