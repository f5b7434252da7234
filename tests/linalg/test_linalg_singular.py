"""Singular matrices, repeated singular values, and bad neighbours in a batch."""

from functools import partial
from itertools import permutations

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

from jaxops import linalg
from jaxops.testing import check_grads

ORDERS = [None, "fro", "nuc", 1, -1, 2, -2, np.inf, -np.inf]


def of_every_rank(count, n, dtype):
    """Products of small integers, so that ranks are exact; then the same, rounded off that rank."""
    left, right = (np.round(normal(count, n, n, dtype=dtype, seed=seed)) for seed in (1, 2))
    ranks = (n - np.arange(count) % (n + 1))[:, None, None]
    exact = (left * (np.arange(n) < ranks)) @ right
    return exact.astype(dtype), (exact / 3).astype(dtype)


@jax.jit
def det_gradient(a):
    value, pull_back = jax.vjp(linalg.det, a)
    return pull_back(jnp.ones_like(value))[0]


def assert_near_minors(found, expected, a, left_out):
    """A backward error of eps moves a minor of order k by eps s[0] times that of order k - 1."""
    s = np.linalg.svdvals(widest(a))
    order, eps = a.shape[-1] - left_out, np.finfo(a.dtype).eps
    bound = s[:, 0] * (s + eps * s[:, :1])[:, : max(order - 1, 0)].prod(-1)
    assert (abs(found - expected).max((1, 2)) <= 8 * a.shape[-1] * eps * bound).all()


@pytest.mark.parametrize(
    ("count", "n", "dtype"),
    [
        (MANY, 4, "float32"),
        (MANY, 5, "float32"),
        (7, 6, "float32"),
        slow(MANY, 14, "float32"),
        slow(MANY, 3, "complex64"),
        slow(3, 2, "float64"),
    ],
)
def test_det_gradient_is_the_cofactor_matrix_at_every_rank(count, n, dtype):
    for a in of_every_rank(count, n, dtype):
        with precision(dtype):
            assert_near_minors(np.asarray(det_gradient(a)), cofactors(a), a, 1)


@pytest.mark.parametrize(
    ("n", "dtype"), [(4, "float32"), slow(6, "float32"), slow(3, "complex128")]
)
def test_det_hessian_at_every_rank(n, dtype):
    direction = normal(n + 1, n, n, dtype=dtype, seed=3)
    forward = jax.jit(lambda a: jax.jvp(det_gradient, (a,), (direction,))[1])
    backward = jax.jit(lambda a: jax.vjp(det_gradient, a)[1](direction)[0])
    for a in of_every_rank(n + 1, n, dtype):
        # Cofactors are linear in each row, so a whole step in one row is an exact derivative.
        steps = [np.where(np.arange(n)[:, None] == i, direction, a) for i in range(n)]
        expected = sum(cofactors(x) * (np.arange(n)[:, None] != i) for i, x in enumerate(steps))
        with precision(dtype):
            assert_near_minors(np.asarray(forward(a)), expected, a, 2)
            assert_near_minors(np.asarray(backward(a)), expected, a, 2)


def test_third_derivative_of_det_near_a_singular_matrix():
    a = jnp.array([[1, 2, 3], [4, 5, 6], [7, 8, 9.0001]])
    third = jax.jit(jax.jacfwd(jax.hessian(linalg.det)))
    signs = np.cross(np.eye(3)[:, None], np.eye(3))
    for scaled in (a, a * 1e-30, a * jnp.array([[1e3], [1], [1e-3]]), a * 0):
        np.testing.assert_allclose(
            third(scaled), np.einsum("ikm,jln->ijklmn", signs, signs), atol=2e-6
        )


@pytest.mark.parametrize(
    ("order", "n", "dtype", "backward"),
    [slow(3, 5, "float32", True), slow(4, 5, "complex128", False), slow(3, 2, "float32", False)],
)
def test_higher_derivatives_of_det_at_every_rank(order, n, dtype, backward):
    directions = normal(order - 1, n + 1, n, n, dtype=dtype, seed=3)

    def along(function, e, a):
        return jax.vjp(function, a)[1](e)[0] if backward else jax.jvp(function, (a,), (e,))[1]

    derivative = det_gradient
    for direction in directions:
        derivative = partial(along, derivative, direction)
    derivative = jax.jit(derivative)
    for a in of_every_rank(n + 1, n, dtype):
        expected = np.zeros_like(widest(a))
        for rows in map(list, permutations(range(n), order - 1)):
            stepped = a.copy()
            for row, direction in zip(rows, directions, strict=True):
                stepped[:, row] = direction[:, row]
            expected += cofactors(stepped) * ~np.isin(np.arange(n), rows)[:, None]
        with precision(dtype):
            found = np.asarray(derivative(a))
        assert abs(found - expected).max() <= 20 * n * np.finfo(dtype).eps * abs(expected).max()


