"""Layout, reductions, elementwise ops and ranges."""

import numpy as np

from parity_differences.record import (
    Difference,
    is_complex,
    is_rounded_by_float32,
    overflows_float32,
)

DIFFERENCES = (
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
        lambda c: c.dtype == "bfloat16" and np.max(c["repeats"]) > 256,
    ),
    Difference(
        "exact padding", "diag", "value", lambda c: is_rounded_by_float32(c["padding_value"])
    ),
    Difference("integer variance", "std var", "dtype value", lambda c: c.dtype.kind == "i"),
    Difference("complex variance", "std var", "dtype value gradient", is_complex),
    Difference(
        "huge deviations",
        "std",
        "value gradient",
        lambda c: c.dtype == "float32" and overflows_float32(c["x"].astype(float).var()),
    ),
    Difference(
        "constant input",
        "std",
        "gradient",
        lambda c: np.unique(c["x"]).size == 1,
        undefined="gradient",
    ),
    Difference(
        "int64 input",
        "cos logcumsumexp logsumexp median rsqrt sin",
        "dtype",
        lambda c: c.dtype == "int64",
    ),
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
        lambda c: c.dtype == "float32" and is_rounded_by_float32(c["step"]),
    ),
)
