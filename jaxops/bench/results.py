"""The figures of a run, and the ratios that follow from them."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from jaxops.bench.worker import Measurement

# Nothing can be twice as fast as a peer that is this close to the floor, so such rows count apart.
AT_THE_FLOOR = 1.25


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

    @property
    def peers(self) -> dict[str, Timing]:
        return {name: t for name, t in self.timings.items() if name not in ("jaxops", "floor")}

    @property
    def failed(self) -> bool:
        """Whether jaxops gave no result, or one that every answering peer contradicts."""
        problems = [timing.problem for timing in self.peers.values()]
        return bool(self.timings["jaxops"].problem) or ("differs" in problems and all(problems))

    def fastest(self, *libraries: str) -> float | None:
        """The best time among `libraries`, or among all peers."""
        times = [self.timings[name].seconds for name in libraries or self.peers]
        return min(filter(None, times), default=None)

    def speedup(self, *libraries: str) -> float | None:
        theirs, ours = self.fastest(*libraries), self.fastest("jaxops")
        return theirs / ours if theirs and ours else None

    @property
    def at_floor(self) -> bool:
        return (self.fastest() or math.inf) <= AT_THE_FLOOR * (self.fastest("floor") or 0)


def mean_speedup(rows: Sequence[Row], *libraries: str) -> float | None:
    """The geometric mean over the rows on which there is something to compare."""
    ratios = list(filter(None, (row.speedup(*libraries) for row in rows)))
    return statistics.geometric_mean(ratios) if ratios else None
