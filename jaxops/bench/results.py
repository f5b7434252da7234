"""The figures of a run, and the ratios that follow from them."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from jaxops.bench.cases import FAMILIES, family_of
from jaxops.bench.worker import Measurement


@dataclass(frozen=True)
class Timing:
    """The median time of a call, and the interquartile range as a share of it."""

    seconds: float | None = None
    spread: float | None = None
    compile_seconds: float | None = None
    scratch_bytes: int | None = None
    problem: str | None = None

    @staticmethod
    def of(found: Measurement) -> "Timing":
        if found.problem:
            return Timing(problem=found.problem)
        low, median, high = np.percentile(found.seconds, [25, 50, 75]).tolist()
        return Timing(median, (high - low) / median, found.compile_seconds, found.scratch_bytes)


@dataclass(frozen=True)
class Row:
    op: str
    workload: str
    variant: str
    backward: bool
    timings: dict[str, Timing]
    has_gradient: bool = True

    @property
    def peers(self) -> dict[str, Timing]:
        return {name: t for name, t in self.timings.items() if name not in ("jaxops", "floor")}

    @property
    def failed(self) -> bool:
        """Whether jaxops gave no result, or one that every answering peer contradicts."""
        problems = [timing.problem for timing in self.peers.values()]
        return bool(self.timings["jaxops"].problem) or ("differs" in problems and all(problems))

    def speedup(self, *libraries: str) -> float | None:
        """Against the fastest that answered among `libraries`, or among all peers."""
        times = [self.timings[name].seconds for name in libraries or self.peers]
        theirs, ours = min(filter(None, times), default=None), self.timings["jaxops"].seconds
        return theirs / ours if theirs and ours else None


def by_family(rows: Sequence[Row]) -> dict[str, list[Row]]:
    groups = {name: [row for row in rows if family_of(row.op) == name] for name in FAMILIES}
    return {name: group for name, group in groups.items() if group}


def counted(rows: Sequence[Row], variant: str, backward: bool) -> list[Row]:
    """The rows of one variant and pass. An op without a gradient has one row for both passes."""
    rows = [row for row in rows if row.backward == backward or not row.has_gradient]
    return [row for row in rows if row.variant == variant]


def mean_speedup(rows: Sequence[Row], *libraries: str) -> float | None:
    """The geometric mean over the rows on which there is something to compare."""
    ratios = list(filter(None, (row.speedup(*libraries) for row in rows)))
    return statistics.geometric_mean(ratios) if ratios else None
