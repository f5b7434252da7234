"""linspace."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.core import Tracer

from grads._core.bounded_jit import bounded_jit
from grads._core.integers import within
from grads._core.packing import packed
from grads._core.precision import widen
from grads._rules.ranges import interpolate, interpolate_integers
from jaxops import _dtypes
from jaxops._checks.arrays import ArrayInput, as_dtype, as_number, require_integers_fit
from jaxops._checks.attributes import static_size
from jaxops._checks.dispatch import checked_jit
from jaxops._checks.runtime import Checks, Policy
from jaxops._checks.shapes import require_sane_size
from jaxops._checks.signature import public_op


@public_op(dtypes=_dtypes.NUMBER, aliases={"end": "stop", "steps": "num"})
def linspace(start: ArrayInput, stop: ArrayInput, num: int, dtype: Any = None) -> Array:
    """`num` evenly spaced values from `start` to `stop`, in float32 by default.

    Both ends, and every point that the dtype can hold, are exact. An integer dtype truncates the
    ends, and then each exact point, toward zero. The ends may be traced, and get gradients.

    Examples:
        >>> jaxops.linspace(-4, -1, 4).tolist()
        [-4.0, -3.0, -2.0, -1.0]
    """
    op = "linspace"
    dtype = np.dtype("float32") if dtype is None else as_dtype(op, dtype, _dtypes.NUMBER)
    num = static_size(op, "num", num)
    require_sane_size(op, "num", (num,))
    if dtype.kind == "c":
        first = as_number(op, "start", start, _dtypes.ALL)
        last = as_number(op, "stop", stop, _dtypes.ALL)
        part = np.finfo(dtype).dtype
        real = linspace(first.real, last.real, num, part)
        return lax.complex(real, linspace(first.imag, last.imag, num, part))
    operands = [_as_end("start", start, dtype), _as_end("stop", stop, dtype)]
    if dtype.kind in "iu" and any(isinstance(end, Tracer) for end in operands):
        return _checked_integers(Policy(op), operands, num, dtype)
    return _linspace(operands, num, dtype)


def _as_end(name: str, end: Any, dtype: np.dtype) -> Any:
    if isinstance(end, Array) and end.shape == () and end.dtype == dtype:
        return end  # reading it would wait for the device
    end = as_number("linspace", name, end)
    if isinstance(end, Tracer):
        return end
    if dtype.kind not in "iu":
        return packed(end, dtype)
    require_integers_fit("linspace", name, [end], dtype)
    return np.array(int(end), dtype)


@bounded_jit(1, 2)
def _linspace(ends: list[Array], num: int, dtype: np.dtype) -> Array:
    if dtype.kind in "iu":
        return interpolate_integers(num, *(end.astype(dtype) for end in ends))
    return interpolate(num, dtype, *ends)


@checked_jit(operands=0)
def _checked_integers(checks: Checks, ends: list[Array], num: int, dtype: np.dtype) -> Array:
    limits = jnp.iinfo(dtype)
    fits = jnp.stack([_fits(end, limits.min, limits.max) for end in ends]).all()
    problem = f"start or stop does not fit {dtype}; use a wider dtype"
    checked, valid = checks.require(fits.astype("int32"), 1, 1, OverflowError, problem)
    points = _linspace(ends, num, dtype) * checked.astype(dtype)
    return points if valid is None else checks.filled(points, valid, None)


def _fits(end: Array, low: int, high: int) -> Array:
    if jnp.issubdtype(end.dtype, jnp.floating):
        whole = jnp.trunc(widen(end))
        return (whole >= float(low)) & (whole < float(high + 1))
    return jnp.ones((), bool) if end.dtype == bool else within(end, low, high)
