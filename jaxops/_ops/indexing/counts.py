"""Results whose length depends on data: it is counted in an eager call, or given as `size`."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.core import Tracer

from grads._core.points import positions_along
from grads._rules.indexing.compaction import count_true
from grads._rules.indexing.resize import Resize
from jaxops._checks.dispatch import is_staged
from jaxops._checks.keys import is_key
from jaxops._checks.runtime import Checks, is_on_host
from jaxops._checks.shapes import MAX_AXIS_LENGTH


def concrete(array: Any) -> Any:
    """The value behind a tracer of an eager `grad`; any other array as it is."""
    value = array.to_concrete_value() if isinstance(array, Tracer) else None
    return array if value is None else value


def count_of(mask: Any) -> Any:
    """The number of true entries: a Python int if Python can read the mask now."""
    return int(np.count_nonzero(np.asarray(mask))) if is_on_host(mask) else count_true(mask)


def known_count(op: str, name: str, mask: Any) -> int:
    if not is_on_host(mask := concrete(mask)):
        raise TypeError(
            f"{op}: {name} is traced, so the result's length is unknown; pass size=, to which "
            f"the result is padded, or make {name} static"
        )
    return count_of(mask)


def at_length(run: Callable[[int], Any], count: int, axis: int = 0, unit: int = 1) -> Any:
    """`run(count)`, where `run(n)` gives arrays that are padded to `n * unit` along `axis`.

    An eager call runs at the next power of two and is cut afterwards, so that a loop over masks
    compiles a few programs and not one for each count.
    """
    if count == 0 or is_staged():
        return run(count)
    room = max(min(1 << (count - 1).bit_length(), MAX_AXIS_LENGTH // unit), count)
    resize = Resize(axis, count * unit)

    def cut(x: Array) -> Array:
        if not is_key(x.dtype):
            return resize.apply([], x)
        words = resize.apply([], jax.random.key_data(x))
        return jax.random.wrap_key_data(words, impl=jax.random.key_impl(x))

    return jax.tree.map(cut, run(room))


class Fit(NamedTuple):
    """How a count fits the room that there is for it."""

    limit: Array  # how many to take. A result must be computed from it, or the check is dropped
    fits: Array | None  # None unless a count that is too large can pass without an error

    def padded(self, checks: Checks, result: Array, fill: Any, axis: int = 0) -> Array:
        """`result` with `fill`, if there is one, past the limit."""
        if fill is not None:
            is_taken = positions_along(axis, result.ndim, result.shape[axis]) < self.limit
            result = jnp.where(is_taken, result, fill)
        return result if self.fits is None else checks.filled(result, self.fits, None)


def fitted(checks: Checks, what: str, count: Any, size: int, unit: int = 1) -> Fit:
    """Check that `count` runs of `unit` entries fit into `size` such runs."""
    if checks.pads:
        return Fit(jnp.asarray(count, "int32"), None)
    problem = (
        f"{what} selects {{value}} {counted_as(unit)}, but size is {size * unit}; "
        'pass a larger size, or mode="drop" to keep the first ones'
    )
    count, fits = checks.require(count, 0, size, ValueError, problem)
    return Fit((count if fits is None else jnp.where(fits, count, 0)).astype("int32"), fits)


def counted_as(unit: int) -> str:
    return "entries" if unit == 1 else f"runs of {unit} entries"
