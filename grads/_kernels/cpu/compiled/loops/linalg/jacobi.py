"""Jacobi's rotations: from one side for the SVD, from both for a Hermitian matrix.

Row k of `work` is column k of the matrix, followed by column k of V if vectors are wanted.
"""

import math
from typing import Any

import numpy as np

from grads._kernels.cpu.compiled.loops.lanes import where
from grads._kernels.cpu.compiled.loops.linalg.batches import over_groups, slots_of
from grads._kernels.cpu.compiled.loops.linalg.entries import (
    any_lane,
    choose,
    conj,
    formula,
    is_finite,
    magnitude,
    maximum,
    plus_product,
    plus_squared,
    real,
    sqrt,
    times,
    unit_factor,
)
from grads._kernels.cpu.compiled.loops.linalg.qr import householder
from grads._kernels.cpu.compiled.loops.linalg.steps import (
    exchange_rows,
    largest,
    length,
    set_identity,
)
from grads._kernels.cpu.compiled.loops.linalg.views import as_entry, part, transposed
from grads._kernels.cpu.compiled.loops.memory import inlined
from grads._kernels.cpu.compiled.loops.vectors import keep_rolled

MOST_SWEEPS = 60  # convergence is quadratic and takes about ten; this only bounds the loop


@formula("entry", "entry", "real")
def _rotation(is_oblique: Any, xx: Any, yy: Any, xy: Any) -> Any:
    """The sine and half-angle tangent that diagonalise a Hermitian 2×2, and how far xx falls."""
    scale = (yy - xx).magnitude().maximum(xy.magnitude()).unit_factor()[0]
    g, d = xy * scale, (yy - xx) * scale * 0.5
    root = (d * d + g.squared()).sqrt()
    tangent = is_oblique.where(g / (d + (d * -1 > 0).where(root * -1, root)), 0)
    secant = (tangent.squared() + 1).sqrt()
    return tangent / secant, tangent / (secant + 1), (tangent.conj() * xy).real()


@formula("entry", "entry")
def _rotated(x: Any, y: Any, sine: Any, half: Any) -> Any:
    """As corrections to x and y, small rotations do not drift in length."""
    return x - sine.conj() * (y + half * x), y + sine * (x - half.conj() * y)


def _sweeper(is_hermitian: bool, dtype: str) -> Any:
    """A function that sweeps until no pair rotates. A finished lane stays exactly as it is."""
    limits = np.finfo(dtype)
    eps, least_square = float(limits.eps), float(limits.tiny / limits.eps**2)

    @inlined
    def from_one_side(work: Any, m: int, p: int, q: int) -> Any:
        xy = as_entry(work, 0)
        xx = yy = real(xy)
        for j in range(m):
            keep_rolled()
            x, y = work[p, j], work[q, j]
            xx, yy, xy = plus_squared(xx, x), plus_squared(yy, y), plus_product(xy, conj(x), y)
        is_oblique = magnitude(xy) > math.sqrt(m) * eps * sqrt(xx) * sqrt(yy)
        return is_oblique & (xx > least_square) & (yy > least_square), xx, yy, xy

    @inlined
    def from_both_sides(work: Any, m: int, p: int, q: int) -> Any:
        xx, yy, xy = real(work[p, p]), real(work[q, q]), work[q, p]
        return magnitude(xy) > eps / 4 * sqrt(magnitude(xx)) * sqrt(magnitude(yy)), xx, yy, xy

    measure = from_both_sides if is_hermitian else from_one_side

    @inlined
    def sweep(work: Any, m: int) -> None:
        n, sweeps, has_moved = work.rows, 0, True
        while has_moved and sweeps < MOST_SWEEPS:
            sweeps, has_moved = sweeps + 1, False
            for p in range(n - 1):
                for q in range(p + 1, n):
                    is_oblique, xx, yy, xy = measure(work, m, p, q)
                    if not any_lane(is_oblique):
                        continue
                    has_moved = True
                    sine, half, fall = _rotation(is_oblique, xx, yy, xy)
                    for j in range(work.columns):
                        keep_rolled()
                        work[p, j], work[q, j] = _rotated(work[p, j], work[q, j], sine, half)
                    if is_hermitian:
                        xy = choose(is_oblique, 0, xy)
                        work[p, p], work[q, q] = xx - fall, yy + fall
                        work[q, p], work[p, q] = xy, conj(xy)
                        for j in range(n):
                            keep_rolled()
                            work[j, p], work[j, q] = conj(work[p, j]), conj(work[q, j])

    return sweep


