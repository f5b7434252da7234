"""Checks on arguments, and their messages. Each takes the op's name and the argument's."""

import math
from collections.abc import Sequence
from contextlib import nullcontext
from functools import cache
from numbers import Integral
from typing import Any, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.core import Tracer
from jax.export import is_symbolic_dim

from jaxops import _dtypes
from jaxops._keys import is_key

ArrayInput = jax.typing.ArrayLike | Sequence[Any]
Shape = tuple[int, ...]

MAX_AXIS_LENGTH = 2**31 - 1
MAX_ELEMENTS = 2**34
_READY = (Array, bool, float, complex)
_ENABLE_X64 = 'jax.config.update("jax_enable_x64", True)'


def as_operand(op: str, name: str, value: Any) -> Any:
    """`value` in a form that `jax.jit` takes without loss. Host data stays on the host."""
    if isinstance(value, _READY):
        return value
    if isinstance(value, int):
        if not -(2**31) <= value < 2**31:
            require_integers_fit(op, name, [value], jax.dtypes.canonicalize_dtype(int))
        return value
    host = _gathered(op, name, value)
    if isinstance(host, Array):
        return host
    if host.dtype == object:
        whole = all(isinstance(x, Integral) for x in host.flat)
        host = _cast(op, name, host, _widest_integer(host) if whole else np.dtype(float))
    if host.dtype.kind in "iu" and host.size:
        held_as = jax.dtypes.canonicalize_dtype(host.dtype)
        if held_as != host.dtype:
            require_integers_fit(op, name, [int(host.min()), int(host.max())], held_as)
    return host


def _gathered(op: str, name: str, value: Any) -> Any:
    """Host data as a NumPy array with all its digits, of Python objects if no dtype holds them.

    A list that holds tracers or keys gives a JAX array.
    """
    kinds = set(map(type, jax.tree.leaves(value)))
    _refuse_masked(op, name, *kinds)
    try:
        leaves = jax.tree.leaves(value) if kinds - {int, float, bool} else []
        if any(isinstance(x, Tracer) or is_key(getattr(x, "dtype", bool)) for x in leaves):
            return jnp.asarray(value)
        host = np.asarray(value)
    except (ValueError, TypeError, RuntimeError) as error:
        raise ValueError(f"{op}: {name} cannot be made into an array: {error}") from None
    is_list = isinstance(value, list | tuple)
    if is_list and host.dtype == float and (abs(host) >= 2**53).any():
        return np.asarray(value, object)  # NumPy reads [2**63, 1] as floats
    if host.dtype == object and (is_list or kinds == {int}) and kinds and kinds <= {int, float}:
        return host
    if host.dtype.kind in "OSUMm":
        raise TypeError(
            f"{op}: {name} must be an array, a scalar or a nested list of numbers of at most "
            f"64 bits, got {type(value).__name__} (dtype {host.dtype})"
        )
    if host.dtype.char in "gG":
        require_dtype(op, name, host.dtype)
    return host if host.dtype.isnative else host.astype(host.dtype.newbyteorder("="))


def _refuse_masked(op: str, name: str, *kinds: type) -> None:
    if any(issubclass(kind, np.ma.MaskedArray) for kind in kinds):
        raise TypeError(
            f"{op}: {name} is a NumPy masked array, whose mask JAX cannot hold; "
            "pass .filled(value) or .compressed()"
        )


def _widest_integer(host: np.ndarray) -> np.dtype:
    return jax.dtypes.canonicalize_dtype("int64" if host.min() < 0 else "uint64")


