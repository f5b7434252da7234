"""Turns what users pass into arrays and dtypes. Each takes the op's name and the argument's."""

from collections.abc import Sequence
from contextlib import nullcontext
from functools import cache
from numbers import Integral
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.core import Tracer

from jaxops import _dtypes
from jaxops._checks.attributes import refuse_masked
from jaxops._checks.keys import is_key

ArrayInput = jax.typing.ArrayLike | Sequence[Any]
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
    refuse_masked(op, name, *kinds)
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


def as_differentiable(op: str, name: str, value: Any) -> Array:
    """`value` as an array of floats, to which integers are promoted."""
    array = as_array(op, name, value, [dtype for dtype in _dtypes.MOVABLE if dtype != "key"])
    return array.astype(_dtypes.inexact_dtype(array.dtype))


def as_cotangent(op: str, out_grad: Any, out: Array) -> Array:
    cotangent = jnp.asarray(as_value(op, "out_grad", out_grad, out.dtype), out.dtype)
    if cotangent.shape != out.shape:
        raise ValueError(
            f"{op}: out_grad must have the result's shape {out.shape}, got {cotangent.shape}"
        )
    return cotangent
