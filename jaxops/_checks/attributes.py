"""Checks of static arguments. Each takes the op's name and the argument's."""

from collections.abc import Sequence
from typing import Any, cast

import numpy as np
from jax import Array
from jax.core import Tracer
from jax.export import is_symbolic_dim


def refuse_masked(op: str, name: str, *kinds: type) -> None:
    if any(issubclass(kind, np.ma.MaskedArray) for kind in kinds):
        raise TypeError(
            f"{op}: {name} is a NumPy masked array, whose mask JAX cannot hold; "
            "pass .filled(value) or .compressed()"
        )


def require_static(op: str, name: str, value: Any) -> None:
    refuse_masked(op, name, type(value))
    if isinstance(value, Tracer):
        raise TypeError(
            f"{op}: {name} must be static, got a traced value; pass a Python value, "
            "or list it in jax.jit's static_argnames"
        )


def static_int(op: str, name: str, value: Any) -> int:
    if type(value) is int or is_symbolic_dim(value):
        return cast(int, value)
    require_static(op, name, value)
    host = np.asarray(value if hasattr(value, "__index__") else None)
    if host.shape not in ((), (1,)) or host.dtype.kind not in "iu":
        raise TypeError(f"{op}: {name} must be an integer, got {value!r}")
    return host.item()


def static_ints(op: str, name: str, values: Any) -> tuple[int, ...]:
    """An integer, or a sequence or array of them, as a tuple."""
    if type(values) is int:
        return (values,)
    require_static(op, name, values)
    if isinstance(values, np.ndarray | Array):
        values = np.asarray(values).tolist()
    if not isinstance(values, list | tuple | range):
        values = (values,)
    return tuple([static_int(op, name, value) for value in values])


def static_bool(op: str, name: str, value: Any) -> bool:
    if value is True or value is False:
        return value
    require_static(op, name, value)
    if np.ndim(value) != 0 or value not in (0, 1):
        raise TypeError(f"{op}: {name} must be True or False, got {value!r}")
    return bool(value)


def static_size(op: str, name: str, value: Any) -> int:
    size = static_int(op, name, value)
    if size < 0:
        raise ValueError(f"{op}: {name} must not be negative, got {size}")
    return size


def one_of(op: str, name: str, value: Any, choices: Sequence[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{op}: {name} must be one of {', '.join(choices)}, got {value!r}")
    return value


def canonical_axis(op: str, axis: int, ndim: int, name: str = "axis") -> int:
    """`axis` counted from the front. A 0-d array has one axis here, as in Paddle."""
    rank = max(ndim, 1)
    if not -rank <= axis < rank:
        raise ValueError(
            f"{op}: {name} {axis} is out of range for an array of rank {ndim}; "
            f"use a value from {-rank} to {rank - 1}"
        )
    return axis % rank


def canonical_axes(op: str, axes: Sequence[int], ndim: int, name: str = "axis") -> tuple[int, ...]:
    found = tuple(canonical_axis(op, axis, ndim, name) for axis in axes)
    if len(set(found)) < len(found):
        raise ValueError(f"{op}: {name} must name each axis once, got {list(axes)}")
    return found
