"""What `check_op` found."""

import re
import textwrap
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from tabulate import tabulate

_LONGEST_REPR = 240  # pytest cuts the middle out of a longer one


@dataclass
class DtypeResult:
    """The worst relative errors in one dtype, None where nothing was measured."""

    dtype: str
    value_error: float | None = None
    gradient_error: float | None = None
    failures: list[str] = field(default_factory=list)
    implementations: list[str] = field(default_factory=list)  # those that were forced
    skipped: dict[str, str] = field(default_factory=dict)  # checks that cannot run here, and why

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

    @property
    def skipped(self) -> list[str]:
        reasons = {check: why for r in self.dtypes.values() for check, why in r.skipped.items()}
        return [f"{self.op}: {check} not checked: {why}" for check, why in reasons.items()]

    def __bool__(self) -> bool:
        return self.passed

    def __str__(self) -> str:
        return summary([self])

    def __repr__(self) -> str:
        """One line that pytest shows whole, for `assert check_op(...)`."""
        if self.passed:
            return f"{self.op}: passed in {', '.join(self.dtypes)}" + "".join(
                f"; {x}" for x in self.skipped
            )
        first, *others = self.failures
        more = f" (and {len(others)} more)" if others else ""
        line = "; ".join(filter(None, map(str.strip, first.splitlines())))
        room = _LONGEST_REPR - len(more)
        if len(line) > room:  # the arguments and the tolerance matter least
            line = re.sub(r" ?\([^;]*?\)(?=[:;])", "", line.removeprefix(f"{self.op}, "))
        return textwrap.shorten(line, room, placeholder=" ...") + more

    def _repr_pretty_(self, printer: Any, _: bool) -> None:
        """A notebook shows the table."""
        printer.text(str(self))


def summary(reports: Iterable[OpReport]) -> str:
    rows, notes = [], []
    for report in reports:
        notes += report.failures + report.skipped
        for result in report.dtypes.values():
            verdict = "ok" if result.passed else "FAILED"
            errors = result.value_error, result.gradient_error
            rows.append(
                [report.op, result.dtype, *errors, " ".join(result.implementations), verdict]
            )
        if report.accepted_bad_calls:
            rows.append([report.op, "bad input", None, None, "", "FAILED"])
    headers = ["op", "dtype", "value error", "gradient error", "implementations", "verdict"]
    return "\n\n".join([tabulate(rows, headers, floatfmt=".1e", missingval="-"), *notes])
