"""What a check returns or raises."""

import dataclasses

from jaxops.testing._picture import Picture, to_html


@dataclasses.dataclass(frozen=True)
class Comparison:
    """One derivative, set against its reference."""

    order: int
    subject: str  # "f", or at order 2 for instance "reverse mode of f"
    mode: str
    argument: str
    against: str
    error: float  # the worst difference, relative to the largest entry
    tolerance: float  # the widest tolerance, on the same scale


@dataclasses.dataclass
class GradientReport:
    """The record of a check. A notebook shows it as a table and a picture of the error."""

    function: str
    comparisons: list[Comparison] = dataclasses.field(default_factory=list, repr=False)
    full_jacobian: bool = False
    difference_dtype: str = ""
    transforms: list[str] = dataclasses.field(default_factory=list)
    skipped: dict[str, str] = dataclasses.field(default_factory=dict)
    failure: str | None = None
    pictures: list[Picture] = dataclasses.field(default_factory=list, repr=False)

    @property
    def max_error(self) -> float:
        """The worst error of any derivative, relative to the largest entry of its block."""
        return max((comparison.error for comparison in self.comparisons), default=0.0)

    def __str__(self) -> str:
        if self.failure is not None:
            return f"{self.function}: {self.failure}"
        method = "full Jacobian" if self.full_jacobian else "projections"
        lines = [
            f"{self.function}: passed, worst relative error {self.max_error:.1e} "
            f"({method}, differences in {self.difference_dtype})"
        ]
        lines += [f"  {name} not checked: {reason}" for name, reason in self.skipped.items()]
        return "\n".join(lines)

    __repr__ = __str__

    def _repr_html_(self) -> str:
        worst_first = sorted(self.comparisons, key=lambda c: -c.error)
        table = [
            (str(c.order), c.mode, c.argument, c.against, f"{c.error:.1e}", f"{c.tolerance:.1e}")
            for c in worst_first
        ]
        return to_html(str(self), table, self.pictures)


class GradientError(AssertionError):
    """A failed check.

    Attributes:
        kind: what failed: "mismatch", "precision", "value", "transpose", "jit", "vmap", "type",
            "unsupported", "non-finite", "kink" or "inconclusive".
        cause: the likely mistake, such as "sign" or "lost accumulation", or None.
        report: the comparisons made up to the failure.
    """

    def __init__(self, message: str, kind: str = "mismatch", cause: str | None = None) -> None:
        super().__init__(message)
        self.kind, self.cause = kind, cause
        self.report = GradientReport("f", failure=message)
