"""Raw measurements, what follows from them, and the file that keeps them."""

from __future__ import annotations

import json
import statistics
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from pathlib import Path

from .cases import Case
from .contenders import PEERS

OURS = "tegula"
TWIN = "twin"
COPY = "copy"
FORMAT = 1


@dataclass(frozen=True)
class Machine:
    description: str
    versions: str
    cache_bytes: int

    memory_bandwidth: float
    """Of a copy far larger than the caches, in bytes a second."""

    peak_flops: float
    """In f32."""

    narrow_peak_flops: float = 0
    """In bf16, on a GPU."""

    memory_bytes: int = 0
    """Of a GPU."""

    device: str = "cpu"


@dataclass
class Result:
    case: Case

    seconds: dict[str, list[float]] = field(default_factory=dict)
    """For each contender, its time in each round."""

    failures: dict[str, str] = field(default_factory=dict)

    floor: float | None = None
    """The seconds that the machine's bandwidth or peak allows."""

    crowded: bool = False
    """Whether half of some contender's samples were disturbed, so that its median is in doubt."""

    def median(self, contender: str) -> float | None:
        return statistics.median(self.seconds[contender]) if contender in self.seconds else None

    @property
    def best_peer(self) -> str | None:
        timed = [peer for peer in PEERS if peer in self.seconds]
        return min(timed, key=lambda peer: statistics.median(self.seconds[peer]), default=None)

    def ratios(self, contender: str | None) -> list[float]:
        """The contender's time ÷ ours, in each round that timed both."""
        theirs = self.seconds.get(contender, []) if contender else []
        return [their / our for their, our in zip(theirs, self.seconds.get(OURS, []), strict=False)]

    @property
    def speedup(self) -> float | None:
        ratios = self.ratios(self.best_peer)
        return statistics.median(ratios) if ratios else None

    @property
    def speed_against_twin(self) -> float | None:
        """Our rate of work here ÷ our rate on the f32 or aligned twin."""
        twin, ratios = self.case.twin(), self.ratios(TWIN)
        return statistics.median(ratios) * self.case.work / twin.work if twin and ratios else None

    @property
    def share_of_floor(self) -> float | None:
        ours = self.median(OURS)
        return self.floor / ours if self.floor and ours else None


@dataclass
class Record:
    """The results from one machine. A case that is measured again replaces its old result."""

    machine: Machine
    results: dict[str, Result] = field(default_factory=dict)

    def of(self, cases: Iterable[Case]) -> list[Result]:
        return [self.results[case.key] for case in cases if case.key in self.results]

    def save(self, path: Path) -> None:
        results = list(map(asdict, self.results.values()))
        content = {"format": FORMAT, "machine": asdict(self.machine), "results": results}
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = path.with_name(f"{path.name}.partial")
        draft.write_text(json.dumps(content), encoding="utf-8")
        draft.replace(path)

    @staticmethod
    def load(path: Path) -> Record:
        content = json.loads(path.read_text(encoding="utf-8"))
        if content.get("format", FORMAT) != FORMAT:
            raise SystemExit(f"{path} was written by another version of the benchmark")
        record = Record(Machine(**content["machine"]))
        for fields in content["results"]:
            case = Case(**fields["case"] | {"shape": tuple(fields["case"]["shape"])})
            record.results[case.key] = Result(**fields | {"case": case})
        return record
