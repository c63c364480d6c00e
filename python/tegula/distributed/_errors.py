"""The failures that involve other ranks."""

from .._errors import Error


class DisagreementError(Error, ValueError):
    """Another rank made a different request, or had its own refused."""

    __module__ = "tegula.distributed"


class RankTimeoutError(Error, TimeoutError):
    """Another rank has died, or did not answer in time. The process group cannot be used again."""

    __module__ = "tegula.distributed"
