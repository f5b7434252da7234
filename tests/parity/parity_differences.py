"""Which calls may differ from Paddle, and in what. docs/porting.md gives the reason for each."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from parity_cases import Case

from jaxops import registry


@dataclass(frozen=True)
class Difference:
    name: str
    ops: str  # separated by spaces; it must occur in each
    aspects: str  # of those that `differing_aspects` gives
    applies: Callable[[Case], bool]
    # Aspects in which mathematics has no answer, so the reference cannot be asked.
    undefined: str = ""

    def explains(self, case, aspects):
        """Which of `aspects` may differ in `case`."""
        listed = aspects & set(self.aspects.split())
        return (
            listed if listed and case.op.name in self.ops.split() and self.applies(case) else set()
        )


def _dtype(case):
    """The dtype of the data."""
    is_range = case.op.name in ("arange", "linspace")
    return np.dtype(case["dtype"] or "float32") if is_range else case.call.args[0].dtype


def _is_complex(case):
    return _dtype(case).kind == "c"


def _is_singular(case):
    x = case["x"]
    return (
        x.dtype.name in ("float32", "float64")
        and (np.linalg.matrix_rank(x) < min(x.shape[-2:])).any()
    )


def _has_repeated_singular_values(case):
    x = case["x"]
    return x.dtype == "float64" and (np.diff(np.linalg.svdvals(x)) == 0).any()


def _has_negative_index(case):
    return (case.call.args[1] < 0).any()


def _has_zero_factor(case):
    return case["reduce"] == "mul" and not (case["arr"].all() and case["values"].all())


def _has_surplus_values(case):
    return not case["broadcast"] and case["values"].shape != case["indices"].shape


def _broadcasts_long_indices(case):
    arr, indices, axis = case["arr"], case["indices"], case["axis"]
    is_narrow = indices.size // indices.shape[axis] < arr.size // arr.shape[axis]
    return case["broadcast"] and is_narrow and indices.shape[axis] > arr.shape[axis]


def _writes_twice(case):
    writes = np.zeros(case["x"].shape, int)
    np.add.at(writes, case["indices"], 1)
    return writes.max() > 1


def _is_out_of_range(case):
    return any(
        (index >= n).any() for index, n in zip(case["indices"], case["x"].shape, strict=False)
    )


def _subscripts(case):
    return case["index"] if isinstance(case["index"], tuple) else (case["index"],)


def _has_array_subscript(case):
    return any(isinstance(item, np.ndarray | list) for item in _subscripts(case))


def _has_negative_step(case):
    return any(isinstance(item, slice) and (item.step or 1) < 0 for item in _subscripts(case))


def _ends_in_int_and_none(case):
    return [type(item) for item in _subscripts(case)[-2:]] == [int, type(None)]


def _is_rounded_by_float32(number):
    return float(np.float32(number)) != number


def _overflows_float32(number):
    return abs(number).max() > np.finfo("float32").max


# Paddle has a kernel for every dtype that the suite can give these.
_COMPLETE = (
    "bitwise_and bitwise_not bitwise_or bitwise_xor expand index_put set_value slice_scatter"
)

DIFFERENCES = (
    Difference(
        "more dtypes",
        " ".join(name for name in registry.OPS if name not in _COMPLETE.split()),
        "kernel",
        lambda c: _dtype(c).name not in ("float32", "float64"),
    ),
    Difference("negative indices", "index_select put_along_axis", "gradient", _has_negative_index),
    Difference("zero factors", "put_along_axis", "gradient", _has_zero_factor),
    Difference("surplus values", "put_along_axis", "gradient", _has_surplus_values),
    Difference("long indices", "put_along_axis", "value gradient", _broadcasts_long_indices),
    Difference(
        "Python float value",
        "put_along_axis",
        "error",
        lambda c: isinstance(c["values"], float) and _dtype(c) == "float64",
    ),
    Difference(
        "duplicate writes",
        "index_put",
        "gradient",
        lambda c: not c["accumulate"] and _writes_twice(c),
    ),
    Difference("index out of range", "index_put", "error", _is_out_of_range),
    Difference("array subscripts", "set_value", "gradient", _has_array_subscript),
    Difference("int before None", "set_value", "gradient", _ends_in_int_and_none),
    Difference(
        "negative step beside an array",
        "set_value",
        "error",
        lambda c: _has_array_subscript(c) and _has_negative_step(c),
    ),
    Difference("negative axes", "slice_scatter", "error", lambda c: min(c["axes"]) < 0),
    Difference(
        "zero repeats",
        "repeat_interleave",
        "error",
        lambda c: isinstance(c["repeats"], int) and c["repeats"] == 0,
    ),
    Difference(
        "long half-precision sums",
        "repeat_interleave",
        "gradient",
        lambda c: _dtype(c) == "bfloat16" and np.max(c["repeats"]) > 256,
    ),
    Difference(
        "exact padding", "diag", "value", lambda c: _is_rounded_by_float32(c["padding_value"])
    ),
    Difference("integer variance", "std var", "dtype value", lambda c: _dtype(c).kind == "i"),
    Difference("complex variance", "std var", "dtype value gradient", _is_complex),
    Difference(
        "huge deviations",
        "std",
        "value gradient",
        lambda c: _dtype(c) == "float32" and _overflows_float32(c["x"].astype(float).var()),
    ),
    Difference(
        "constant input",
        "std",
        "gradient",
        lambda c: np.unique(c["x"]).size == 1,
        undefined="gradient",
    ),
    Difference("int64 input", "cos rsqrt sin", "dtype", lambda c: _dtype(c) == "int64"),
    Difference(
        "mixed dtypes",
        "bitwise_and bitwise_or bitwise_xor",
        "error",
        lambda c: c["x"].dtype != c["y"].dtype,
    ),
    Difference("differentiable bounds", "arange linspace", "gradient", lambda c: c.has_gradients),
    Difference(
        "no drift",
        "arange",
        "value",
        lambda c: _dtype(c) == "float32" and _is_rounded_by_float32(c["step"]),
    ),
    Difference("singular systems", "cond inv solve", "error", _is_singular, undefined="error"),
    Difference("singular determinants", "det", "gradient", _is_singular),
    Difference(
        "tiny determinants",
        "det",
        "gradient",
        lambda c: _dtype(c) == "float32" and 0 < abs(np.linalg.det(c["x"])).min() < 1e-8,
    ),
    Difference("singular neighbours", "slogdet", "gradient", _is_singular, undefined="gradient"),
    Difference(
        "huge determinants",
        "slogdet",
        "value",
        lambda c: (
            _dtype(c) == "float32" and _overflows_float32(np.linalg.det(c["x"].astype(float)))
        ),
    ),
    Difference("complex sign", "slogdet", "gradient", _is_complex),
    Difference("complex vectors", "svd", "gradient", _is_complex),
    Difference(
        "complex batches",
        "cond",
        "gradient",
        lambda c: _is_complex(c) and c["x"].ndim > 2 and c["p"] in (None, 2, -2, "nuc"),
    ),
    Difference(
        "complex Frobenius norm",
        "cond",
        "dtype value gradient",
        lambda c: _is_complex(c) and c["p"] == "fro",
    ),
    Difference(
        "complex pseudoinverse",
        "pinv",
        "value gradient",
        lambda c: _is_complex(c) and not c["hermitian"],
    ),
    Difference("one triangle", "pinv", "gradient", lambda c: c["hermitian"]),
    Difference("repeated singular values", "pinv", "gradient", _has_repeated_singular_values),
    Difference(
        "default cutoff",
        "pinv",
        "value gradient",
        lambda c: _dtype(c) == "float32" and c["rcond"] is None and _is_singular(c),
        undefined="gradient",
    ),
)
