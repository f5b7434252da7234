"""Cholesky, QR, eigh, polar and the exponential: residuals on hard matrices, on lanes and off."""

from functools import partial
from itertools import product

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from linalg_cases import (
    LONGEST_SIDE,
    MANY,
    assert_close,
    assert_rivals,
    by_lapack,
    hard_hermitian_matrices,
    hard_matrices,
    normal,
    precision,
    size,
    slow,
    widest,
)

from jaxops import implementation, linalg

SQUARE = [
    ("auto", 5, "float32"),
    ("reference", 5, "float32"),
    *(slow("auto", n, "float32") for n in (1, 2, 17, LONGEST_SIDE, LONGEST_SIDE + 1)),
    slow("auto", 3, "float64"),
    slow("auto", 32, "float64"),
    slow("auto", 6, "complex64"),
    slow("auto", 3, "complex128"),
    slow("reference", 3, "complex128"),
]
RECTANGULAR = [
    ("auto", 6, 3, "float32"),
    ("auto", 3, 5, "float32"),
    ("reference", 6, 3, "float32"),
    *(slow("auto", m, n, "float32") for m, n in ((1, 1), (4, 1), (LONGEST_SIDE, 31))),
    slow("auto", 8, 8, "float64"),
    slow("auto", 5, 3, "complex64"),
    slow("auto", 2, 4, "complex128"),
]
COUNT = MANY + 3  # a whole group of lanes and a part of one


def computed(name, function, *args):
    with implementation(name), precision(args[0].dtype):
        return jax.device_get(function(*args))


def departure_from_orthonormal(q):
    q = widest(q if q.shape[-2] >= q.shape[-1] else q.mT)
    return abs(q.mT.conj() @ q - np.eye(q.shape[-1])).max((1, 2))


def spoiled_above(a):
    return np.where(np.tri(a.shape[-1], dtype=bool), a, np.nan)


@pytest.mark.parametrize(("name", "n", "dtype"), SQUARE)
def test_cholesky(name, n, dtype):
    for kind, a in hard_hermitian_matrices(COUNT, n, dtype, definite=True).items():

        def residual(factor, a=a):
            return size(widest(factor) @ widest(factor).mT.conj() - a) / size(a)

        ours = computed(name, linalg.cholesky, spoiled_above(a))
        assert_rivals(kind, residual, [ours], [by_lapack(jnp.linalg.cholesky, a)])
        assert not np.triu(ours, 1).any()


@pytest.mark.parametrize("name", ["auto", "reference"])
def test_cholesky_is_nan_for_just_the_matrices_that_are_not_definite(name):
    diagonals = [[4, 1], [1, 0], [-1, 1], [0, 0], [1, np.nan], [np.inf, 1]]
    found = computed(name, linalg.cholesky, np.float32([np.diag(x) for x in diagonals]))
    np.testing.assert_array_equal(found, [[[2, 0], [0, 1]], *[[[np.nan, 0], [np.nan] * 2]] * 5])


@pytest.mark.parametrize(("name", "n", "dtype"), SQUARE[:2] + SQUARE[5:6] + SQUARE[-3:])
def test_triangular_solve(name, n, dtype):
    b, options = normal(COUNT, n, 3, dtype=dtype, seed=2), list(product([False, True], repeat=3))
    run = jax.jit(
        lambda ts: [linalg.triangular_solve(t, b, *o) for t, o in zip(ts, options, strict=True)]
    )
    for kind, a in hard_hermitian_matrices(COUNT, n, dtype, definite=True).items():
        factor = np.linalg.cholesky(widest(a))
        unit = factor / np.diagonal(factor, 0, 1, 2)[..., None]
        lowers = [(unit if is_unit else factor).astype(dtype) for *_, is_unit in options]
        given = [
            np.where(np.tri(n, k=-is_unit, dtype=bool), t, np.nan).swapaxes(1, 1 + upper)
            for t, (upper, _, is_unit) in zip(lowers, options, strict=True)
        ]
        with implementation(name), precision(dtype):
            found = jax.device_get(run(given))
        for x, t, (upper, transpose, _) in zip(found, lowers, options, strict=True):
            t = widest(t.mT if upper != transpose else t)
            # Substitution is backward stable entry by entry.
            bound = 4 * n**0.5 * np.finfo(dtype).eps * (abs(t) @ abs(widest(x)))
            assert (abs(t @ x - b) <= bound).all(), kind