@pytest.mark.parametrize(
    "diagonal",
    [[0, 1, 2, 3], [1, 2, 0, 3, 4, 5], [1e-20, 1e-20, 1, 1, 1, 1], [1e20, 0, 1e20, 1e-20, 1, 1]],
)
def test_det_gradient_at_diagonal_matrices(diagonal):
    a = np.diag(diagonal).astype("float32")
    assert_close(det_gradient(a), cofactors(a), 1e-6)


def test_det_gradient_where_the_inverse_overflows():
    a = np.eye(6, dtype="float32")
    a[:2, :2] = [[1e-20, 1], [0, 1e-20]]
    assert_close(det_gradient(a), cofactors(a), 1e-6)


def test_hessian_of_a_singular_diagonal():
    hessian = jax.jit(jax.hessian(linalg.det))(jnp.diag(jnp.array([1.0, 2, 3, 0])))
    assert (hessian[0, 0, 3, 3], hessian[0, 3, 3, 0], hessian[0, 0, 1, 1]) == (6, -6, 0)


@pytest.mark.parametrize("n", [2, 3, 4, 6])
def test_det_does_not_cancel(n):
    np.testing.assert_allclose(
        linalg.det(1e4 * np.ones((n, n), "f") + np.eye(n, dtype="f")), 1e4 * n + 1, 1e-3
    )


@pytest.mark.parametrize("scale", [10, 0.01, -1e30])
def test_slogdet_does_not_overflow(scale):
    found = linalg.slogdet(scale * np.eye(41, dtype="float32"))
    np.testing.assert_allclose(found, [np.sign(scale), 41 * np.log(abs(scale))], 1e-6)


@pytest.mark.parametrize(("count", "n"), [(MANY, 3), slow(MANY, 5), slow(MANY, 14)])
def test_equal_rows_are_exactly_singular(count, n):
    a = normal(count, n, n)
    a[:, 0] = a[:, 1]
    np.testing.assert_array_equal(linalg.slogdet(a), [[0] * count, [-np.inf] * count])
    for result in (linalg.inv(a), linalg.solve(a, normal(count, n, 1))):
        assert not np.isfinite(result).all((1, 2)).any()


@pytest.mark.parametrize("p", ORDERS)
def test_cond_of_singular_nan_and_badly_scaled_matrices(p):
    good = regular(1, 3)[0]
    a = np.stack([np.diag([2, 1, 0]), good * 0, good * np.nan, good * 1e30, good * 1e-30])
    singular, expected = 0 if p == -2 else np.inf, np.linalg.cond(widest(good), p)
    found = linalg.cond(a.astype("float32"), p)
    np.testing.assert_allclose(found, [singular, singular, np.nan, expected, expected], 1e-5)


@pytest.mark.parametrize(
    ("p", "dtype"), [(1, "float32"), slow(-1, "float32"), slow(np.inf, "complex64")]
)
def test_cond_gradient_is_zero_at_zero_entries(p, dtype):
    gradient = jax.jit(jax.grad(partial(linalg.cond, p=p)))(np.diag([1, 2]).astype(dtype))
    np.testing.assert_allclose(gradient, np.diag([-2, 1] if p > 0 else [0.5, -0.25]), 1e-6)


@pytest.mark.parametrize("batch", [(), (MANY,)])
def test_gradient_through_s_alone_is_finite(batch):
    @jax.jit
    def gradient(a):
        (u, s, vh), pull_back = jax.vjp(lambda a: tuple(linalg.svd(a, True)), a)
        return pull_back((jnp.zeros_like(u), jnp.ones_like(s), jnp.zeros_like(vh)))[0]

    expected = np.broadcast_to(np.eye(3, 2, dtype="float32"), (*batch, 3, 2))
    assert_close(gradient(expected * np.float32([2, 1])), expected, 1e-6)
    assert_close(gradient(expected), expected, 1e-6)
    np.testing.assert_allclose(np.linalg.svdvals(gradient(0 * expected)), 1, 1e-6)


