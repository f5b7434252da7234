"""Derivatives against finite differences, and the transforms that change a kernel's batch."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from linalg_cases import FEW, MANY, assert_close, normal, regular, slow, value_and_gradient, widest
from support import quickly_compiled

from grads._kernels.select.linalg import LARGEST_SUMMED, LARGEST_UNROLLED
from grads._rules.linalg.matrices import matmul
from jaxops import linalg, registry
from jaxops.testing import check_grads

pytestmark = quickly_compiled


def svd_invariants(a):
    return registry.find("svd").invariants(linalg.svd(a))


def null_projector(a):
    extra = linalg.svd(a, full_matrices=True).U[..., -1:]
    return extra * extra.mT.conj()


def solve_for_own_rows(a):
    return linalg.solve(a, a[..., :2, :] ** 2, left=False)


FUNCTIONS = {
    "solve": (solve_for_own_rows, 3, 3),
    "inv": (linalg.inv, 3, 3),
    "det": (linalg.det, 3, 3),
    "slogdet": (linalg.slogdet, 3, 3),
    "cond": (linalg.cond, 3, 2),
    "cond fro": (partial(linalg.cond, p="fro"), 2, 2),
    "pinv": (linalg.pinv, 2, 3),
    "pinv hermitian": (partial(linalg.pinv, hermitian=True), 2, 2),
    "svd": (svd_invariants, 2, 3),
    "svd full": (null_projector, 3, 2),
    "svdvals": (linalg.svdvals, 3, 2),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", FUNCTIONS)
def test_second_order_in_both_modes(name):
    function, m, n = FUNCTIONS[name]
    with jax.enable_x64(True):
        check_grads(function, [regular(1, m, n, "complex128")[0]], order=2, transforms=())


@pytest.mark.slow
def test_third_derivative_of_det():
    with jax.enable_x64(True):
        check_grads(jax.hessian(linalg.det), [regular(1, 3, 3, "float64")[0]], transforms=())


@pytest.mark.slow
def test_pinv_derivative_along_matrices_of_low_rank():
    with jax.enable_x64(True):
        factors = regular(1, 4, 2, "complex128"), regular(1, 2, 3, "complex128")
        check_grads(lambda left, right: linalg.pinv(left @ right, 1e-9), factors, transforms=())


@pytest.mark.parametrize(
    "name", [name if name in ("solve", "pinv", "svd") else slow(name) for name in FUNCTIONS]
)
def test_vectorised_gradients_agree_with_those_of_single_matrices(name):
    function, m, n = FUNCTIONS[name]
    a = regular(MANY, m + 2, n + 2)
    both = value_and_gradient(function)
    together, apart = jax.jit(lambda a: (jax.vmap(both)(a), jax.lax.map(both, a)))(a)
    for found, expected in zip(*map(jax.tree.leaves, (together, apart)), strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-4 * abs(expected).max())


@pytest.mark.parametrize("op", [linalg.inv, linalg.slogdet, linalg.svdvals, solve_for_own_rows])
def test_a_batch_from_vmap_takes_the_vectorised_path(op):
    def calls_lapack(count):
        return "lapack" in jax.jit(jax.vmap(op)).lower(regular(count, 5)).as_text()

    assert calls_lapack(FEW)
    assert not calls_lapack(MANY)


@pytest.mark.parametrize("op", [solve_for_own_rows, linalg.inv, linalg.det, linalg.slogdet])
def test_a_value_and_its_gradient_share_one_factorisation(op):
    lowered = jax.jit(value_and_gradient(op)).lower(regular(1, LARGEST_UNROLLED + 1))
    assert lowered.as_text().count("getrf") == 1


@pytest.mark.slow
def test_xla_merges_the_unrolled_eliminations_of_a_solve_and_its_gradient():
    def flops(function):
        lowered = jax.jit(function).lower(regular(MANY, 8), normal(MANY, 8))
        return lowered.compile().cost_analysis()["flops"]

    assert flops(value_and_gradient(linalg.solve)) < 1.7 * flops(linalg.solve)


@pytest.mark.parametrize("n", [5, slow(3), slow(14)])
@pytest.mark.parametrize("axes", [(None, 0), (0, None)])
def test_solve_under_vmap_of_one_argument(n, axes):
    a, b = regular(MANY, n), normal(MANY, n, 2)
    args = [x if axis == 0 else x[0] for x, axis in zip((a, b), axes, strict=True)]
    x, (da, db) = jax.jit(value_and_gradient(jax.vmap(linalg.solve, axes)))(*args)
    assert_close(x, np.linalg.solve(*map(widest, args)), 1e-5)
    adjoint = np.linalg.solve(widest(args[0]).mT, normal(*x.shape, seed=1))
    for found, each, axis in zip((da, db), (-adjoint @ widest(x).mT, adjoint), axes, strict=True):
        assert_close(found, each if axis == 0 else each.sum(0), 1e-5)


@pytest.mark.parametrize("n", [LARGEST_SUMMED, LARGEST_SUMMED + 1])
def test_products_on_both_sides_of_their_crossover(n):
    a, b = normal(MANY, 3, n), normal(MANY, n, 2, seed=2)
    product, (da, db) = jax.jit(value_and_gradient(matmul))(a, b)
    weights = normal(MANY, 3, 2, seed=1)
    for found, expected in ((product, a @ b), (da, weights @ b.mT), (db, a.mT @ weights)):
        assert_close(found, expected, 1e-5)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_half_precision_is_rounded_once(dtype):
    a = jnp.asarray(regular(2, 3), dtype)
    gradient = jax.jit(jax.grad(lambda a: linalg.inv(a).sum()))
    for function in (linalg.inv, gradient):
        np.testing.assert_array_equal(
            function(a), function(a.astype("float32")).astype(dtype), strict=True
        )
