"""What `check_op` found."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from tabulate import tabulate


@dataclass
class DtypeResult:
    """The worst relative errors in one dtype, None where nothing was measured."""

    dtype: str
    value_error: float | None = None
    gradient_error: float | None = None
    failures: list[str] = field(default_factory=list)
    implementations: list[str] = field(default_factory=list)  # those that were forced

    @property
    def passed(self) -> bool:
        return not self.failures


@dataclass
class OpReport:
    """True if every check passed. Print it for a table and the failures."""

    op: str
    dtypes: dict[str, DtypeResult]
    accepted_bad_calls: list[str]

    @property
    def passed(self) -> bool:
        return not self.failures

    @property
    def failures(self) -> list[str]:
        by_dtype = [f"{r.dtype}: {text}" for r in self.dtypes.values() for text in r.failures]
        return [f"{self.op}, {text}" for text in by_dtype + self.accepted_bad_calls]

    def __bool__(self) -> bool:
        return self.passed

    def __repr__(self) -> str:
        return summary([self])


def summary(reports: Iterable[OpReport]) -> str:
    rows, failures = [], []
    for report in reports:
        failures += report.failures
        for result in report.dtypes.values():
            verdict = "ok" if result.passed else "FAILED"
            errors = result.value_error, result.gradient_error
            rows.append(
                [report.op, result.dtype, *errors, " ".join(result.implementations), verdict]
            )
        if report.accepted_bad_calls:
            rows.append([report.op, "bad input", None, None, "", "FAILED"])
    headers = ["op", "dtype", "value error", "gradient error", "implementations", "verdict"]
    return "\n\n".join([tabulate(rows, headers, floatfmt=".1e", missingval="-"), *failures])
