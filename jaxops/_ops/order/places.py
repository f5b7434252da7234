"""Where a quantile lies in a sorted row, with no rounding that could move it past a sample."""

from typing import Any, NamedTuple

import numpy as np
from jax import lax

from grads._core.precision import widened_dtype
from jaxops import _dtypes

_DIGIT = 2**12  # float32 holds the product of two such digits exactly


class Places(NamedTuple):
    """Where quantiles lie in a sorted row: at `ranks`, or between its first and second half."""

    ranks: Any
    fractions: Any = None

    @property
    def size(self) -> int:
        """The number of quantiles."""
        return (self.ranks if self.fractions is None else self.fractions).size


def _times(xp: Any, q: Any, last: int) -> tuple[Any, Any]:
    """The whole part and the fraction of `q * last`, which may have more digits than a float."""
    first, second = xp.floor(q * _DIGIT) / _DIGIT, xp.floor(q * _DIGIT**2) / _DIGIT**2
    pieces = [float(last // unit % _DIGIT * unit) for unit in (1, _DIGIT, _DIGIT**2)]
    terms = xp.stack(
        [a * b for a in (first, second - first, q - second) for b in pieces if b] or [0 * q]
    )
    fraction = (terms - xp.floor(terms)).sum(0)
    whole = xp.floor(terms).astype("int32").sum(0) + xp.floor(fraction).astype("int32")
    return whole.astype("int32"), fraction - xp.floor(fraction)


def places_of(xp: Any, q: Any, length: int, method: str) -> Places:
    """`xp` is NumPy for a `q` on the host, which keeps all its digits there."""
    q = q.astype(widened_dtype(_dtypes.inexact_dtype(q.dtype)))
    rank, fraction = _times(xp, q, length - 1)
    # A place that misses a sample, or the middle of two, only by the rounding of q is a hit.
    halves = xp.round(2 * fraction)
    slack = xp.minimum(np.finfo(q.dtype).eps * q * float(length - 1), 1 / 16)
    miss = xp.where(abs(fraction - halves / 2) <= slack, fraction - halves / 2, 0)
    fraction = fraction - (miss if xp is np else lax.stop_gradient(miss))
    if method in ("lower", "higher", "nearest"):
        is_nearer = (fraction > 0.5) | ((fraction == 0.5) & (rank % 2 == 1))
        return Places(
            rank + {"lower": fraction == 1, "higher": fraction > 0}.get(method, is_nearer)
        )
    if method == "midpoint":
        fraction = xp.where((fraction > 0) & (fraction < 1), 0.5, xp.round(fraction))
    is_last = (rank == length - 1) & (length > 1)  # which keeps its slope from the left
    rank, fraction = rank - is_last, fraction + is_last
    return Places(xp.concatenate([rank, xp.minimum(rank + 1, length - 1)]), fraction)
