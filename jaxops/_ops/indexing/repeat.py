"""repeat_interleave."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.core import Tracer
from jax.sharding import PartitionSpec

from grads._core.integers import INT32_MAX, as_int32
from grads._core.points import along, positions_along
from grads._rules.indexing.repeat import Repeat, RepeatEach, total_of
from jaxops import _dtypes
from jaxops._checks.arrays import ArrayInput, as_array, as_index
from jaxops._checks.attributes import canonical_axis, static_int, static_size
from jaxops._checks.dispatch import checked_jit
from jaxops._checks.runtime import Checks, index_policy
from jaxops._checks.shapes import require_sane_size
from jaxops._checks.sharding import spec_of, with_result_sharding
from jaxops._checks.signature import public_op
from jaxops._ops.indexing.gather import as_fill_value

_OP = "repeat_interleave"
_NEGATIVE = "repeats holds {value}, but a count must be from 0 to 2**31 - 1"


@public_op(dtypes=_dtypes.MOVABLE)
def repeat_interleave(
    x: ArrayInput,
    repeats: ArrayInput,
    axis: int | None = None,
    *,
    output_size: int | None = None,
    mode: str = "raise",
    fill_value: ArrayInput | None = None,
    out_sharding: Any = None,
) -> Array:
    """Repeat each element of `x` along `axis`, keeping the copies together.

    Unlike in jax.numpy, a total that differs from `output_size` raises, and padding is not a copy
    of the last element.

    Args:
        x: The array to repeat.
        repeats: One count for all elements, or one count for each. Counts may be 0.
        axis: The axis to repeat along; None flattens `x` first.
        output_size: The result's length on that axis. Traced counts need it.
        mode: With "fill", the result is cut or padded to `output_size`, and padding passes no
            gradient. "promise_in_bounds" skips the checks of traced counts.
        fill_value: The padding; 0 by default.
        out_sharding: The result's layout on a mesh with explicit axes.

    Examples:
        >>> jaxops.repeat_interleave([7, 8, 9], [2, 0, 1]).tolist()
        [7, 7, 9]
        >>> jaxops.repeat_interleave([7, 8], [2, 0], output_size=4, mode="fill").tolist()
        [7, 7, 0, 0]
    """
    x = as_array(_OP, "x", x, _dtypes.MOVABLE)
    policy = index_policy(_OP, mode)
    if axis is not None:
        axis = canonical_axis(_OP, static_int(_OP, "axis", axis), x.ndim)
    length = x.size if axis is None or x.ndim == 0 else x.shape[axis]
    counts = as_index(_OP, "repeats", repeats)
    if counts.shape not in ((), (1,), (length,)):
        raise ValueError(
            f"{_OP}: repeats must be one count or {length}, one for each element, "
            f"got shape {counts.shape}"
        )
    if isinstance(output_size, int | np.integer) and output_size == -1:  # Paddle's None
        output_size = None
    size = None if output_size is None else static_size(_OP, "output_size", output_size)
    times = None
    if not isinstance(counts, Tracer):
        host = np.asarray(counts)
        total = _total_on_host(host, length)
        if size is not None and size != total and mode not in ("fill", "drop"):
            raise ValueError(f"{_OP}: {_wrong_total(size).format(value=total)}")
        size = total if size is None else size
        if host.size == 1 and size == total:
            counts, times = None, host.item()
    elif size is None:
        raise TypeError(
            f"{_OP}: repeats is traced, so the result's length is unknown; "
            "pass output_size, or make repeats static"
        )
    fill = as_fill_value(_OP, fill_value, x)
    verified = not isinstance(counts, Tracer)
    return _repeat_interleave(policy, counts, x, fill, times, size, axis, verified, out_sharding)


def _total_on_host(counts: np.ndarray, length: int) -> int:
    for extreme in (counts.min(initial=0), counts.max(initial=0)):
        if not 0 <= int(extreme) <= INT32_MAX:
            raise ValueError(f"{_OP}: {_NEGATIVE.format(value=extreme)}")
    return counts.item() * length if counts.size == 1 else int(counts.sum(dtype="int64"))


def _wrong_total(size: int) -> str:
    return (
        f"repeats add up to {{value}}, but output_size is {size}; "
        'pass mode="fill" to pad or cut the result'
    )


@checked_jit(operands=2)
def _repeat_interleave(
    checks: Checks,
    counts: Any,
    x: Array,
    fill: Any,
    times: int | None,
    size: int,
    axis: int | None,
    verified: bool,
    sharding: Any,
) -> Array:
    flat = axis is None or x.ndim == 0
    along = axis or 0
    source = (x.size,) if flat else x.shape
    shape = (*source[:along], size, *source[along + 1 :])
    require_sane_size(_OP, "repeats", shape)

    def repeat(x: Array, counts: Any, fill: Any) -> Array:
        x = x.reshape(source)
        if times is not None:
            return (
                Repeat(along, times).apply([], x) if times else lax.slice_in_dim(x, 0, 0, 1, along)
            )
        counts = jnp.broadcast_to(counts, (source[along],))
        return _repeat_each(checks, counts, x, fill, size, along, verified)

    spec = list(spec_of(x)[:1] or [None]) if flat else list(spec_of(x))
    spec[along] = spec[along] if times else None  # only even repeats keep shards equal
    usual = PartitionSpec(*spec)
    return with_result_sharding(repeat, usual if sharding is None else sharding, x, counts, fill)


def _repeat_each(
    checks: Checks, counts: Array, x: Array, fill: Any, size: int, axis: int, verified: bool
) -> Array:
    sound = None
    # Padding excuses a wrong total, but never a negative count.
    strict = checks.strict()
    if not verified:
        counts, sound = strict.require(counts, 0, INT32_MAX, ValueError, _NEGATIVE)
    counts = jnp.maximum(as_int32(counts), 0)
    total = total_of(counts)
    if not verified and not checks.pads:
        checked, right = checks.require(total, size, size, ValueError, _wrong_total(size))
        counts += checked - total
        sound = None if sound is None or right is None else sound & right
    result = RepeatEach(axis, size).apply([along(axis, x.ndim, counts)], x)
    if checks.pads:
        result = checks.filled(result, positions_along(axis, x.ndim, size) < total, fill)
    if sound is not None:
        result = strict.filled(result, sound.all(), None)
    return strict.finish(result)