def _cast(op: str, name: str, host: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """`host` in `dtype`, with one rounding; floats overflow to inf if the dtype has it."""
    if host.dtype == dtype:
        return host
    if host.dtype.name in _dtypes.STORAGE:  # NumPy casts these only to its own dtypes
        host = host.astype("float32")
    with np.errstate(over="ignore", invalid="ignore"):
        if jnp.issubdtype(dtype, jnp.integer) and host.size:
            ends = [np.asarray(end).item() for end in (host.min(), host.max())]
            require_integers_fit(op, name, ends, dtype)
        result = host.astype(dtype)
        if dtype.name.startswith("float8") and (lost := (result != result) & (host == host)).any():
            raise OverflowError(
                f"{op}: {name} holds {host[lost][0]}, which does not fit {dtype}; scale it first"
            )
    return result


def as_array(op: str, name: str, value: Any, dtypes: Sequence[str] = _dtypes.ALL) -> Array:
    """`value` as a JAX array of one of `dtypes`."""
    array = value if isinstance(value, Array) else jnp.asarray(as_operand(op, name, value))
    require_dtype(op, name, array.dtype, dtypes)
    return array


def as_index(op: str, name: str, value: Any, dtypes: Sequence[str] = _dtypes.INTEGER) -> Any:
    """`value` as an array of integers, on the host if it came from there."""
    index = as_operand(op, name, value)
    if not isinstance(index, Array):
        index = np.asarray(index)
        if index.size == 0 and not isinstance(value, np.ndarray):  # NumPy reads [] as float
            index = index.astype("int32")
    require_dtype(op, name, index.dtype, dtypes)
    return index


def as_value(op: str, name: str, value: Any, dtype: np.dtype) -> Any:
    """`value`, ready to be cast to `dtype`. Host data is cast now, in one step or not at all."""
    if not isinstance(value, Array):
        value = np.asarray(value) if type(value) is float else _gathered(op, name, value)
    if value.dtype == dtype:
        return value
    if is_key(dtype) or is_key(value.dtype):
        raise TypeError(f"{op}: {name} is {value.dtype}, but the array is {dtype}; keys do not mix")
    if value.dtype != object:
        require_dtype(op, name, value.dtype, _dtypes.MOVABLE)
    if value.dtype.kind == "c" and dtype.kind != "c":
        raise TypeError(
            f"{op}: {name} is complex but the array is {dtype}; "
            "take its real part, or make the array complex"
        )
    return value if isinstance(value, Array) else _cast(op, name, value, dtype)


def as_scalar(op: str, name: str, value: Any, dtype: np.dtype) -> Any:
    """One number as a 0-d array of `dtype`."""
    scalar = as_value(op, name, value, dtype)
    if scalar.size != 1:
        raise ValueError(f"{op}: {name} must be one number, got shape {scalar.shape}")
    scalar = scalar.reshape(())
    return scalar if scalar.dtype == dtype else scalar.astype(dtype)


def as_number(op: str, name: str, value: Any, dtypes: Sequence[str] = _dtypes.REAL) -> Any:
    """One number: as a Python number with all its digits, or as a 0-d array if it is traced."""
    if type(value) in (int, float):
        return value
    is_traced = _holds_tracer([value])
    with nullcontext() if is_traced else jax.enable_x64(True):
        number = as_index(op, name, value, dtypes)
    if number.size != 1:
        raise ValueError(f"{op}: {name} must be one number, got shape {number.shape}")
    return number.reshape(()) if is_traced else np.asarray(number).item()


def _holds_tracer(values: Sequence[Any]) -> bool:
    return any(issubclass(kind, Tracer) for kind in set(map(type, jax.tree.leaves(values))))


def require_integers_fit(op: str, name: str, values: Sequence[Any], dtype: np.dtype) -> None:
    """Each of the Python numbers, once truncated, must be a value of the integer `dtype`."""
    limits = jnp.iinfo(dtype)
    for value in values:
        if not limits.min - 1 < value < limits.max + 1:
            capped = limits.bits == 32 and not jax.enable_x64.value
            remedy = f"enable 64-bit types with {_ENABLE_X64}" if capped else "use a wider dtype"
            raise OverflowError(f"{op}: {name} holds {value}, which does not fit {dtype}; {remedy}")


@cache
def _dtype_set(names: tuple[str, ...]) -> frozenset[np.dtype]:
    return frozenset(jnp.dtype(name) for name in names if name != "key")


def require_dtype(op: str, name: str, dtype: Any, dtypes: Sequence[str] = _dtypes.ALL) -> None:
    if dtype in _dtype_set(tuple(dtypes)) or ("key" in dtypes and is_key(dtype)):
        return
    remedy = "convert it with .astype()"
    if is_key(dtype):
        remedy = "a PRNG key is not a number, so draw some with it, as in jax.random.randint"
    elif dtype == np.dtype(bool) and name.startswith("ind"):
        remedy = "for the positions of a mask, use jnp.flatnonzero, with size= under jit"
    elif dtype.kind == "c":
        remedy = "take its real part or its absolute value"
    raise TypeError(
        f"{op}: {name} has dtype {dtype}, expected one of {', '.join(dtypes)}; {remedy}"
    )


def as_dtype(op: str, dtype: Any, dtypes: Sequence[str] = _dtypes.ALL) -> np.dtype:
    """A dtype or its name as the dtype that JAX will use for it."""
    try:
        parsed = jnp.dtype(dtype)
    except (TypeError, ValueError):
        parsed = None
    if parsed is None or parsed.name not in dtypes:
        raise TypeError(f"{op}: dtype must be one of {', '.join(dtypes)}, got {dtype!r}")
    return jax.dtypes.canonicalize_dtype(parsed)


def require_static(op: str, name: str, value: Any) -> None:
    _refuse_masked(op, name, type(value))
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


def joint_shape(op: str, **shapes: Shape) -> Shape:
    """The shape that the named shapes broadcast to."""
    try:
        joint = jnp.broadcast_shapes(*shapes.values())
    except (ValueError, TypeError):
        listed = " and ".join(f"{name} {shape}" for name, shape in shapes.items())
        raise ValueError(
            f"{op}: the shapes of {listed} do not broadcast; "
            "counted from the last axis, sizes must be equal or 1"
        ) from None
    require_sane_size(op, " and ".join(shapes), joint)
    return joint


def aligned_shape(op: str, name: str, shape: Shape, target: Sequence[int | None]) -> Shape:
    """`shape` at the rank of `target`, to which it must broadcast; None there fits any size."""
    padded = (1,) * (len(target) - len(shape)) + shape
    surplus, aligned = padded[: len(padded) - len(target)], padded[len(padded) - len(target) :]
    fits = [goal is None or size in (1, goal) for size, goal in zip(aligned, target, strict=True)]
    if not all(fits) or any(size != 1 for size in surplus):
        shown = str(tuple(target)).replace("None", "n")
        raise ValueError(
            f"{op}: {name} has shape {shape}, which does not broadcast to {shown}; "
            "counted from the last axis, its sizes must be equal to those or 1"
        )
    return aligned


def require_sane_size(op: str, name: str, shape: Shape) -> None:
    """Refuse a result, asked for through argument `name`, that is too large to be meant."""
    known = [size for size in shape if not is_symbolic_dim(size)]
    if math.prod(known) > MAX_ELEMENTS or max(known, default=0) > MAX_AXIS_LENGTH:
        raise ValueError(
            f"{op}: {name} would give an array of shape {tuple(shape)}; the limits are "
            "2**31 - 1 entries on an axis and 2**34 in all, so work in smaller pieces"
        )
