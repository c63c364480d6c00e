"""Moves PyTorch's distributed tensors between layouts and meshes. Importing this imports PyTorch."""

from ._errors import DisagreementError, RankTimeoutError
from ._reshard import reshard

__all__ = ["DisagreementError", "RankTimeoutError", "reshard"]
