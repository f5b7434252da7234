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
_MIXED = [Call(np.array([5, -3], "int8"), _ints(300, 6))]
_FUNCTIONS = [Call(_values(0, 3)), Call(np.array([1e4, 1e30], "float32"))]

EDGES = {
    "take_along_axis": [
        Call(_values(2, 3), _ints([3], [0]), 1),
        Call(_values(1, 3), _ints([2], [0]), 1),
        Call(_values(2, 3), np.zeros((2, 0), "int64"), 1),
    ],
    "put_along_axis": [
        Call(_values(2, 3), _ints([3], [0]), _values(2, 1), 1),
        Call(_values(2, 3), _ints([2], [0]), 1.5, 1),
        Call(np.array([[0.0, 2.0]]), _ints([0, 1]), np.array([[3.0, 0.0]]), 1, "mul"),
        Call(_values(2, 3), _ints([2]), _values(2, 2), 1, "add", broadcast=False),
        Call(_values(2, 2), _ints([0, 1, 0]), _values(1, 3), 1, "add"),
        Call(np.array([[1.0, 2.0]]), _ints([0, 1]), np.array([[1.0, 3.0]]), 1, "amax"),
    ],
    "index_select": [Call(_values(2, 3), _ints(2)), Call(_values(2, 3), _ints())],
    "index_add": [Call(_values(2, 3), _ints(2), 0, _values(1, 3))],
    "index_put": [Call(_values(2, 3), (_ints(10**9), _ints(0)), _values(1))],
    "set_value": [
        Call(_values(2, 3), 2, 1.0),
        Call(_values(2, 3), np.s_[:, 1, None], _values(2, 1)),
        Call(_values(2, 3), np.s_[1:1], 1.0),
        Call(_values(2, 3, 2), np.s_[0, :, [0, 1]], _values(3, 2)),
        Call(_values(3, 4), np.s_[::-1, _ints(0, 2)], _values(3, 2)),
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
    "std": [Call(np.ones(4)), Call(np.array([1e20, 3e20], "float32"), unbiased=False)],
    "var": [Call(_values(3, 4), 1, correction=2), Call(np.ones(4))],
    **dict.fromkeys(("sin", "cos", "rsqrt"), _FUNCTIONS),
    **dict.fromkeys(("bitwise_and", "bitwise_or", "bitwise_xor"), _MIXED),
    "logical_not": [Call(_WITH_NAN)],
    "solve": [Call(_SINGULAR, _values(2))],
    "inv": [Call(_SINGULAR)],
    "det": [Call(_SINGULAR), Call(_ONE_SINGULAR), Call(np.eye(3, dtype="float32") / 1000)],
    "slogdet": [Call(_ONE_SINGULAR), Call(np.eye(4, dtype="float32") * 1e12)],
    "pinv": [Call(np.eye(3)), Call(_RANK_TWO)],
    "cond": [
        Call(_SINGULAR, 1),
        *(Call(_complex(3, 3), p) for p in (None, -2, "fro", "nuc", 1, np.inf)),
    ],
    "svdvals": [Call(np.eye(3))],
}
