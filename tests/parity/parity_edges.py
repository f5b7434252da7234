"""Calls that the registry's samples avoid: ties, singular matrices, empty axes, bad indices."""

import numpy as np

from jaxops.registry.draw import Draw
from jaxops.registry.record import Call

_values = Draw("float64", 0).values
_complex = Draw("complex128", 0).values


def _ints(*rows):
    return np.array(rows, "int64")


_TIES = np.array([[1.0, 3.0, 3.0], [-2.0, -2.0, 5.0]])
_WITH_NAN = np.array([[1.0, np.nan, 3.0], [4.0, 2.0, 0.0]])
_SINGULAR = np.array([[1.0, 2.0], [2.0, 4.0]])
_ONE_SINGULAR = np.stack([_SINGULAR, [[2.0, 1.0], [1.0, 3.0]]])
_RANK_TWO = np.arange(20, dtype="float32").reshape(5, 4)
_EXTREMES = [
    Call(_TIES, 1),
    Call(_values()),
    Call(_WITH_NAN, 1),
    Call(_values(0, 3), 1),
    Call(_ints(2**62, 2**62 + 1)),
]
_UNBOUNDED = np.array([[2.0, np.inf, 7.0], [-np.inf, 1.0, -np.inf]])
_SORTS = [Call(_TIES, 1), Call(_TIES, 1, True), Call(_WITH_NAN), Call(_values()), Call(_values(0))]
_SCANS = [Call(_TIES, 1), Call(_WITH_NAN, 1), Call(_values()), Call(_values(0, 3), 0)]
_CAST = Call(_TIES.astype("float32"), 1, dtype="float64")
_ZEROS = np.array([[2.0, 0.0, 3.0], [0.0, 5.0, 0.0]])
_MASKED = [Call(np.array([[1.0, -np.inf], [-np.inf, -np.inf]]), 1)]
_MIXED = [Call(np.array([5, -3], "int8"), _ints(300, 6))]
_UNSORTED, _PAST_A_GAP = _ints(1, 0, 1), _ints(0, 2, 2)
_SEGMENTS = [
    Call(_values(3, 2), _PAST_A_GAP),
    Call(_values(3, 2), _PAST_A_GAP, num_segments=5),
    Call(_values(3, 2), _UNSORTED),
    Call(_values(3, 2), _ints(-1, 0, 0)),
    Call(_values(3, 2), _ints(0, 0)),
    Call(np.array([2.0, 2.0, 1.0, 1.0]), _ints(0, 0, 0, 0)),
]
_NO_TUPLES, _EMPTY_TUPLES = np.zeros((0, 1), "int64"), np.zeros((2, 0), "int64")
_MASK, _NOWHERE = np.array([[True, False, True], [False, True, False]]), np.zeros((2, 3), bool)
_LOGITS, _PADDED, _WEIGHT = _values(3, 4), _ints(1, -100, 3), np.array([0.5, 1.0, 2.0, 3.0])
_FUNCTIONS = [Call(_values(0, 3)), Call(np.array([1e4, 1e30], "float32"))]

