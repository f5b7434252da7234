"""arange."""

import math
from fractions import Fraction
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.core import Tracer

from grads._core.bounded_jit import bounded_jit
from grads._core.integers import as_int32
from grads._core.packing import packed, rounded
from grads._core.precision import widened_dtype
from grads._rules.ranges import TracedLength, float_length
from jaxops import _dtypes
from jaxops._checks.arrays import ArrayInput, as_dtype, as_number, require_integers_fit
from jaxops._checks.attributes import static_size
from jaxops._checks.dispatch import checked_jit
from jaxops._checks.runtime import Checks, Policy
from jaxops._checks.shapes import require_sane_size
from jaxops._checks.signature import public_op

_DTYPES = _dtypes.INTEGER + _dtypes.FLOAT
_NAMES = ("start", "end", "step")
_ZERO_STEP = "step is 0; use a positive or negative step (an integer dtype truncates it first)"


@public_op(dtypes=_dtypes.INTEGER + _dtypes.FLOAT)
def arange(
    start: ArrayInput = 0,
    end: ArrayInput | None = None,
    step: ArrayInput = 1,
    dtype: Any = None,
    *,
    size: int | None = None,
) -> Array:
    """The values `start + i * step` up to `end`, which is left out; `arange(n)` ends at `n`.

    The length is `ceil((end - start) / step)`, worked out in the result's dtype (float32 for half
    precision). Where that is more than 1 from the length of the unrounded arguments, the latter
    holds. An integer dtype truncates the arguments first.

    Args:
        start: A number, or an array that holds one.
        end: Like `start`.
        step: Like `start`; not 0.
        dtype: By default, the default integer dtype if all arguments are integers, else float32.
        size: The length, which traced arguments need. Any other length raises.

    Examples:
        >>> len(jaxops.arange(1, 1.3, 0.1))
        3
        >>> jax.jit(lambda at: jaxops.arange(at, at + 3, size=3))(5).tolist()
        [5, 6, 7]
    """
    given = (0, start, step) if end is None else (start, end, step)
    numbers = [as_number("arange", *named) for named in zip(_NAMES, given, strict=True)]
    if dtype is None:
        dtype = int if all(map(_is_integer, numbers)) else "float32"
    dtype = as_dtype("arange", dtype, _DTYPES)
    size = None if size is None else static_size("arange", "size", size)
    if not any(isinstance(number, Tracer) for number in numbers):
        first, stride, length = _plan_on_host(numbers, dtype)
        if size not in (None, length):
            raise ValueError(f"arange: {_wrong_length(size).format(value=length)}")
        require_sane_size("arange", "start, end and step", (length,))
        return _steps(first, stride, length, dtype)
    if size is None:
        raise TypeError(
            "arange: start, end or step is traced, so the length is unknown; "
            "pass size, or make them static"
        )
    require_sane_size("arange", "size", (size,))
    numbers = [_as_operand(*named, dtype) for named in zip(_NAMES, numbers, strict=True)]
    return _arange(Policy("arange"), numbers, size, dtype)


def _as_operand(name: str, number: Any, dtype: np.dtype) -> Any:
    if isinstance(number, Tracer):
        return number
    if dtype.kind not in "iu":
        return packed(number, dtype)
    require_integers_fit("arange", name, [number], _working_dtype(dtype))
    return np.array(int(number), _working_dtype(dtype))


def _is_integer(number: Any) -> bool:
    return isinstance(number, int) or (isinstance(number, Tracer) and number.dtype.kind in "biu")


def _working_dtype(dtype: np.dtype) -> np.dtype:
    return jax.dtypes.canonicalize_dtype(int) if dtype.kind in "iu" else widened_dtype(dtype)


def _wrong_length(size: int | None) -> str:
    return f"start, end and step give {{value}} elements, but size is {size}; make them agree"


def _plan_on_host(given: list[Any], dtype: np.dtype) -> tuple[np.ndarray, np.ndarray, int]:
    with np.errstate(all="ignore"):
        is_float = dtype.kind not in "iu"
        numbers = list(np.array(given, widened_dtype(dtype))) if is_float else given
        if not all(map(math.isfinite, numbers)):
            shown = ", ".join(map(str, numbers))
            raise ValueError(f"arange: start, end and step must be finite in {dtype}, got {shown}")
        start, end, step = numbers if is_float else map(int, numbers)
        if step == 0:
            raise ValueError(f"arange: {_ZERO_STEP}")
        if is_float:
            span = Fraction(given[1]) - Fraction(given[0])
            length, exact = (
                math.ceil(float(min(max(steps, 0), 2**63)))
                for steps in (float(float_length(start, end, step)), span / Fraction(given[2]))
            )
            return np.asarray(start), np.asarray(step), exact if abs(length - exact) > 1 else length
    length = max(-((start - end) // step), 0)
    if length:
        require_integers_fit(
            "arange", "the range from start to end", [start, start + (length - 1) * step], dtype
        )
    # Sums that wrap around still come out right, since every element fits.
    first, stride = np.array([start % 2**64, step % 2**64], "uint64").astype(dtype)
    return np.asarray(first), np.asarray(stride), length


@bounded_jit(2, 3)
def _steps(start: Array, step: Array, length: int, dtype: np.dtype) -> Array:
    counter = lax.iota("uint32", length).astype(start.dtype)
    return (start + counter * step).astype(dtype)


@checked_jit(operands=0)
def _arange(checks: Checks, numbers: list[Array], size: int, dtype: np.dtype) -> Array:
    working = _working_dtype(dtype)
    start, end, step = (rounded(number, working) for number in numbers)
    verdicts = []

    def require(values: Array, low: int, high: int, error: type[Exception], problem: str) -> Array:
        checked, valid = checks.require(values, low, high, error, problem)
        verdicts.extend([] if valid is None else [valid.all()])
        return (checked - values).max().astype(working)

    tie = require((step != 0).astype("int32"), 1, 1, ValueError, _ZERO_STEP)
    if dtype.kind in "iu":
        unsigned = f"uint{8 * working.itemsize}"
        reach = (jnp.maximum(start, end) - jnp.minimum(start, end)).astype(unsigned)
        count = as_int32((reach - 1) // abs(step).astype(unsigned) + 1)
        length = jnp.where(jnp.where(step > 0, start < end, start > end), count, 0)
        too_large = "start, end or step reaches {value}, which does not fit {}; use a wider dtype"
        for number in numbers:
            if number.dtype == unsigned:
                most = jnp.iinfo(working).max
                tie += require(
                    number, 0, most, OverflowError, too_large.replace("{}", working.name)
                )
        ends = jnp.stack([start, start + (size - 1) * step]) * min(size, 1)
        limits = jnp.iinfo(dtype)
        tie += require(
            ends, limits.min, limits.max, OverflowError, too_large.replace("{}", dtype.name)
        )
    else:
        (length,) = TracedLength(working)(*lax.stop_gradient(numbers))
    tie += require(length, size, size, ValueError, _wrong_length(size))
    result = _steps(start + tie, step, size, dtype)
    return checks.filled(result, jnp.stack(verdicts).all(), None) if verdicts else result
