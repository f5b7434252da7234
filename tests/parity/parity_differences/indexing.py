"""Gathers, scatters and masks."""

import numpy as np

from parity_differences.record import Difference, is_rounded_by_float32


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


def _hits_twice(index, length):
    return np.unique(index % length).size < index.size


def _is_row_scatter(case):
    """Not PyTorch's form."""
    return not isinstance(case.call.args[1], int)


def _overwrites_twice(case):
    return (
        _is_row_scatter(case) and case["overwrite"] and _hits_twice(case["index"], len(case["x"]))
    )


def _has_surplus_rows(case):
    return _is_row_scatter(case) and len(case["updates"]) > case["index"].size


def _caps_a_row(case):
    norms = np.linalg.norm(case["weight"][case["x"]].astype(complex), case["norm_type"], axis=-1)
    return (norms > (case["max_norm"] or np.inf)).any()


DIFFERENCES = (
    Difference("negative indices", "index_select put_along_axis", "gradient", _has_negative_index),
    Difference("zero factors", "put_along_axis", "gradient", _has_zero_factor),
    Difference("surplus values", "put_along_axis", "gradient", _has_surplus_values),
    Difference("long indices", "put_along_axis", "value gradient", _broadcasts_long_indices),
    Difference(
        "Python float value",
        "put_along_axis",
        "error",
        lambda c: isinstance(c["values"], float) and c.dtype == "float64",
    ),
    Difference("empty axis", "gather take_along_axis", "error", lambda c: c.call.args[0].size == 0),
    Difference("negative positions", "index_sample", "error", _has_negative_index),
    Difference("negative ids", "embedding", "error value gradient", lambda c: (c["x"] < 0).any()),
    Difference("capped rows", "embedding", "gradient", _caps_a_row),
    Difference(
        "exact norm",
        "embedding",
        "value",
        lambda c: (
            c.dtype == "float64" and is_rounded_by_float32(1 / c["norm_type"]) and _caps_a_row(c)
        ),
    ),
    Difference("dense gradient", "embedding", "gradient", lambda c: c["sparse"]),
    Difference("duplicate rows", "scatter", "gradient", _overwrites_twice, spares=(0,)),
    Difference("surplus rows", "scatter", "error", _has_surplus_rows),
    Difference(
        "empty index", "scatter_nd scatter_nd_add", "error shape", lambda c: c["index"].size == 0
    ),
    Difference(
        "duplicate slices",
        "index_fill",
        "gradient",
        lambda c: _hits_twice(c["index"], c["x"].shape[c["axis"]]),
        spares=(0,),
    ),
    Difference(
        "slice out of range",
        "index_fill",
        "error",
        lambda c: (c["index"] >= c["x"].shape[c["axis"]]).any(),
    ),
    Difference(
        "array as fill value",
        "masked_fill",
        "gradient",
        lambda c: isinstance(c["value"], np.ndarray),
        spares=(0,),
    ),
    Difference(
        "too few values", "masked_scatter", "error", lambda c: c["value"].size < c["mask"].sum()
    ),
    Difference("0-d input", "nonzero", "error", lambda c: c["x"].ndim == 0),
)