EDGES = {
    "take_along_axis": [
        Call(_values(2, 3), _ints([3], [0]), 1),
        Call(_values(1, 3), _ints([2], [0]), 1),
        Call(_values(2, 3), np.zeros((2, 0), "int64"), 1),
        Call(_values(2, 0), _ints([0], [0]), 1),
    ],
    "put_along_axis": [
        Call(_values(2, 3), _ints([3], [0]), _values(2, 1), 1),
        Call(_values(2, 3), _ints([2], [0]), 1.5, 1),
        Call(np.array([[0.0, 2.0]]), _ints([0, 1]), np.array([[3.0, 0.0]]), 1, "mul"),
        Call(_values(2, 3), _ints([2]), _values(2, 2), 1, "add", broadcast=False),
        Call(_values(2, 2), _ints([0, 1, 0]), _values(1, 3), 1, "add"),
        Call(np.array([[1.0, 2.0]]), _ints([0, 1]), np.array([[1.0, 3.0]]), 1, "amax"),
    ],
    "index_select": [
        Call(_values(2, 3), _ints(2)),
        Call(_values(2, 3), _ints()),
        Call(_values(0, 3), _ints(0)),
    ],
    "index_add": [Call(_values(2, 3), _ints(2), 0, _values(1, 3))],
    "index_put": [
        Call(_values(2, 3), (_ints(10**9), _ints(0)), _values(1)),
        Call(_values(2, 3), (_NOWHERE,), _values(4)),
    ],
    "set_value": [
        Call(_values(2, 3), 2, 1.0),
        Call(_values(2, 3), np.s_[:, 1, None], _values(2, 1)),
        Call(_values(2, 3), np.s_[1:1], 1.0),
        Call(_values(2, 3, 2), np.s_[0, :, [0, 1]], _values(3, 2)),
        Call(_values(3, 4), np.s_[::-1, _ints(0, 2)], _values(3, 2)),
        Call(_values(2, 3), 0, _complex(3)),
        Call(np.zeros(2, "int8"), 0, 300),
        Call(_values(2, 3), _NOWHERE, _values(4)),
    ],
    "get_value": [
        Call(_values(2, 3), 2),
        Call(_values(2, 3), np.s_[1:1]),
        Call(_values(2, 3), np.s_[-1, None, ::-2]),
        Call(_values(2, 3), _ints(2)),
        Call(_values(2, 3), _NOWHERE, size=0),
        Call(_values(2, 3, 2), np.s_[0, :, [0, 1]]),
        Call(_values(3, 4), np.s_[::-1, _ints(0, 2)]),
    ],
    "gather": [
        Call(_values(2, 3), _ints(2)),
        Call(_values(2, 3), _ints()),
        Call(_values(0, 3), _ints(0)),
        Call(_values(2, 3), 1, _ints([-1], [0])),
    ],
    "gather_nd": [
        Call(_values(2, 3), _ints([0, 3])),
        Call(_values(2, 3), _NO_TUPLES),
        Call(_values(2, 3), _EMPTY_TUPLES),
    ],
    "index_sample": [Call(_values(2, 3), _ints([3], [0])), Call(_values(2, 3), _ints([-1], [0]))],
    "embedding": [
        Call(_ints(3), _values(3, 2)),
        Call(_ints(-1, 0), _values(3, 2)),
        Call(_ints(), _values(3, 2)),
        Call(_ints(0, 2, 2), _values(3, 2), -1),
        Call(_ints(0, 2, 2, 1, 2), _values(3, 2), 1, scale_grad_by_freq=True),
        Call(_ints(0, 2), _values(3, 2), sparse=True),
        Call(_ints(0, 2), _values(3, 2), max_norm=100.0),
    ],
    "one_hot": [Call(_ints(0, 2)), Call(_ints(3), 3), Call(_ints(-1), 3), Call(_ints(), 3)],
    "scatter": [
        Call(_values(2, 3), _ints(2), _values(1, 3)),
        Call(_values(2, 3), _ints(), _values(0, 3)),
        Call(_values(2, 3), _ints(1), _values(2, 3)),
        Call(_values(2, 3), _ints(1, 1), _values(2, 3)),
        Call(_values(2, 3), 1, _ints([2], [0]), _values(2, 1), reduce="multiply"),
    ],
    "scatter_nd_add": [
        Call(_values(2, 3), _ints([0, 3]), _values(1)),
        Call(_values(2, 3), _NO_TUPLES, _values(0, 3)),
        Call(_values(2, 3), _EMPTY_TUPLES, _values(2, 2, 3)),
    ],
    "scatter_nd": [
        Call(_ints([0, 3]), _values(1), [2, 3]),
        Call(_NO_TUPLES, _values(0, 3), [2, 3]),
        Call(_EMPTY_TUPLES, _values(2, 2, 3), [2, 3]),
    ],
    "index_fill": [Call(_values(2, 3), _ints(10**9), 0, 1), Call(_values(2, 3), _ints(), 0, 1)],
    "masked_fill": [
        Call(_values(2, 3), _MASK, -np.inf),
        Call(_values(2, 3), _MASK, 0.1),
        Call(_values(2, 3), _MASK * 2, 1.0),
        Call(_values(0, 3), _MASK[0], 1.0),
        Call(np.zeros((2, 3), "int8"), _MASK, 300),
    ],
    "masked_select": [Call(_values(2, 3), _NOWHERE), Call(_values(3), _MASK)],
    "masked_scatter": [
        Call(_values(2, 3), _MASK, _values(2)),
        Call(_values(2, 3), _NOWHERE, _values(2)),
    ],
    "nonzero": [Call(_NOWHERE), Call(_WITH_NAN, size=5), Call(np.array(3))],
    **{f"segment_{kind}": _SEGMENTS for kind in ("sum", "mean", "max", "min", "softmax")},
    "bincount": [
        Call(_UNSORTED),
        Call(_ints(-1, 0)),
        Call(_ints(), minlength=2),
        Call(_UNSORTED, _ints(1, 2, 3)),
        Call(_UNSORTED, np.array([1, 2, 3], "int32"), size=4),
    ],
    "cross_entropy": [
        Call(_LOGITS, _ints(1, 4, 3)),
        Call(_LOGITS, _ints(1, -1, 3)),
        Call(_LOGITS, _PADDED),
        Call(_LOGITS, _PADDED, _WEIGHT),
        Call(_LOGITS, _PADDED, reduction="sum"),
        Call(_LOGITS, _ints(1, 1, 1), ignore_index=1),
        Call(_LOGITS[:0], _ints()),
        Call(_LOGITS, _PADDED, reduction="sum", label_smoothing=0.25),
        Call(_LOGITS, _ints(1, 0, 3), ignore_index=0, reduction="sum", label_smoothing=0.25),
        Call(_LOGITS, _ints([1], [0], [3]), label_smoothing=0.25),
        Call(_LOGITS, _ints(1, 0, 2, 2), axis=0, label_smoothing=0.25),
        Call(_LOGITS, _ints(1, 0, 2, 2), _WEIGHT[:3], axis=0),
        Call(np.array([[0.0, -200.0]]), _ints(1)),
        Call(_WITH_NAN, _ints(-100, 1), reduction="sum"),
    ],
    "slice_scatter": [Call(_values(2, 4), _values(2, 2), [-1], [0], [4], [2])],
    "repeat_interleave": [
        Call(_values(2, 3), 0, 1),
        Call(_values(), 3),
        Call(_values(2), _ints(2, -1)),
    ],
    "expand": [Call(_values(1, 3), [0, 3]), Call(_values(3), [-1, 3])],
    "diag": [Call(_values(2), 0, 0.1), Call(_ints(1, 2), 0, 2**24 + 1), Call(_values(2, 3), 4)],
    "arange": [
        Call(5),
        Call(1, 1.3, 0.1),
        Call(5, 0),
        Call(0, 5, 0),
        Call(0, 1000, 0.1, "float32"),
    ],
    "linspace": [Call(0, 1, 7), Call(2, 3, 1), Call(-5, 5, 4, "int32")],
    **dict.fromkeys(("max", "min", "amax", "amin"), _EXTREMES),
    **dict.fromkeys(("sort", "argsort"), _SORTS),
    "topk": [
        Call(_TIES, 2),
        Call(_WITH_NAN, 2),
        Call(_TIES, 0),
        Call(_TIES, 4),
        Call(_values(2, 3), 1, sorted=False),
    ],
    "kthvalue": [Call(_TIES, 2), Call(_WITH_NAN, 3), Call(_TIES, 0), Call(_TIES, 4)],
    "median": [Call(_TIES, 1), Call(_WITH_NAN, 1), Call(_values(2, 0), 1)],
    "quantile": [Call(_WITH_NAN, 0.5, 1), Call(_UNBOUNDED, 1, 1), Call(_TIES, 1.5)],
    "searchsorted": [
        Call(np.array([1.0, 1.0, 3.0]), _TIES, out_int32=True, right=True),
        Call(np.array([1.0, 3.0]), _UNBOUNDED),
    ],
    "cumsum": [*_SCANS, _CAST],
    **dict.fromkeys(("cummax", "cummin"), (*_SCANS, Call(_TIES, 1, "int32"))),
    "cumprod": [*_SCANS, Call(_ZEROS, 1)],
    "prod": [Call(_values()), Call(_values(0, 3), 0), Call(_ZEROS, 1), _CAST],
    "logcumsumexp": [*_SCANS, *_MASKED, _CAST],
    "logsumexp": _SCANS + _MASKED,
    "std": [Call(np.ones(4)), Call(np.array([1e20, 3e20], "float32"), unbiased=False)],
    "var": [Call(_values(3, 4), 1, correction=2), Call(np.ones(4))],
    **dict.fromkeys(("sin", "cos", "rsqrt"), _FUNCTIONS),
    **dict.fromkeys(("bitwise_and", "bitwise_or", "bitwise_xor"), _MIXED),
    "logical_not": [Call(_WITH_NAN)],
    "solve": [Call(_SINGULAR, _values(2)), Call(_ONE_SINGULAR[1], _ints(1, 2))],
    "inv": [Call(_SINGULAR)],
    "det": [Call(_SINGULAR), Call(_ONE_SINGULAR), Call(np.eye(3, dtype="float32") / 1000)],
    "slogdet": [Call(_ONE_SINGULAR), Call(np.eye(4, dtype="float32") * 1e12)],
    "pinv": [Call(np.eye(3)), Call(_RANK_TWO), Call(np.diag(np.array([1, 1e-8], "float32")))],
    "cond": [
        Call(_SINGULAR, 1),
        *(Call(_complex(3, 3), p) for p in (None, -2, "fro", "nuc", 1, np.inf)),
    ],
    "svdvals": [Call(np.eye(3))],
    "cholesky": [Call(-np.eye(2))],
    "norm": [
        Call(np.array([3e20, 4e20], "float32")),
        Call(np.zeros(2)),
        Call(np.array([2.0, -2.0, 1.0]), np.inf),
        Call(_values(2, 3), dtype="float32"),
        Call(_values(2, 3), axis=(0, 1)),
    ],
    "normalize": [Call(np.array([[3e20, 4e20]], "float32")), Call(np.zeros((1, 2)))],
    "matrix_exp": [Call(np.array([[1, 1e8], [0, 1]], "float32")), Call(np.diag([-1e6, 0]))],
}
