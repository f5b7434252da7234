"""One-sided Jacobi SVD, vectorised over the batch.

Rotating pairs of columns until all are orthogonal gives A V = U S. Arrays here are
(columns, rows, *batch), with no more columns than rows. V rides along as extra rows.
"""

import math
from collections.abc import Sequence

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from grads._core.powers_of_two import Wide, exponent_of, magnitude, power_of_two, times_real
from jaxops._linalg.lanes import (
    first_largest,
    identity_like,
    largest,
    pick,
    positions,
    repeat,
    settled,
    total,
)

# Convergence is quadratic and takes under ten sweeps; this only bounds the loop.
_MOST_SWEEPS = 60


def decompose(vectors: bool, full: bool, a: Array) -> Sequence[Array]:
    """S, then Uᵀ and Vᵀ if `vectors`, given the columns of A."""
    n, m = a.shape[:2]
    # The largest scale at which squares are safe leaves the most room for small columns.
    headroom = (jnp.finfo(a.dtype).maxexp - 6 - math.ceil(math.log2(m * n))) // 2
    size = largest(largest(magnitude(a)))[None, None]
    shift = headroom - exponent_of(size)
    work = Wide(a, shift).value()
    is_finite = jnp.isfinite(total(total(work)))[None, None]  # `size` may have missed a NaN
    if vectors:
        work = jnp.concatenate([work, identity_like(a[:, :n], 0)], 1)
    work = _orthogonalised(work, m) if n > 1 else work
    lengths = _lengths(work[:, :m])
    order = _descending_order(lengths)
    lengths = pick(lengths, order)
    results = [Wide(lengths, -shift).value()]
    if vectors:
        work = pick(work, order)
        is_missing = lengths * lengths < _least_square(a.dtype)
        u = times_real(work[:, :m], jnp.where(is_missing, 0, 1 / lengths))
        if full:
            u = jnp.pad(u, [(0, m - n)] + [(0, 0)] * (u.ndim - 1))
        results += [_completed(u, total((~is_missing).astype(jnp.int32))[None]), work[:, m:]]
    s, *bases = (jnp.where(is_finite, x, jnp.nan) for x in results)
    return [s[:, 0], *bases]


def _least_square(dtype: np.dtype) -> float:
    """Below this squared length, a column's direction is lost to underflow."""
    info = jnp.finfo(dtype)
    return float(info.tiny / info.eps**2)


def _dots(x: Array, y: Array) -> Array:
    return total(x.conj() * y, 1)[:, None]


def _lengths(x: Array) -> Array:
    exponent = exponent_of(settled(largest(magnitude(x), 1)[:, None]))
    unit = times_real(x, power_of_two(-exponent, x.dtype))
    return settled(jnp.sqrt(_dots(unit, unit).real) * power_of_two(exponent, x.dtype))


def _tangents(x: Array, y: Array) -> Array:
    """t that makes x - conj(t) y and y + t x orthogonal; exactly 0 if they already are.

    With g = xᴴ y and d = (|y|² - |x|²) / 2, t is the smaller root of conj(g) t² + 2 d t = g.
    """
    xx, yy, xy = _dots(x, x).real, _dots(y, y).real, _dots(x, y)
    tolerance = math.sqrt(x.shape[1]) * float(jnp.finfo(x.dtype).eps)
    is_skew = magnitude(xy) > tolerance * jnp.sqrt(xx) * jnp.sqrt(yy)
    is_skew &= jnp.minimum(xx, yy) >= _least_square(x.dtype)
    scale = power_of_two(-exponent_of(jnp.maximum(xx, yy)), x.dtype)
    g, d = times_real(xy, scale), (yy - xx) * scale / 2
    root = jnp.sqrt(d * d + (g.conj() * g).real)
    return settled(jnp.where(is_skew, g, 0) / jnp.where(is_skew, d + jnp.copysign(root, d), 1))


def _orthogonalised(work: Array, rows: int) -> Array:
    """Sweep until no pair turns. A finished matrix is left exactly as it is by further sweeps."""
    n, half = len(work), len(work) // 2
    fixed = 1 - n % 2  # in a round-robin of an even number of players, one keeps its seat

    def turn(_: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
        work, motion = state
        x, y = work[:half], work[half : 2 * half]
        t = _tangents(x[:, :rows], y[:, :rows])
        secant = jnp.sqrt(1 + (t.conj() * t).real)
        sine, half_tangent = (times_real(t, settled(1 / z)) for z in (secant, 1 + secant))
        # As corrections to x and y, small rotations do not drift in length.
        x, y = x - sine.conj() * (y + half_tangent * x), y + sine * (x - half_tangent.conj() * y)
        seats = [x[:fixed], y[:1], x[fixed:-1], y[1:], work[2 * half :], x[-1:]]
        return jnp.concatenate(seats if n > 2 else [x, y]), motion + magnitude(t)

    def sweep(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        count, work, motion = state
        return count + 1, *repeat(n - fixed, turn, (work, jnp.zeros_like(motion)))

    def is_moving(state: tuple[Array, Array, Array]) -> Array:
        return (state[0] < _MOST_SWEEPS) & (state[2].max() > 0)

    return lax.while_loop(
        is_moving, sweep, (jnp.int32(0), work, jnp.ones_like(work[:half, :1].real))
    )[1]


def _descending_order(lengths: Array) -> Array:
    """For each place, which length belongs there."""
    own, other = lengths[None], lengths[:, None]
    index = positions(lengths).astype(lengths.dtype)
    is_ahead = (other > own) | ((other == own) & (index[:, None] < index[None]))
    place = settled(total(is_ahead.astype(lengths.dtype)))
    return settled(total(jnp.where(place[:, None] == index[None], index[:, None], 0)))


def _completed(u: Array, count: Array) -> Array:
    """`u` with the zeros after its first `count` columns replaced, so that all are orthonormal."""
    column, row = positions(u[:, :1]), positions(u[:1], 1)

    def fill(state: tuple[Array, Array]) -> tuple[Array, Array]:
        u, count = state
        # The coordinate axis that the columns so far cover least is well outside their span.
        axis = first_largest(1 - total((u.conj() * u).real)[:, None])
        new = (row.astype(axis.dtype) == axis).astype(u.dtype)
        for _ in range(2):
            new = settled(new - total(settled(_dots(u, new)) * u)[None])
        return jnp.where(column == count, new / _lengths(new), u), count + 1

    return lax.while_loop(lambda state: state[1].min() < len(u), fill, (u, count))[0]
