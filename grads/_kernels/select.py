"""The one table that says which implementation of a kernel takes which call."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from typing import Any, NamedTuple

from jax import Array, lax

from grads._core.jax_traits import REDUCE_DROPS_NAN, SCALAR_MATH
from grads._core.kernel import FORCED, Target
from grads._kernels.cpu.xla import counting as xla_counting
from grads._kernels.cpu.xla import elementwise as xla_elementwise
from grads._kernels.cpu.xla import ranges as xla_ranges
from grads._kernels.cpu.xla import reductions as xla_reductions
from grads._kernels.cpu.xla import rows as xla_rows
from grads._kernels.reference import block, elementwise, points, ranges, reductions, repeat

Function = Callable[..., Any]

# A variadic reduce is vectorised only along rows, and only pays on rows of some length.
MIN_VECTOR_ROW = 32
# Up to this many copies, adding slices beats a reduction.
MAX_UNROLLED_COPIES = 16


class Tuned(NamedTuple):
    """An implementation beside the reference. `takes` and `pays` get the target and the call."""

    name: str
    function: Function
    takes: Callable[..., bool]  # it gives the right result
    pays: Callable[..., bool] = lambda *call: True  # and is the fastest; not asked if it is forced


class Choices:
    """A kernel's implementations. The first tuned one that takes a call and pays gets it."""

    def __init__(self, reference: Function, *tuned: Tuned) -> None:
        self.reference, self.tuned = reference, tuned


def _on_whole_cpu_arrays(target: Target, *call: Any) -> bool:
    return target.tuned


def _is_long_row(target: Target, x: Array, axes: tuple[int, ...], *rest: Any) -> bool:
    along_rows = axes == tuple(range(x.ndim - len(axes), x.ndim))
    return along_rows and math.prod(x.shape[axis] for axis in axes) >= MIN_VECTOR_ROW


TABLE = {
    "gather": Choices(
        points.gather,
        Tuned(
            "xla", xla_rows.gather, lambda t, at, x: t.tuned and not at.is_empty and x.size < 2**31
        ),
    ),
    "gather_adjoint": Choices(points.gather_adjoint),
    "scatter": Choices(points.scatter),
    "assign_adjoint": Choices(points.assign_adjoint),
    "write_block": Choices(block.write_block),
    "block_adjoint": Choices(block.block_adjoint),
    "repeat_each": Choices(repeat.repeat_each),
    "sum_runs": Choices(repeat.sum_runs),
    "sum_copies": Choices(
        repeat.sum_copies,
        Tuned(
            "xla",
            xla_counting.sum_copies,
            lambda t, copies, times, axis: t.cpu and times <= MAX_UNROLLED_COPIES,
        ),
    ),
    "running_total": Choices(
        repeat.running_total,
        Tuned("xla", xla_counting.running_total, lambda t, counts: t.tuned and counts.size > 0),
    ),
    "integer_range": Choices(
        reductions.integer_range, Tuned("xla", xla_reductions.integer_range, _on_whole_cpu_arrays)
    ),
    "extreme": Choices(
        reductions.extreme,
        # A max or min across devices skips NaN in every release.
        Tuned(
            "xla",
            reductions.native_extreme,
            lambda t, x, *_: not (t.partitioned or (t.cpu and REDUCE_DROPS_NAN)),
        ),
    ),
    "count_ties": Choices(
        reductions.count_ties,
        Tuned(
            "xla",
            xla_reductions.count_ties,
            lambda t, x, *_: t.tuned and x.size < 2**31,
            _is_long_row,
        ),
    ),
    "moments": Choices(
        reductions.moments, Tuned("xla", xla_reductions.moments, _on_whole_cpu_arrays)
    ),
    "sinusoid": Choices(
        elementwise.sinusoid,
        Tuned(
            "xla",
            xla_elementwise.sinusoid,
            lambda t, x, cosine: t.cpu and x.dtype == "float32",
            lambda *call: SCALAR_MATH,
        ),
    ),
    "rsqrt": Choices(
        lax.rsqrt,
        Tuned(
            "xla",
            xla_elementwise.rsqrt,
            lambda t, x: t.cpu and x.dtype.kind != "c",
            lambda *call: SCALAR_MATH,
        ),
    ),
    "spaced_floats": Choices(
        ranges.spaced_floats,
        Tuned("xla", xla_ranges.spaced_floats, lambda t, *call: t.cpu and call[-1] == "float32"),
    ),
    "spaced_integers": Choices(
        ranges.spaced_integers,
        Tuned(
            "xla",
            partial(ranges.spaced_integers, guess_in="float64"),
            lambda t, *call: t.cpu,
            lambda t, start, stop, count: count - 1 > ranges.MAX_FLOAT32_FACTOR,
        ),
    ),
}

_offers: ContextVar[set[tuple[str, str]] | None] = ContextVar("jaxops_offers", default=None)


def run(kernel: str, target: Target, *call: Any) -> Any:
    """Run a call of `kernel` by the implementation that the table, or the user, chooses."""
    choices, forced = TABLE[kernel], FORCED.value
    able = [tuned for tuned in choices.tuned if tuned.takes(target, *call)]
    if (offers := _offers.get()) is not None:
        offers.update((kernel, tuned.name) for tuned in able)
    for tuned in able:
        if tuned.pays(target, *call) if forced == "auto" else tuned.name == forced:
            return tuned.function(*call)
    return choices.reference(*call)


def names() -> list[str]:
    tuned = {tuned.name for choices in TABLE.values() for tuned in choices.tuned}
    return ["auto", "reference", *sorted(tuned)]


@contextmanager
def recording_offers() -> Iterator[set[tuple[str, str]]]:
    """Collects the kernel and name of each tuned implementation that could take a call inside."""
    offers: set[tuple[str, str]] = set()
    token = _offers.set(offers)
    try:
        yield offers
    finally:
        _offers.reset(token)
