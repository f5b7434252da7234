"""A bad matrix changes nothing in its batch, and gets no gradient if its result is not used."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from linalg_cases import MANY, normal, slow, with_eigenvalues
from support import quickly_compiled

from jaxops import implementation, linalg

pytestmark = quickly_compiled

OPS = {
    **{name: getattr(linalg, name) for name in linalg.__all__},
    "cholesky_solve": lambda a: linalg.cholesky_solve(a, a),
    "hermitian_function": partial(linalg.hermitian_function, f=jnp.log),
    "norm": partial(linalg.norm, p="fro", axis=(-2, -1)),
    "nuclear norm": partial(linalg.norm, p="nuc", axis=(-2, -1)),
    "row norm": partial(linalg.norm, p=np.inf, axis=(-2, -1)),
    "slogdet": lambda a: linalg.slogdet(a)[1],
    "solve": lambda a: linalg.solve(a, jnp.ones(a.shape[:-1], a.dtype)),
    "triangular_solve": lambda a: linalg.triangular_solve(a, a),
}


def definite(count, n):
    return with_eigenvalues(np.linspace(1, 2, n), count, n)


@pytest.mark.parametrize(
    ("implemented", "count", "n"), [("auto", MANY, 3), slow("reference", 4, 5)]
)
@pytest.mark.parametrize("name", OPS)
def test_a_bad_matrix_leaves_its_batch_untouched_and_needs_no_gradient(name, implemented, count, n):
    @jax.jit
    def run(a, is_used):
        results, pull_back = jax.vjp(lambda a: jax.tree.leaves(OPS[name](a)), a)
        weights = [normal(*x.shape) * jnp.expand_dims(is_used, range(1, x.ndim)) for x in results]
        return *results, *pull_back(weights)

    good, everyone = definite(count, n), np.ones(count, bool)
    with implementation(implemented):
        for bad in (0, 1, -np.eye(n), np.inf, np.nan):
            mixed = good.copy()
            mixed[1] = bad
            for found, expected in zip(run(mixed, everyone), run(good, everyone), strict=True):
                assert np.isfinite(expected).all()
                np.testing.assert_array_equal(np.delete(found, 1, 0), np.delete(expected, 1, 0))
                assert bad is not np.nan or not np.isfinite(found[1]).all()
            np.testing.assert_array_equal(run(mixed, np.arange(count) != 1)[-1][1], 0)


@pytest.mark.parametrize("derivative", [jax.grad, slow(jax.hessian)])
def test_padding_changes_no_derivative_of_shared_parameters(derivative):
    def loss(scale, covariances):
        scaled, is_real = covariances * scale**2, jnp.arange(len(covariances)) < 2
        distances = linalg.solve(scaled, scale * jnp.ones(3, "f")).sum(-1)
        roots = linalg.hermitian_function(scaled, lambda w: w ** (-scale)).sum((1, 2))
        scores = linalg.cholesky(scaled).sum((1, 2)) + linalg.slogdet(scaled)[1] + distances + roots
        return (jnp.where(is_real, scores, 0) ** 2).sum()

    real, run = definite(2, 3), jax.jit(derivative(loss))
    padded = np.concatenate([real, 0 * real[:1]])
    np.testing.assert_allclose(run(np.float32(0.7), padded), run(np.float32(0.7), real), 1e-5)


@pytest.mark.parametrize("solve", [linalg.solve, linalg.triangular_solve])
@pytest.mark.parametrize("axes", [(None, 0), (0, None)])
@pytest.mark.parametrize("is_mapped", [False, True])
def test_padding_does_not_reach_the_gradient_of_a_shared_operand(solve, axes, is_mapped):
    function = jax.vmap(solve, axes) if is_mapped else solve
    gradient = jax.jit(jax.grad(lambda *ab: function(*ab)[:3].sum(), axes.index(None)))
    operands = [
        x if axis == 0 else x[0]
        for x, axis in zip((definite(4, 3), normal(4, 3, 2)), axes, strict=True)
    ]
    expected = np.array(gradient(*operands))
    operands[axes.index(0)][3] = np.nan
    np.testing.assert_array_equal(gradient(*operands), expected)
    assert np.isfinite(expected).all()


@pytest.mark.parametrize("outer", [jax.jacfwd, jax.jacrev])
def test_a_cotangent_that_is_zero_by_chance_keeps_its_own_derivative(outer):
    hessian = outer(jax.grad(lambda t: linalg.slogdet(t * jnp.eye(2))[1] ** 2))
    np.testing.assert_allclose(jax.jit(hessian)(1.0), 8, 1e-6)
