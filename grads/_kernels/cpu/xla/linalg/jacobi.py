"""One-sided Jacobi SVD, vectorised over the batch.

Rotating pairs of columns until all are orthogonal gives A V = U S. Arrays here are
(columns, rows, *batch), with no more columns than rows. V rides along as extra rows.
"""

import math
from collections.abc import Sequence
from functools import partial

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from grads._core import powers_of_two as pow2
from grads._core.powers_of_two import magnitude, times_real
from grads._kernels.cpu.xla.linalg.batch import batch_last, first_argmax, take_rows
from grads._kernels.reference.dispatch import Dispatch
from grads._kernels.reference.linalg import matrices as mx

# Convergence is quadratic and takes under ten sweeps; this only bounds the loop.
_MOST_SWEEPS = 60


def svd(run: Dispatch, a: Array, vectors: bool, full: bool, hermitian: bool) -> list[Array]:
    is_tall = a.shape[-2] >= a.shape[-1]
    s, *bases = batch_last(partial(decompose, vectors, full), a.mT if is_tall else a)
    if not vectors:
        return [s]
    long, short = bases
    return [s, long.mT, short.conj()] if is_tall else [s, mx.adjoint(short), long]


def decompose(vectors: bool, full: bool, a: Array) -> Sequence[Array]:
    """S, then Uᵀ and Vᵀ if `vectors`, given the columns of A."""
    n, m = a.shape[:2]
    # The largest scale at which squares are safe leaves the most room for small columns.
    headroom = (jnp.finfo(a.dtype).maxexp - 6 - math.ceil(math.log2(m * n))) // 2
    size = mx.max_along(mx.max_along(magnitude(a)))[None, None]
    shift = headroom - pow2.exponent_of(size)
    work = pow2.ldexp(a, shift)
    is_finite = jnp.isfinite(mx.sum_along(mx.sum_along(work)))[
        None, None
    ]  # `size` may have missed a NaN
    if vectors:
        work = jnp.concatenate([work, mx.identity_like(a[:, :n], 0)], 1)
    work = _orthogonalised(work, m) if n > 1 else work
    lengths = _lengths(work[:, :m])
    order = _descending_order(lengths)
    lengths = take_rows(lengths, order)
    results = [pow2.ldexp(lengths, -shift)]
    if vectors:
        work = take_rows(work, order)
        is_missing = lengths * lengths < _least_square(a.dtype)
        u = times_real(work[:, :m], jnp.where(is_missing, 0, 1 / lengths))
        if full:
            u = jnp.pad(u, [(0, m - n)] + [(0, 0)] * (u.ndim - 1))
        results += [_completed(u, mx.sum_along((~is_missing).astype(jnp.int32))[None]), work[:, m:]]
    s, *bases = (jnp.where(is_finite, x, jnp.nan) for x in results)
    return [s[:, 0], *bases]


def _least_square(dtype: np.dtype) -> float:
    """Below this squared length, a column's direction is lost to underflow."""
    info = jnp.finfo(dtype)
    return float(info.tiny / info.eps**2)


def _dots(x: Array, y: Array) -> Array:
    return mx.sum_along(x.conj() * y, 1)[:, None]


def _lengths(x: Array) -> Array:
    exponent = pow2.exponent_of(mx.materialize(mx.max_along(magnitude(x), 1)[:, None]))
    unit = times_real(x, pow2.power_of_two(-exponent, x.dtype))
    return mx.materialize(jnp.sqrt(_dots(unit, unit).real) * pow2.power_of_two(exponent, x.dtype))


def _tangents(x: Array, y: Array) -> Array:
    """t that makes x - conj(t) y and y + t x orthogonal; exactly 0 if they already are.

    With g = xᴴ y and d = (|y|² - |x|²) / 2, t is the smaller root of conj(g) t² + 2 d t = g.
    """
    xx, yy, xy = _dots(x, x).real, _dots(y, y).real, _dots(x, y)
    tolerance = math.sqrt(x.shape[1]) * float(jnp.finfo(x.dtype).eps)
    is_oblique = magnitude(xy) > tolerance * jnp.sqrt(xx) * jnp.sqrt(yy)
    is_oblique &= jnp.minimum(xx, yy) >= _least_square(x.dtype)
    scale = pow2.unit_factor(jnp.maximum(xx, yy))
    g, d = times_real(xy, scale), (yy - xx) * scale / 2
    root = jnp.sqrt(d * d + (g.conj() * g).real)
    return mx.materialize(
        jnp.where(is_oblique, g, 0) / jnp.where(is_oblique, d + jnp.copysign(root, d), 1)
    )


def _orthogonalised(work: Array, rows: int) -> Array:
    """Sweep until no pair rotates. Further sweeps leave a finished matrix exactly as it is."""
    n, half = len(work), len(work) // 2
    fixed = 1 - n % 2  # in a round-robin of an even number of players, one keeps its seat

    def rotate(_: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
        work, motion = state
        x, y = work[:half], work[half : 2 * half]
        t = _tangents(x[:, :rows], y[:, :rows])
        secant = jnp.sqrt(1 + (t.conj() * t).real)
        sine, half_tangent = (times_real(t, mx.materialize(1 / z)) for z in (secant, 1 + secant))
        # As corrections to x and y, small rotations do not drift in length.
        x, y = x - sine.conj() * (y + half_tangent * x), y + sine * (x - half_tangent.conj() * y)
        seats = [x[:fixed], y[:1], x[fixed:-1], y[1:], work[2 * half :], x[-1:]]
        return jnp.concatenate(seats if n > 2 else [x, y]), motion + magnitude(t)

    def sweep(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        count, work, motion = state
        return count + 1, *mx.int32_loop(n - fixed, rotate, (work, jnp.zeros_like(motion)))

    def is_unconverged(state: tuple[Array, Array, Array]) -> Array:
        return (state[0] < _MOST_SWEEPS) & (state[2].max() > 0)

    return lax.while_loop(
        is_unconverged, sweep, (jnp.int32(0), work, jnp.ones_like(work[:half, :1].real))
    )[1]


def _descending_order(lengths: Array) -> Array:
    """For each place, which length belongs there."""
    own, other = lengths[None], lengths[:, None]
    index = mx.iota_like(lengths).astype(lengths.dtype)
    is_ahead = (other > own) | ((other == own) & (index[:, None] < index[None]))
    place = mx.materialize(mx.sum_along(is_ahead.astype(lengths.dtype)))
    return mx.materialize(mx.sum_along(jnp.where(place[:, None] == index[None], index[:, None], 0)))


def _completed(u: Array, count: Array) -> Array:
    """`u` with the zeros after its first `count` columns replaced, so that all are orthonormal."""
    column, row = mx.iota_like(u[:, :1]), mx.iota_like(u[:1], 1)

    def fill(state: tuple[Array, Array]) -> tuple[Array, Array]:
        u, count = state
        # The coordinate axis that the columns so far cover least is well outside their span.
        axis = first_argmax(1 - mx.sum_along((u.conj() * u).real)[:, None])
        new = (row.astype(axis.dtype) == axis).astype(u.dtype)
        for _ in range(2):
            new = mx.materialize(new - mx.sum_along(mx.materialize(_dots(u, new)) * u)[None])
        return jnp.where(column == count, new / _lengths(new), u), count + 1

    return lax.while_loop(lambda state: state[1].min() < len(u), fill, (u, count))[0]
