"""The table's entries for reductions, elementwise functions and ranges."""

import math
from functools import partial
from typing import Any

from jax import Array, lax

from grads._core.jax_traits import (
    REDUCE_DROPS_NAN,
    SCALAR_MATH,
)
from grads._core.kernel import Target
from grads._kernels.cpu.xla import elementwise as xla_elementwise
from grads._kernels.cpu.xla import ranges as xla_ranges
from grads._kernels.cpu.xla import reductions as xla_reductions
from grads._kernels.reference import elementwise, ranges, reductions
from grads._kernels.select.choices import (
    Choices,
    Tuned,
    on_whole_cpu_arrays,
)

# A variadic reduce is vectorised only along rows, and only pays on rows of some length.
MIN_VECTOR_ROW = 32


def _is_long_row(target: Target, x: Array, axes: tuple[int, ...], *rest: Any) -> bool:
    along_rows = axes == tuple(range(x.ndim - len(axes), x.ndim))
    return along_rows and math.prod(x.shape[axis] for axis in axes) >= MIN_VECTOR_ROW


TABLE = {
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
        reductions.moments, Tuned("xla", xla_reductions.moments, on_whole_cpu_arrays)
    ),
    "scaled_norm": Choices(
        reductions.scaled_norm,
        Tuned("xla", xla_reductions.scaled_norm, lambda t, x, axes, p: t.tuned and p == 2),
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
