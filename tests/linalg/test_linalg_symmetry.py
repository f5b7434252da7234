"""Derivatives at repeated and nearly repeated eigenvalues and singular values."""

from functools import partial
from itertools import product

import jax
import jax.numpy as jnp
import mpmath
import numpy as np
import pytest
from linalg_cases import assert_close, normal, slow, widest, with_eigenvalues, with_singular_values
from support import assert_same, quickly_compiled, with_gradients

from grads._core.divided_differences import divided_difference
from jaxops import linalg
from jaxops.testing import check_grads

pytestmark = quickly_compiled

GAPS = np.float32([0, 1e-7, 1e-6, 1e-5, 1e-4, 1e-3, 1e-2, 0.1, 0.5])


def test_gradient_of_polar_at_and_near_the_identity():
    a = np.eye(2, dtype="f") * (1 + GAPS[:, None, None] * np.float32([0, 1]))
    found = jax.jit(jax.grad(lambda a: linalg.polar(a).U[:, 0, 1].sum()))(a)
    assert_close(found, np.array([[0, 1], [-1, 0]]) / (2 + GAPS[:, None, None]), 1e-6)


def test_kabsch_alignment_of_cubes_and_squares():
    cube = np.float32(list(product([-1, 1], repeat=3)))
    rotations = with_singular_values(1, 32, 3, 3)
    rotations *= np.sign(np.linalg.det(rotations))[:, None, None]
    weights = normal(32, 3, 3, seed=1)

    @jax.jit
    @partial(jax.grad, has_aux=True)
    def aligned(targets, points):
        found = linalg.polar(targets.mT @ points, proper=True).U
        return (found * weights).sum(), found

    for points in (cube, cube * np.float32([1, 1, 0])):
        gradient, found = aligned(points @ rotations.mT, points)
        assert_close(found, rotations, 1e-6)
        turn, moments = rotations.mT @ weights, (points**2).sum(0)
        turn = (turn - turn.mT) / (moments + moments[:, None] + np.eye(3))
        assert_close(gradient, points @ (rotations @ turn).mT, 1e-5)


def test_the_nearest_rotation_of_a_reflection():
    u, p = linalg.polar(np.diag([3.0, -2, 1]), proper=True)
    np.testing.assert_array_equal([u, p], [np.diag([1, -1, -1]), np.diag([3, 2, -1])])


def test_a_simple_eigenvector_keeps_its_gradient_when_other_values_tie():
    a = np.eye(3, dtype="f") * (np.float32([2, 2, 5]) + GAPS[:, None, None] * np.float32([0, 1, 0]))

    def loss(t):
        top = linalg.eigh(jnp.asarray(a).at[:, 2, 0].set(t)).eigenvectors[..., 2]
        return top[:, 0] * top[:, 2]

    for jacobian in (jax.jacfwd, jax.jacrev):
        np.testing.assert_allclose(jax.jit(jacobian(loss))(0 * GAPS), np.eye(len(GAPS)) / 3, 1e-6)


def test_only_vectors_of_repeated_eigenvalues_have_nan_gradients():
    def loss(a, weights):
        w, v = linalg.eigh(a)
        return w.sum() + (v[2] * weights).sum()

    a, gradient = np.diag(np.float32([2, 2, 5])), jax.jit(jax.grad(loss))
    np.testing.assert_array_equal(gradient(a, np.float32([0, 0, 0])), np.eye(3))
    assert np.isnan(gradient(a, np.float32([1, 1, 0]))).any()


def test_gradient_of_the_square_root_as_eigenvalues_meet():
    values = 1 + GAPS[:, None] * np.float32([0, 1, 0, 2])
    a, weights = with_eigenvalues(values[:, None], len(GAPS), 4), normal(len(GAPS), 4, 4, seed=1)

    def loss(a):
        return (linalg.hermitian_function((a + a.mT) / 2, jnp.sqrt) * weights).sum()

    w, v = np.linalg.eigh(widest(a))
    expected = (
        v
        @ (v.mT @ (weights + weights.mT) @ v / 2 / (w[:, None] ** 0.5 + w[..., None] ** 0.5))
        @ v.mT
    )
    assert_close(jax.jit(jax.grad(loss))(a), expected, 3e-6)


