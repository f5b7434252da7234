"""Residuals within 4 times LAPACK's, or 4 eps, on both sides of every crossover."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from linalg_cases import (
    FEW,
    LONGEST_SIDE,
    MANY,
    assert_rivals,
    by_lapack,
    hard_matrices,
    normal,
    precision,
    size,
    slow,
    widest,
)

from grads._kernels.select.linalg import LARGEST_ALWAYS_SCALED, LARGEST_EXPANDED, LARGEST_SOLVED
from jaxops import implementation, linalg

SQUARE = [
    ("auto", MANY, LARGEST_SOLVED, "float32"),
    ("auto", MANY + 3, LARGEST_EXPANDED + 1, "float32"),
    ("reference", MANY, LARGEST_EXPANDED + 1, "float32"),
    *(slow("auto", MANY, n, "float32") for n in (LARGEST_EXPANDED, LONGEST_SIDE, LONGEST_SIDE + 1)),
    *(
        slow("auto", MANY, n, dtype)
        for n, dtype in ((1, "float64"), (3, "float64"), (3, "complex64"), (13, "complex128"))
    ),
    slow("auto", 2, LARGEST_ALWAYS_SCALED + 1, "complex64"),
    slow("compiled", MANY, 2, "float32"),
    slow("expansion", MANY, 2, "float32"),
    slow("unrolled", MANY, 4, "float32"),
    slow("looped", MANY, 13, "complex64"),
]
RECTANGULAR = [
    ("auto", MANY + 3, 3, 3, "float32"),
    ("auto", MANY, 4, 7, "float32"),
    ("reference", MANY, 4, 3, "float32"),
    slow("auto", MANY, 3, 1, "float32"),
    slow("auto", MANY, LONGEST_SIDE, 32, "float32"),
    slow("auto", MANY, LONGEST_SIDE + 1, 2, "float32"),
    slow("auto", MANY, 2, 2, "float64"),
    slow("auto", MANY, 5, 3, "complex64"),
    slow("auto", MANY, 2, 4, "complex128"),
    slow("jacobi", MANY, 4, 7, "complex64"),
]


@pytest.fixture
def forced(request):
    with implementation(request.getfixturevalue("name")):
        yield


def assert_solves(kind, a, x, b):
    def residual(x):
        return size(widest(a) @ widest(x) - b) / (size(a) * size(x))

    assert_rivals(kind, residual, [x], [by_lapack(jnp.linalg.solve, a, b)])


@pytest.mark.parametrize(("name", "count", "n", "dtype"), SQUARE)
def test_elimination(name, count, n, dtype, forced):
    @jax.jit
    def run(a, b):
        x, pull_back = jax.vjp(lambda b: linalg.solve(a, b), b)
        return x, *pull_back(b), linalg.inv(a), linalg.slogdet(a)

    noise = normal(count, n, 1, dtype=dtype, seed=2)
    kinds = hard_matrices(count, n, n, dtype)
    for kind, a in kinds.items():
        # A right-hand side in the range of the large singular values is the hard one for Cramer.
        for b in (noise, (widest(a) @ noise / size(a)[:, None, None]).astype(dtype)):
            with precision(dtype):
                x, x_transposed, inverse, (sign, logarithm) = jax.device_get(run(a, b))
            assert_solves(kind, a, x, b)
            assert_solves(kind, a.mT, x_transposed, b)
        assert_solves(kind, a, inverse, np.broadcast_to(np.eye(n, dtype=dtype), a.shape))
        # Scaling rows or columns leaves a determinant as well conditioned as it was.
        condition = np.linalg.cond(widest(kinds["random"] if "scaled" in kind else a))
        # The reference adds up n logarithms, each of which is rounded.
        logarithms = abs(np.log(abs(widest(a)).max(-1 if "rows" in kind else -2))).sum(-1)
        exact = np.linalg.slogdet(widest(a))
        error = abs(sign * np.exp(logarithm - exact.logabsdet) - exact.sign)
        assert (error <= 4 * np.finfo(dtype).eps * (n * condition + logarithms)).all(), kind


@pytest.mark.slow
@pytest.mark.parametrize("columns", [5, LONGEST_SIDE + 1])
def test_several_right_hand_sides(columns):
    n = 13
    b = normal(MANY, n, columns)
    for kind, a in hard_matrices(MANY, n, n, "float32").items():
        assert_solves(kind, a, np.asarray(linalg.solve(a, b)), b)


@pytest.mark.parametrize(
    ("count", "n"),
    [(MANY, 3), slow(MANY, 5), (FEW, 5), slow(MANY, 14), slow(1, LARGEST_ALWAYS_SCALED + 1)],
)
@pytest.mark.parametrize("axis", [-1, -2])
def test_rows_or_columns_of_1e20_beside_ones_of_1e_minus_20(count, n, axis):
    scale = np.expand_dims([1e20, 1e-20, *[1] * (n - 2)], axis)
    plain = normal(count, n, n) / (2 * n) + np.eye(n)[::-1]
    a = (plain * scale).astype("float32")
    np.testing.assert_allclose(linalg.det(a), np.linalg.det(plain), rtol=1e-3)
    restored = np.asarray(linalg.inv(a)) * scale.T
    assert (size(restored - np.linalg.inv(plain)) < 1e-3 * size(restored)).all()


@pytest.mark.parametrize(("name", "count", "m", "n", "dtype"), RECTANGULAR)
def test_decomposition(name, count, m, n, dtype, forced):
    k = min(m, n)
    kinds = hard_matrices(count, m, n, dtype)
    kinds["rank one"] = np.ones((count, m, n), dtype) * normal(count, 1, n, dtype=dtype)
    kinds["zero columns"] = kinds["random"] * (np.arange(n) % 2 == 0)
    for kind, a in kinds.items():

        def rebuilding(u, s, vh, a=a):
            return size((widest(u[..., :k]) * s[:, None]) @ vh[:, :k] - a) / size(a)

        def orthogonality(u, _, vh):
            grams = widest(u).mT.conj() @ u, widest(vh) @ vh.mT.conj()
            return np.maximum(*(abs(x - np.eye(len(x[0]))).max((1, 2)) for x in grams))

        with precision(dtype):
            ours, values = jax.device_get((linalg.svd(a, True), linalg.svdvals(a)))
        lapacks = by_lapack(jnp.linalg.svd, a)
        assert_rivals(kind, rebuilding, ours, lapacks)
        assert_rivals(kind, orthogonality, ours, lapacks)
        exact = np.linalg.svdvals(widest(a))
        assert_rivals(
            kind, lambda s, exact=exact: abs(s - exact) / exact[:, :1], [values], lapacks[1:2]
        )
        assert (np.diff(ours.S) <= 0).all()


@pytest.mark.parametrize(("name", "count", "m", "n", "dtype"), RECTANGULAR)
def test_pseudo_inverse(name, count, m, n, dtype, forced):
    cutoff = max(1e-15, max(m, n) * np.finfo(dtype).eps)
    kinds = hard_matrices(count, m, n, dtype)
    kinds["rank one"] = np.ones((count, m, n), dtype) * normal(count, 1, n, dtype=dtype)
    for kind, a in kinds.items():

        def residual(x, a=a):
            return size(widest(a) @ x @ a - a) / size(a) / (size(a) * size(x))

        with precision(dtype):
            ours = np.asarray(linalg.pinv(a))
        lapacks = by_lapack(jnp.linalg.pinv, a, np.full(count, cutoff, a.real.dtype))
        assert_rivals(kind, residual, [ours], [lapacks])
        if "scaled" not in kind:  # where no singular value lies at the cutoff, the rank is clear
            np.testing.assert_allclose(size(ours), size(lapacks), rtol=0.5, err_msg=kind)
