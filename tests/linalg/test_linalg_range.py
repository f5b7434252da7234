"""Entries near overflow, NaN in large arrays, false alarms about NaN, and oversized results."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from linalg_cases import (
    MANY,
    assert_close,
    cofactors,
    normal,
    precision,
    regular,
    slow,
    widest,
    with_singular_values,
)

from grads._kernels.cpu.xla.linalg import batch, jacobi
from jaxops import linalg


@pytest.mark.parametrize(
    ("count", "n", "dtype"),
    [
        (1, 5, "float32"),
        slow(MANY, 3, "float32"),
        slow(MANY, 3, "complex64"),
        slow(MANY, 14, "float32"),
        slow(1, 130, "float64"),
    ],
)
def test_elimination_near_overflow(count, n, dtype):
    @jax.jit
    def run(a, b):
        x, pull_back = jax.vjp(partial(linalg.solve, a), b)
        return linalg.slogdet(a), linalg.inv(a), x, *pull_back(b)

    q = widest(with_singular_values(1, count, n, n, dtype))
    huge, tolerance = 0.9 * float(np.finfo(dtype).max), 20 * n * np.finfo(dtype).eps
    b = widest(normal(count, n, 1, dtype=dtype))
    b /= np.linalg.norm(b, axis=1, keepdims=True)
    for scale in (huge, 1):
        with precision(dtype):
            results = run((scale * q).astype(dtype), (huge * b).astype(dtype))
        (sign, logarithm), inverse, x, x_transposed = jax.device_get(results)
        np.testing.assert_allclose(sign, np.linalg.det(q), tolerance)
        np.testing.assert_allclose(logarithm, n * np.log(scale), tolerance, tolerance)
        assert (
            abs(inverse - q.mT.conj() / scale).max() < tolerance / scale + 2 * np.finfo(dtype).tiny
        )
        assert_close(widest(x) / (huge / scale), q.mT.conj() @ b, tolerance)
        assert_close(widest(x_transposed) / (huge / scale), q.conj() @ b, tolerance)


@pytest.mark.parametrize("count", [1, slow(MANY)])
def test_det_and_its_gradient_with_a_huge_column(count):
    q = with_singular_values(1, count, 5, 5)
    a = q * np.float32([1e-3, 3e38, 1e-3, 1, 1])
    both = jax.jit(jax.vmap(jax.value_and_grad(linalg.det)))
    value, gradient = both(a)
    np.testing.assert_allclose(value, np.linalg.det(widest(a)), 1e-5)
    assert_close(gradient.mT[..., None], cofactors(a).mT[..., None], 1e-5)


def test_jacobi_finds_nan_in_long_columns():
    columns = normal(2, 4096, 2)
    columns[1, 7, 0] = np.nan
    for result in jax.jit(partial(jacobi.decompose, True, False))(columns):
        assert np.isnan(result[..., 0]).all()
        assert np.isfinite(result[..., 1]).all()


def test_no_finished_row_is_the_pivot_of_a_column_of_nan():
    sizes = np.full((40, 1, 256), np.nan, "float32")
    sizes[:30] = -1
    np.testing.assert_array_equal(jax.jit(batch.first_argmax)(sizes, 30), 30)


@pytest.mark.parametrize("p", [1, slow(-np.inf)])
def test_cond_finds_nan_in_a_large_batch(p):
    a = np.tile(regular(1, 2), (4096, 1, 1))
    a[5, 0, 1] = np.nan
    assert np.flatnonzero(~np.isfinite(found := linalg.cond(a, p))).tolist() == [5]
    assert np.isnan(found[5])


@pytest.mark.parametrize(
    "op",
    [
        partial(linalg.cond, p=1),
        *(slow(partial(linalg.cond, p=p)) for p in ("fro", "nuc", 2, -2)),
        *map(slow, (linalg.det, linalg.pinv, lambda a: linalg.svd(a, True).S)),
    ],
)
def test_no_nan_is_made_on_the_way(op):
    a = jnp.array([[[1.0, 0], [0, 2]], [[1, 0], [0, 1]], [[1, 0], [0, 0]], [[0, 0], [0, 0]]])
    with jax.disable_jit(), jax.debug_nans():
        value, pull_back = jax.vjp(op, a)
        assert np.isfinite(pull_back(jnp.ones_like(value))[0]).all()
    np.testing.assert_allclose(value, op(a), 1e-6)


@pytest.mark.parametrize(
    ("op", "shapes"),
    [
        (partial(linalg.svd, full_matrices=True), [(200_000, 8)]),
        (partial(linalg.svd, full_matrices=True), [(0, 200_000)]),
        (linalg.solve, [(200_000, 1, 2, 2), (200_000, 2, 1)]),
        (linalg.det, [(200_000, 200_000, 0, 0)]),
    ],
)
def test_oversized_results_are_refused(op, shapes):
    with pytest.raises(ValueError, match="would give an array of shape"):
        jax.eval_shape(op, *(jax.ShapeDtypeStruct(shape, "float32") for shape in shapes))