@pytest.mark.parametrize(
    ("f", "centre"),
    [
        (lambda m, x: m.sqrt(x), 1e-12),
        (lambda m, x: m.log(x), 1),
        (lambda m, x: m.exp(x), 0),
        (lambda m, x: m.log(1 + x), 0),
        (lambda m, x: m.sqrt(x) - 1, 1),
        (lambda m, x: 1 / x, 1e6),
    ],
)
@pytest.mark.parametrize(("order", "tolerance"), [(1, 1e-5), (2, 3e-3)])
def test_divided_differences_at_every_gap(f, centre, order, tolerance):
    steps = np.geomspace(1e-9, 3, 40)[:, None] * [1, 0, 0.3][: order + 1]
    points = np.float32(centre + steps * (centre or 1))
    difference = partial(divided_difference, partial(f, jnp), np.float32(centre or 1))
    found = jax.jit(jax.vmap(difference))(*points.T)

    def exact(first, *rest):
        if not rest:
            return f(mpmath, first)
        return (exact(*rest) - exact(first, *rest[:-1])) / (rest[-1] - first)

    with mpmath.workdps(200):  # where points that are equal can be moved apart unnoticed
        apart = [
            [x + k * mpmath.mpf(10) ** -60 for k, x in enumerate(row)] for row in points.tolist()
        ]
        np.testing.assert_allclose(found, [float(exact(*row)) for row in apart], tolerance)


def test_a_step_between_eigenvalues_is_not_taken_for_flat():
    def projector(t):
        a = jnp.array([[-1e-3, t], [t, 1e-3]])
        return linalg.hermitian_function(a, lambda w: (w > 0) * 1.0)[0, 1]

    np.testing.assert_allclose(jax.jit(jax.grad(projector))(0.0), 500, 1e-6)


def power(a, exponent):
    return linalg.hermitian_function(a, lambda w: w**exponent)


def test_a_parameter_of_f_may_be_traced_batched_and_differentiated():
    a, exponents = np.diag(np.float32([4, 4, 9])), np.float32([0.5, -1])
    trace = jax.value_and_grad(lambda exponent: jnp.trace(power(a, exponent)))
    powers = np.diag(a) ** exponents[:, None]
    expected = powers.sum(1), powers @ np.log(np.diag(a))
    np.testing.assert_allclose(jax.jit(jax.vmap(trace))(exponents), expected, 1e-6)
    np.testing.assert_allclose(trace(exponents[0]), np.array(expected)[:, 0], 1e-6)


def test_shards_may_share_a_parameter_of_f():
    mesh = jax.make_mesh(
        (4,), ("d",), (jax.sharding.AxisType.Explicit,), devices=jax.devices("cpu")
    )
    manual = jax.shard_map(power, in_specs=(jax.P("d"), jax.P()), out_specs=jax.P("d"))
    a, exponent = with_eigenvalues(np.float32([1, 1, 3]), 4, 3), np.float32(0.5)
    expected = jax.jit(with_gradients(power))(a, exponent)
    with jax.set_mesh(mesh):
        for function in (power, manual):
            found = jax.jit(with_gradients(function))(jax.device_put(a, jax.P("d")), exponent)
            assert_same(found, expected, 1e-5)


def test_a_complex_function_of_a_real_matrix():
    a = with_eigenvalues(np.float32([1, 1, 3]), 1, 3)
    found = linalg.hermitian_function(a, lambda w: jnp.exp(1j * w))
    assert_close(found, np.asarray(linalg.matrix_exp(1j * a)), 1e-5)


def tied(gap, dtype, m=3, n=3):
    return with_singular_values([2, 1 + gap, 1], 1, m, n, dtype)[0]


@pytest.mark.parametrize(
    ("function", "operands"),
    [
        slow(linalg.polar, lambda gap: [tied(gap, "complex128", 4, 3)]),
        slow(partial(linalg.polar, proper=True), lambda gap: [np.diag([1.0 + gap, 1, 0])]),
        slow(power, lambda gap: [np.diag([1, 1 + gap, 2]) + 0j, np.float64(0.5)]),
        slow(linalg.matrix_exp, lambda gap: [np.diag([1, 1 + gap]) + np.eye(2, k=1)]),
    ],
)
def test_second_order_in_both_modes_where_values_meet(function, operands):
    with jax.enable_x64(True):
        for gap in (0, 1e-13):
            check_grads(function, operands(gap), order=2, transforms=())


@pytest.mark.slow
def test_third_derivative_of_a_hermitian_function_at_the_identity():
    direction = with_eigenvalues(np.float32([1, -2]), 1, 2)[0]

    def logarithm(t):
        return linalg.hermitian_function(np.eye(2, dtype="f") + t * direction, jnp.log)

    third = jax.jit(jax.jacfwd(jax.jacrev(jax.jacfwd(logarithm))))(np.float32(0))
    assert_close(third, 2 * np.linalg.matrix_power(direction, 3), 1e-5)
