"""Comparing a claim with its reference within a tolerance, and recording it in the report."""

import dataclasses
from collections.abc import Callable, Sequence

import numpy as np

from .coordinates import ArraySpec, Floats, largest_per_array
from .flat_function import FlatFunction
from .options import MODE_NAMES, Options
from .report import MAX_PICTURES, Comparison, GradientError, GradientReport, draw


@dataclasses.dataclass
class Verdict:
    claim: Floats
    truth: Floats
    tolerance: Floats

    def __post_init__(self) -> None:
        self.error = np.abs(self.claim - self.truth)
        self.passed = bool((self.error <= self.tolerance).all())

    @property
    def excess(self) -> Floats:
        """The error as a multiple of the tolerance."""
        return np.where(self.error == 0, 0.0, np.nan_to_num(self.error / self.tolerance, nan=1e300))

    @property
    def worst(self) -> tuple[int, int]:
        row, column = np.unravel_index(self.excess.argmax(), self.error.shape)
        return int(row), int(column)

    def values(self, claim_name: str, truth_name: str) -> str:
        at = self.worst
        return both_values(
            claim_name, self.claim[at], truth_name, self.truth[at], self.tolerance[at]
        )


def both_values(
    claim_name: str, claim: float, truth_name: str, truth: float, tolerance: float
) -> str:
    return f"{claim_name} gives {claim:.8g}, {truth_name} {truth:.8g} (tolerance {tolerance:.2g})"


@dataclasses.dataclass
class Context:
    """What every step of a check shares, and the comparisons that fill its report."""

    flat: FlatFunction
    options: Options
    report: GradientReport

    def slack(self, truth: Floats) -> Floats:
        """What the user's `atol` and `rtol` add."""
        return self.options.atol + self.options.rtol * np.abs(truth)

    def compare(
        self, claim: Floats, truth: Floats, plain: Floats, measured: Callable[[], Floats] | None
    ) -> Verdict:
        """Compare by the plain tolerance, and measure the rounding only if that is too tight."""
        verdict = Verdict(claim, truth, plain + self.slack(truth))
        if verdict.passed or measured is None:
            return verdict
        return Verdict(claim, truth, verdict.tolerance + measured())

    def record(
        self, verdict: Verdict, columns: Sequence[ArraySpec], mode: str, argument: str, against: str
    ) -> None:
        scale = largest_per_array(np.maximum(np.abs(verdict.claim), np.abs(verdict.truth)), columns)
        tolerance = np.where(np.isfinite(verdict.tolerance), verdict.tolerance, 0.0)
        # A block that is zero to within its tolerance has no scale to be relative to.
        counts = (scale > largest_per_array(tolerance, columns)) | (not verdict.passed)
        errors = np.where(np.isfinite(verdict.tolerance), verdict.error, 0.0)
        error, widest = (
            float(np.nan_to_num(values / scale * counts).max(initial=0.0))
            for values in (errors, tolerance)
        )
        flat = self.flat
        self.report.comparisons.append(
            Comparison(flat.order, flat.subject, mode, argument, against, error, widest)
        )

    def illustrate(self, verdict: Verdict, mode: str, rows: str, columns: str) -> None:
        """Keep a picture of the first few comparisons, and always one of a failure."""
        pictures = self.report.pictures
        if not verdict.passed:
            pictures.clear()
        if len(pictures) < MAX_PICTURES and verdict.error.size:
            caption = f"{MODE_NAMES[mode]}. Rows: {rows}. Columns: {columns}."
            pictures.append(draw(caption, verdict.excess.T))

    def failure(
        self, kind: str, headline: str, *details: str, cause: str | None = None
    ) -> GradientError:
        if self.flat.order > 1:
            headline = f"at order {self.flat.order}, in {self.flat.subject}: {headline}"
        return GradientError("\n  ".join([headline, *details]), kind, cause)
