"""What the segment kernels compute for each element, written once for every back end.

A formula takes a namespace with `where` and `exp`, then elements of rows, then the elements of
tables at those rows' ids. It may use + - * / == != and |.
"""

import math
from typing import Any


def itself(xp: Any, x: Any) -> Any:
    return x


def if_attained(xp: Any, x: Any, extreme: Any, share: Any) -> Any:
    """`share` for an entry that is its segment's extreme. A NaN always is."""
    return xp.where((x == extreme) | (x != x), share, 0.0)


def attained(xp: Any, x: Any, value: Any, extreme: Any) -> Any:
    return if_attained(xp, x, extreme, value)


def power(xp: Any, x: Any, top: Any) -> Any:
    return xp.where(x == -math.inf, 0.0, xp.exp(x - top))


def probability(xp: Any, x: Any, top: Any, total: Any) -> Any:
    return xp.where(total == 0.0, 0.0, power(xp, x, top) / total)


def weighted(xp: Any, weight: Any, x: Any) -> Any:
    """A weight of 0 passes nothing, not even NaN."""
    return weight * xp.where(weight == 0.0, 0.0, x)


def weighted_deviation(xp: Any, weight: Any, x: Any, mean: Any) -> Any:
    return weighted(xp, weight, x - mean)