@pytest.mark.parametrize(("name", "m", "n", "dtype"), RECTANGULAR)
def test_qr(name, m, n, dtype):
    kinds = hard_matrices(COUNT, m, n, dtype)
    kinds["zero columns"] = kinds["random"] * (np.arange(n) % 2 == 0)
    kinds["reduced"] = np.triu(kinds["random"])
    for kind, a in kinds.items():
        ours = computed(name, partial(linalg.qr, mode="complete"), a)
        lapacks = by_lapack(complete_qr, a)
        assert_rivals(kind, lambda q, r, a=a: size(widest(q) @ r - a) / size(a), ours, lapacks)
        assert_rivals(kind, lambda q, _: departure_from_orthonormal(q), ours, lapacks)
        assert not np.tril(ours.R, -1).any()
        if kind in ("random", "reduced"):
            assert_close(ours.Q, lapacks.Q, 1e-3)


complete_qr = partial(jnp.linalg.qr, mode="complete")


@pytest.mark.parametrize(("name", "n", "dtype"), SQUARE)
def test_eigh(name, n, dtype):
    for kind, a in hard_hermitian_matrices(COUNT, n, dtype).items():

        def residual(w, v, a=a):
            return size(widest(a) @ v - widest(v) * w[:, None]) / size(a)

        ours, lapacks = computed(name, linalg.eigh, spoiled_above(a)), by_lapack(jnp.linalg.eigh, a)
        assert_rivals(kind, residual, ours, lapacks)
        assert_rivals(kind, lambda _, v: departure_from_orthonormal(v), ours, lapacks)
        assert (np.diff(ours.eigenvalues) >= 0).all()
        np.testing.assert_array_equal(computed(name, linalg.eigvalsh, a), ours.eigenvalues)


def polar_by_svd(a):
    w, s, vh = jnp.linalg.svd(a, full_matrices=False)
    return w @ vh, (vh.mT.conj() * s[None]) @ vh


@pytest.mark.parametrize(("name", "m", "n", "dtype"), RECTANGULAR)
def test_polar(name, m, n, dtype):
    for kind, a in hard_matrices(COUNT, m, n, dtype).items():
        ours, lapacks = computed(name, linalg.polar, a), by_lapack(polar_by_svd, a)
        assert_rivals(kind, lambda u, p, a=a: size(widest(u) @ p - a) / size(a), ours, lapacks)
        assert_rivals(kind, lambda u, _: departure_from_orthonormal(u), ours, lapacks)
        np.testing.assert_array_equal(ours.P, ours.P.mT.conj())


def exact_exponential(a):
    """Taylor's series of exp(A) - I in extended precision."""
    total = term = small = a.astype(np.promote_types(a.dtype, np.longdouble)) / 2**16
    for k in range(2, 9):
        term = term @ small / k
        total = total + term
    for _ in range(8):
        total = 2 * total + total @ total
    return widest(np.linalg.matrix_power(total + np.eye(a.shape[-1]), 2**8))


@pytest.mark.parametrize(("name", "n", "dtype"), SQUARE)
def test_matrix_exp_and_its_derivative(name, n, dtype):
    x, direction = (normal(COUNT, n, n, dtype=dtype, seed=seed) / n**0.5 for seed in (0, 1))
    scales = np.geomspace(1e-6, 20, COUNT)[:, None, None]
    run = jax.jit(lambda a: jax.jvp(linalg.matrix_exp, (a,), (direction,)))
    for a in (x * scales, (x - x.mT.conj()) * scales, np.triu(x) * scales - 30 * np.eye(n)):
        a = a.astype(dtype)
        exact = exact_exponential(np.block([[a, direction], [0 * a, a]]))[:, :n]
        # The condition number of the exponential is at least the norm.
        allowed = 8 * np.finfo(dtype).eps * (1 + size(a))[:, None, None]
        for found, expected in zip(computed(name, run, a), np.split(exact, 2, -1), strict=True):
            assert_close(found, expected, allowed)


@pytest.mark.parametrize("name", ["auto", "reference"])
def test_matrix_exp_at_large_norms(name):
    cos, sin, e = np.cos(125), np.sin(125), np.e
    cases = [
        ([[0, 125], [-125, 0]], [[cos, sin], [-sin, cos]], 1e-4),
        ([[-1e6, 0], [0, 0]], [[0, 0], [0, 1]], 0),
        ([[-3e38, 0], [0, 0]], [[0, 0], [0, 1]], 0),
        ([[-1e6, 0], [0, -50]], [[0, 0], [0, np.exp(-50)]], 2e-5),
        ([[1, 1e8], [0, 1]], [[e, e * 1e8], [0, e]], 1e-6),
        ([[1, 0], [-1e30, 1]], [[e, 0], [-e * 1e30, e]], 2e-6),
        ([[-1e7, 1e7], [0, -1]], [[0, 1 / e], [0, 1 / e]], 2e-6),
        ([[0, 0], [0, 0]], [[1, 0], [0, 1]], 0),
    ]
    found = computed(name, linalg.matrix_exp, np.float32([a for a, *_ in cases]))
    for ours, (_, expected, tolerance) in zip(found, cases, strict=True):
        np.testing.assert_allclose(ours, expected, tolerance)
