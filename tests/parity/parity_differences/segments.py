"""The segment ops and bincount."""

import numpy as np

from parity_differences.record import Difference


def _has_tie(case):
    data, ids = case["data"], case["segment_ids"]
    return any(np.unique(data[ids == i]).size < data[ids == i].size for i in ids)


def _has_integer_weights(case):
    return case["weights"] is not None and case.dtype.kind == "i"


DIFFERENCES = (
    Difference(
        "unsorted ids",
        "segment_max segment_mean segment_min segment_softmax segment_sum",
        "error",
        lambda c: (np.diff(c["segment_ids"]) < 0).any(),
    ),
    Difference("tied rows", "segment_max segment_min", "gradient", _has_tie),
    Difference("narrow integers", "bincount", "error", lambda c: c["x"].itemsize < 4),
    Difference("integer weights", "bincount", "dtype", _has_integer_weights),
    Difference("differentiable weights", "bincount", "gradient", lambda c: c.has_gradients),
)
