"""How tuples of positions address the leading axes of an array."""

from dataclasses import dataclass

from grads._core.check import Check
from grads._core.points import Shape


@dataclass(frozen=True)
class Grid:
    """Axes of `sizes`, taken as one axis that an int32 can index."""

    sizes: Shape
    wraps: bool  # a negative position counts from the end
    checks: tuple[Check, ...] = ()  # one for each axis, or none
