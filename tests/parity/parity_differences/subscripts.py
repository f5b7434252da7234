"""`x[index]`, read and written."""

import numpy as np

from parity_differences.record import Difference, is_complex


def _writes_twice(case):
    writes = np.zeros(case["x"].shape, int)
    np.add.at(writes, case["indices"], 1)
    return writes.max() > 1


def _subscripts(case):
    index = case.call.args[1]
    return index if isinstance(index, tuple) else (index,)


def _is_out_of_range(case):
    pairs = zip(_subscripts(case), case["x"].shape, strict=False)
    return any(isinstance(item, np.ndarray) and (item >= n).any() for item, n in pairs)


def _has_array_subscript(case):
    return any(isinstance(item, np.ndarray | list) for item in _subscripts(case))


def _has_negative_step(case):
    return any(isinstance(item, slice) and (item.step or 1) < 0 for item in _subscripts(case))


def _ends_in_int_and_none(case):
    return [type(item) for item in _subscripts(case)[-2:]] == [int, type(None)]


def _has_none_and_ellipsis(case):
    return {type(None), type(...)} <= set(map(type, _subscripts(case)))


def _masks(case):
    return [item for item in _subscripts(case) if getattr(item, "dtype", None) == np.bool_]


def _does_not_fit(case):
    is_int = isinstance(case["value"], int) and case.dtype.kind in "iu"
    return is_int and case["value"] > np.iinfo(case.dtype).max


DIFFERENCES = (
    Difference(
        "duplicate writes",
        "index_put",
        "gradient",
        lambda c: not c["accumulate"] and _writes_twice(c),
    ),
    Difference("index out of range", "get_value index_put", "error", _is_out_of_range),
    Difference("array subscripts", "set_value", "gradient", _has_array_subscript),
    Difference("int before None", "set_value", "gradient", _ends_in_int_and_none),
    Difference(
        "negative step beside an array",
        "get_value set_value",
        "error",
        lambda c: _has_array_subscript(c) and _has_negative_step(c),
    ),
    Difference("negative axes", "slice_scatter", "error", lambda c: min(c["axes"]) < 0),
    Difference(
        "None and ellipsis beside an array",
        "get_value",
        "shape value gradient",
        lambda c: _has_array_subscript(c) and _has_none_and_ellipsis(c),
    ),
    Difference(
        "bfloat16 under a mask",
        "get_value",
        "gradient",
        lambda c: c.dtype == "bfloat16" and bool(_masks(c)),
    ),
    Difference(
        "complex into real",
        "set_value",
        "error",
        lambda c: np.iscomplexobj(c["value"]) and not is_complex(c),
        undefined="error",
    ),
    Difference("number out of range", "masked_fill set_value", "error", _does_not_fit),
    Difference(
        "empty mask",
        "index_put",
        "error",
        lambda c: any(not mask.any() for mask in _masks(c)),
    ),
)
