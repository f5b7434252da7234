"""Checks of shapes. Each takes the op's name and the argument's."""

import math
from collections.abc import Sequence

import jax.numpy as jnp
from jax.export import is_symbolic_dim

from grads._core.points import Shape

MAX_AXIS_LENGTH = 2**31 - 1
MAX_ELEMENTS = 2**34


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
