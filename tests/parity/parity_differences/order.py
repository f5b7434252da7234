"""Sorting, selection and searching."""

import numpy as np

from parity_differences.record import Difference


def _has_tie(case):
    return np.unique(case["x"]).size < case["x"].size


DIFFERENCES = (
    Difference("stable ties", "kthvalue topk", "value", _has_tie),
    Difference("tied middle", "median", "gradient", _has_tie, undefined="gradient"),
    Difference("nothing to pick", "topk", "error", lambda c: c["k"] == 0),
    Difference("float16 picks", "topk", "gradient", lambda c: c.dtype == "float16"),
    Difference("no samples", "median", "error", lambda c: c["x"].size == 0, undefined="error"),
    Difference(
        "integer midpoint",
        "quantile",
        "value dtype",
        lambda c: c.dtype.kind == "i" and c["interpolation"] == "midpoint",
    ),
    Difference("infinite samples", "quantile", "value", lambda c: np.isinf(c["x"]).any()),
    Difference("search for -inf", "searchsorted", "value", lambda c: np.isinf(c["values"]).any()),
)
