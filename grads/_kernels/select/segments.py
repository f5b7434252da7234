"""The table's entries for segments."""

import math
from typing import Any

from jax import Array

from grads._core.points import Points
from grads._kernels.cpu.compiled import points as compiled_points
from grads._kernels.cpu.compiled import segments as compiled_segments
from grads._kernels.reference import points, segments
from grads._kernels.select import indexing
from grads._kernels.select.choices import Choices, Composite, Function, Tuned, compiled


def _has_rows(at: Points, *rest: Any) -> bool:
    """The loop over rows works on vectors of float32, which single numbers would not fill."""
    width = math.prod(at.shape[at.axes[0] + 1 :])
    return rest[-1].dtype == "float32" and width > 1 and not at.is_empty


def _over_rows(function: Function) -> Tuned:
    return compiled(lambda run, *call: function(*call), takes=_has_rows)


def _scatter_sum(at: Points, terms: Array) -> Array:
    return (compiled_segments if _has_rows(at, terms) else compiled_points).scatter_sum(at, terms)


TABLE: dict[str, Choices] = {
    "scatter_sum": Choices(
        points.scatter_sum,
        compiled(_scatter_sum, takes=lambda at, _: not at.is_empty)._replace(checks_indices=True),
    ),
    "gather_rows": Choices(
        points.gather,
        compiled(compiled_segments.gather_rows, takes=_has_rows)._replace(checks_indices=True),
        *indexing.TABLE["gather"].tuned,
    ),
    "map_rows": Composite(segments.map_rows, _over_rows(compiled_segments.map_rows)),
    "sum_rows": Composite(segments.sum_rows, _over_rows(compiled_segments.sum_rows)),
    "bound_rows": Composite(segments.bound_rows, _over_rows(compiled_segments.bound_rows)),
    "extreme_rows": Composite(segments.extreme_rows, _over_rows(compiled_segments.extreme_rows)),
}
