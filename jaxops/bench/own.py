"""An op of the user's own against its baseline. Neither need be importable, so both run here."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import jax
from tabulate import tabulate

from jaxops.bench.cases import is_float
from jaxops.bench.libraries import jax_program
from jaxops.bench.measure import ROUNDS, SECONDS_PER_ROUND, TOLERANCES
from jaxops.bench.report import format_number, format_time
from jaxops.bench.results import Timing
from jaxops.bench.worker import Measurement, call_times
from jaxops.registry.draw import Draw
from jaxops.registry.own import Op, dtype_names
from jaxops.registry.record import Call, precision_for
from jaxops.registry.values import coarsest_epsilon, relative_error


@dataclass(frozen=True)
class BenchRow:
    """One call in one pass. If the results differ, that is the baseline's `problem`."""

    call: str
    backward: bool
    op: Timing
    baseline: Timing

    @property
    def speedup(self) -> float | None:
        ours, theirs = self.op.seconds, self.baseline.seconds
        return theirs / ours if ours and theirs else None


@dataclass
class BenchReport:
    """True if the op and its baseline agreed on every call. Print it for a table."""

    rows: list[BenchRow] = field(default_factory=list)

    def __bool__(self) -> bool:
        return not any(row.baseline.problem for row in self.rows)

    def __repr__(self) -> str:
        return tabulate(list(map(_cells, self.rows)), "keys", "github", disable_numparse=True)


def bench_op(op: Op, *, dtypes: Sequence[Any] | str | None = None) -> BenchReport:
    """Time an `Op` against its `baseline`, jitted, on its `workloads`.

    Each call is timed forward and, if the op has reverse mode, forward plus backward. Results and
    gradients are compared first, and the two functions take turns.

    Examples:
        >>> from jaxops.bench import bench_op
        >>> from jaxops.testing import Op
        >>> op = Op(jaxops.sin, np.sin, [(np.ones(100),)], baseline=jnp.sin)
        >>> [row.backward for row in bench_op(op).rows]
        [False, True]
    """
    if not isinstance(op, Op):
        raise TypeError(
            f"bench_op: op must be a jaxops.testing.Op, got {type(op).__name__}; "
            "for jaxops's own ops, run python -m jaxops bench"
        )
    if op.baseline is None:
        raise ValueError(f"bench_op: {op.name} has no baseline; give its Op baseline=, in JAX")
    report = BenchReport()
    for dtype in op.dtypes if dtypes is None else dtype_names(op.name, dtypes, op.dtypes):
        with precision_for(dtype):
            for call in op.calls(dtype, timed=True):
                report.rows += _rows(op, op.baseline, call)
    return report


def _rows(op: Op, baseline: Any, call: Call) -> Iterator[BenchRow]:
    functions = call.bind(op.function), call.bind(baseline)
    results = jax.tree.leaves(jax.eval_shape(functions[0], *call.operands))
    seeds = [Draw(x.dtype, 1).values(*x.shape) for x in results if is_float(x)]
    has_gradient = "rev" in op.modes and seeds and any(map(is_float, call.operands))
    for cotangents in ([], seeds) if has_gradient else ([],):
        programs = [jax_program(function, call.operands, cotangents) for function in functions]
        agree = _agree(*(program.run() for program in programs))
        seconds: list[list[float]] = [[], []]
        for _round in range(ROUNDS):
            for program, times in zip(programs, seconds, strict=True):
                times += call_times(program.run, SECONDS_PER_ROUND)
        ours, theirs = (
            Timing.of(Measurement(times, program.compile_seconds, program.scratch_bytes))
            for program, times in zip(programs, seconds, strict=True)
        )
        yield BenchRow(
            f"{op.name}{call}",
            bool(cotangents),
            ours,
            theirs if agree else Timing(problem="differs"),
        )


def _agree(ours: Sequence[Any], theirs: Sequence[Any]) -> bool:
    """Only as closely as shows that both do the same job; `check_op` is the test."""
    if [x.shape for x in ours] != [x.shape for x in theirs]:
        return False
    allowed = max(TOLERANCES["float32"], 8 * coarsest_epsilon([ours, theirs]))
    return all(relative_error(*pair) <= allowed for pair in zip(ours, theirs, strict=True))


def _cells(row: BenchRow) -> dict[str, str]:
    both = row.op, row.baseline
    return {
        "call": row.call,
        "pass": "fwd+bwd" if row.backward else "fwd",
        "ms": format_time(row.op),
        "baseline ms": format_time(row.baseline),
        "speed-up": format_number(row.speedup),
        "compile ms": " / ".join(format_number(t.compile_seconds, 1e3) for t in both),
        "scratch MB": " / ".join(format_number(t.scratch_bytes, 1e-6) for t in both),
    }