@pytest.mark.parametrize("batch", [(), slow((MANY,))])
@pytest.mark.parametrize("scale", [1e20, 1, 1e-20])
def test_gradient_of_the_nearest_rotation_at_any_scale(batch, scale):
    a = np.broadcast_to(np.diag([3 * scale, scale]).astype("float32"), (*batch, 2, 2))
    expected = np.broadcast_to([[0, 0.25 / scale], [-0.25 / scale, 0]], a.shape)
    assert_close(rotation_gradient(a), expected, 1e-6)


@jax.jit
@jax.grad
def rotation_gradient(a):
    u, _, vh = linalg.svd(a)
    return (u @ vh)[..., 0, 1].sum()


def test_only_vectors_of_repeated_values_have_nan_derivatives():
    a = jnp.diag(jnp.array([3.0, 1, 1]))
    for jacobian in (jax.jacrev, jax.jacfwd):
        found = jax.jit(jacobian(lambda a: linalg.svd(a).U))(a)
        assert np.isnan(found[:, 1:]).any((2, 3)).all()
        np.testing.assert_allclose(abs(found[1, 0, 1, 0]), 3 / 8, 1e-6)


def test_pinv_gradient_at_repeated_values_and_low_rank():
    a, weights = np.diag(np.float32([2, 2, 0])), normal(3, 3)
    expected = np.block(
        [[-weights[:2, :2], weights[2:, :2].T], [weights[:2, 2:].T, np.zeros((1, 1))]]
    )
    gradient = jax.jit(jax.grad(lambda a: (linalg.pinv(a) * weights).sum()))
    assert_close(gradient(a), expected / 4, 1e-6)
    tangent = jax.jit(lambda a, e: jax.jvp(linalg.pinv, (a,), (e,))[1])
    assert_close(tangent(a * 1e25, weights.T * 1e25), expected.T / 4e25, 1e-6)


@pytest.mark.parametrize("batch", [(), slow((MANY,))])
def test_pinv_gradient_when_the_dropped_value_is_not_zero(batch):
    a = np.broadcast_to(np.diag(np.float32([1, 0.25])), (*batch, 2, 2))
    gradient = jax.jit(jax.grad(lambda a: linalg.pinv(a, 0.3)[..., 0, 1].sum()))(a)
    assert_close(gradient, np.broadcast_to([[0, 4 / 15], [16 / 15, 0]], a.shape), 1e-6)


@pytest.mark.slow
@pytest.mark.parametrize("hermitian", [False, True])
def test_truncated_pinv_to_second_order_at_repeated_values(hermitian):
    values = np.array([1, -1, 0.25, 0.25])
    q = with_singular_values(1, 1, 4, 4, "complex128")[0]
    a = (q * values) @ q.T.conj() if hermitian else with_singular_values(values, 1, 4, 5, "c16")[0]
    with jax.enable_x64(True):
        check_grads(lambda a: linalg.pinv(a, 0.5, hermitian), [a], order=2, transforms=())


@pytest.mark.parametrize("values", [linalg.svdvals, slow(lambda a: linalg.svd(a).S)])
def test_hessian_of_a_stationary_loss_is_not_guessed_at_repeated_values(values):
    hessian = jax.jit(jax.jacrev(jax.grad(lambda a: ((values(a) - 1) ** 2).sum())))
    assert np.isnan(hessian(jnp.eye(2))[0, 1, 0, 1])
    np.testing.assert_allclose(hessian(jnp.diag(jnp.array([3.0, 1])))[0, 1, 0, 1], 1.5, 1e-6)


@pytest.mark.slow
@pytest.mark.parametrize("axis", [0, 1])
def test_det_hessian_of_badly_scaled_matrices(axis):
    a = regular(1, 3)[0] * np.expand_dims(np.float32([1e14, 1, 1e-14]), axis)
    signs = np.cross(np.eye(3)[:, None], np.eye(3))
    expected = np.einsum("ikm,jln,mn->ijkl", signs, signs, a).reshape(9, 9)
    assert_close(jax.jit(jax.hessian(linalg.det))(a).reshape(9, 9), expected, 2e-6)
