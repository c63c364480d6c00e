"""Point-to-point messages that fail within a timeout."""

import time
from collections.abc import Mapping, Sequence
from datetime import timedelta

import torch
import torch.distributed as dist

from ._errors import DisagreementError, RankTimeoutError
from ._plan import ENCLOSURE_BYTES, text_of

# Apart from each other, and from the small tags that programs use.
_SUMMARY_TAG = 0x7E6_0001
_DATA_TAG = 0x7E6_0002


class Batch:
    """Messages that are under way together."""

    def __init__(self, timeout: float, tag: int = _DATA_TAG) -> None:
        self._timeout = timeout
        self._tag = tag
        self._pending: list[tuple[int, dist.Work | None]] = []

    def send(self, tensor: torch.Tensor, peer: int) -> None:
        try:
            self._pending.append((peer, dist.isend(tensor, peer, tag=self._tag)))
        except RuntimeError as cause:
            raise self._lost(peer) from cause

    def receive(self, tensor: torch.Tensor, peer: int) -> None:
        try:
            self._pending.append((peer, dist.irecv(tensor, peer, tag=self._tag)))
        except RuntimeError as cause:
            raise self._lost(peer) from cause

    def wait(self) -> None:
        deadline = time.monotonic() + self._timeout
        for peer, work in self._pending:
            # To PyTorch, 0 milliseconds means no timeout.
            left = timedelta(seconds=max(deadline - time.monotonic(), 0.01))
            try:
                if work is not None and not work.wait(left):
                    raise self._lost(peer)
            except RuntimeError as cause:
                raise self._lost(peer) from cause

    def _lost(self, peer: int) -> RankTimeoutError:
        return RankTimeoutError(
            f"`reshard`: rank {peer} has gone, or did not answer within {self._timeout:g} s"
        )


class Agreement:
    """Swaps summaries of the request with each peer. They travel until `wait` is called.

    A little data may follow a summary. Every receive has room for the most, since a peer that disagrees may
    send any amount, and gloo takes a shorter message than was posted but aborts on a longer one.
    """

    def __init__(
        self, summary: bytes, peers: Sequence[int], enclosures: Mapping[int, torch.Tensor], timeout: float
    ) -> None:
        self._summary = summary
        self._answers = {peer: bytearray(len(summary) + ENCLOSURE_BYTES) for peer in peers}
        self._batch = Batch(timeout, _SUMMARY_TAG)
        for peer, answer in self._answers.items():
            self._batch.receive(torch.frombuffer(answer, dtype=torch.uint8), peer)
        for peer in peers:
            letter = bytearray(summary)
            if (enclosure := enclosures.get(peer)) is not None:
                letter += bytes(enclosure.nbytes)
                self._enclosure_in(letter, enclosure).copy_(enclosure)
            self._batch.send(torch.frombuffer(letter, dtype=torch.uint8), peer)

    def wait(self) -> None:
        try:
            self._batch.wait()
        finally:
            # Ranks that disagree on a mesh wait for different peers, so this explains a timeout too.
            self._compare()

    def unpack(self, peer: int, place: torch.Tensor) -> None:
        """Copies what a peer enclosed to its place."""
        place.copy_(self._enclosure_in(self._answers[peer], place))

    def _enclosure_in(self, letter: bytearray, like: torch.Tensor) -> torch.Tensor:
        flat = torch.frombuffer(letter, dtype=like.dtype, count=like.numel(), offset=len(self._summary))
        return flat.view(like.shape)

    def _compare(self) -> None:
        for peer, answer in self._answers.items():
            summary = bytes(answer[: len(self._summary)])
            # All zeros is no answer yet.
            if summary != self._summary and any(summary):
                raise DisagreementError(
                    f"`reshard`: the ranks disagree\n  rank {dist.get_rank()}: {text_of(self._summary)}"
                    f"\n  rank {peer}: {text_of(summary)}"
                )
