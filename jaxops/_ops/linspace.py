"""linspace."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.core import Tracer

from grads.guard import within
from grads.interpolation import interpolate, packed
from grads.precision import widen
from jaxops import _dtypes
from jaxops import _validate as validate
from jaxops._checks import Checks, Policy
from jaxops._dispatch import checked_jit
from jaxops._validate import ArrayInput


def linspace(start: ArrayInput, stop: ArrayInput, num: int, dtype: Any = None) -> Array:
    """`num` evenly spaced values from `start` to `stop`, in float32 by default.

    Both ends, and every point that the dtype can hold, are exact. An integer dtype truncates each
    exact point toward zero. The ends may be traced, and get gradients.

    Examples:
        >>> jaxops.linspace(-4, -1, 4).tolist()
        [-4.0, -3.0, -2.0, -1.0]
    """
    op = "linspace"
    dtype = validate.as_dtype(op, "float32" if dtype is None else dtype, _dtypes.NUMBER)
    num = validate.static_size(op, "num", num)
    validate.require_sane_size(op, "num", (num,))
    allowed = _dtypes.ALL if dtype.kind == "c" else _dtypes.REAL
    ends = {
        name: validate.as_number(op, name, end, allowed)
        for name, end in (("start", start), ("stop", stop))
    }
    if dtype.kind == "c":
        part = np.finfo(dtype).dtype
        real = linspace(ends["start"].real, ends["stop"].real, num, part)
        return lax.complex(real, linspace(ends["start"].imag, ends["stop"].imag, num, part))
    operands = [_as_end(name, end, dtype) for name, end in ends.items()]
    if dtype.kind in "iu" and any(isinstance(end, Tracer) for end in operands):
        return _checked_integers(Policy(op), operands, num, dtype)
    return _linspace(operands, num, dtype)


def _as_end(name: str, end: Any, dtype: np.dtype) -> Any:
    if isinstance(end, Tracer):
        return end
    if dtype.kind in "iu":
        whole = validate.as_value("linspace", name, end, dtype)
        if whole.item() == end:
            return whole
    return packed(end)


@partial(jax.jit, static_argnums=(1, 2))
def _linspace(ends: list[Array], num: int, dtype: np.dtype) -> Array:
    return interpolate(num, dtype, *ends)


@checked_jit(operands=0)
def _checked_integers(checks: Checks, ends: list[Array], num: int, dtype: np.dtype) -> Array:
    limits = jnp.iinfo(dtype)
    fits = jnp.ones((), bool)
    for end in ends:
        if end.ndim == 0:  # a packed end was checked on the host
            fits &= _fits(end, limits.min, limits.max)
    problem = f"start or stop does not fit {dtype}; use a wider dtype"
    checked, valid = checks.require(fits.astype("int32"), 1, 1, OverflowError, problem)
    points = interpolate(num, dtype, *ends) * checked.astype(dtype)
    return points if valid is None else checks.filled(points, valid, None)


def _fits(end: Array, low: int, high: int) -> Array:
    if jnp.issubdtype(end.dtype, jnp.floating):
        whole = jnp.trunc(widen(end))
        return (whole >= float(low)) & (whole < float(high + 1))
    return jnp.ones((), bool) if end.dtype == bool else within(end, low, high)