@inlined
def _sort(keys: Any, work: Any) -> None:
    """Put the column `keys` in descending order, and the rows of `work` with it."""
    for k in range(keys.rows - 1):
        best, choice = keys[k, 0], as_entry(keys, k)
        for i in range(k + 1, keys.rows):
            keep_rolled()
            best, choice = maximum(keys[i, 0], best), where(keys[i, 0] > best, i, choice)
        exchange_rows(keys, k, choice)
        exchange_rows(work, k, choice)


@inlined
def _copy(target: Any, source: Any, first: Any, second: Any) -> None:
    """With two factors, whose product may be out of range."""
    for i in range(target.rows):
        for j in range(target.columns):
            keep_rolled()
            target[i, j] = times(times(source[i, j], first), second)


@inlined
def _one_or_nan(a: Any) -> Any:
    """NaN in the lanes where any entry is not finite."""
    is_good = is_finite(a[0, 0])
    for i in range(a.rows):
        for j in range(a.columns):
            keep_rolled()
            is_good = is_good & is_finite(a[i, j])
    return where(is_good, real(as_entry(a, 1)), np.nan)


def _svd(dtype: str) -> Any:
    """The slots are a, S, U, Vh and scratch. `sizes` are the longer side, the shorter, and how
    many of the longer vectors are wanted."""
    (slot, real_slot), sweep = slots_of(dtype), _sweeper(False, dtype)
    # The largest scale at which squares are safe leaves the most room for small columns.
    headroom = 2.0 ** (np.finfo(dtype).maxexp // 2 - 9)

    def work(plan: Any, room: Any) -> None:
        m, n, wanted = plan.sizes[0], plan.sizes[1], plan.sizes[2]
        a, s = slot(plan, room, 0, m, n), real_slot(plan, room, 1, n, 1)
        long, short = slot(plan, room, 2, m, wanted), slot(plan, room, 3, n, n)
        if plan.transposed:  # a wide matrix is taken as its transpose
            a, long = (
                transposed(slot(plan, room, 0, n, m)),
                transposed(slot(plan, room, 3, wanted, m)),
            )
            short = transposed(slot(plan, room, 2, n, n))
        work = slot(plan, room, 4, n, m + min(wanted, n))
        columns, v = part(work, 0, 0, n, m), part(work, 0, m, n, min(wanted, n))
        one, scale = _one_or_nan(a), unit_factor(largest(a))[0]
        _copy(columns, transposed(a), scale, one * headroom)
        set_identity(v)
        sweep(work, m)
        for k in range(n):
            s[k, 0] = length(part(columns, k, 0, 1, m))
        _sort(s, part(work, 0, 0, n, work.columns if wanted else 0))
        _copy(s, s, one / headroom, 1 / scale)
        if wanted:  # reflections complete the basis, however short some columns are
            householder(transposed(columns), long, slot(plan, room, 0, 3, m))
            for k in range(n):
                sign = where(real(columns[k, k]) < 0, 0 - one, one)
                for j in range(n):
                    keep_rolled()
                    short[k, j] = times(conj(v[k, j]), sign)
            _copy(long, long, one, one)

    return work


def _eigh(dtype: str) -> Any:
    """The slots are a, whose lower triangle is read; the values; the vectors; and scratch."""
    (slot, real_slot), sweep = slots_of(dtype), _sweeper(True, dtype)
    headroom = 2.0 ** (np.finfo(dtype).maxexp - 12)

    def work(plan: Any, room: Any) -> None:
        n, wanted = plan.sizes[0], plan.sizes[1]
        a, values = slot(plan, room, 0, n, n), real_slot(plan, room, 1, n, 1)
        work = slot(plan, room, 3, n, n + wanted)
        v = part(work, 0, n, n, wanted)
        for i in range(n):
            a[i, i] = real(a[i, i])
            for j in range(i):
                keep_rolled()
                a[j, i] = conj(a[i, j])
        one, scale = _one_or_nan(a), unit_factor(largest(a))[0]
        _copy(part(work, 0, 0, n, n), transposed(a), scale, one * headroom)
        set_identity(v)
        sweep(work, n)
        for k in range(n):
            keep_rolled()
            values[k, 0] = 0 - real(work[k, k])
        _sort(values, v)
        for k in range(n):
            keep_rolled()
            values[k, 0] = (0 - values[k, 0]) / headroom / scale
        _copy(slot(plan, room, 2, wanted, n), transposed(v), one, one)

    return work


def build(name: str, dtype: str) -> Any:
    return over_groups(dtype, {"svd": _svd, "eigh": _eigh}[name](dtype))
