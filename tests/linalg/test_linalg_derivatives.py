"""Derivatives against finite differences, and the transforms that change a kernel's batch."""

from functools import partial, reduce

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from linalg_cases import (
    FEW,
    LONGEST_SIDE,
    MANY,
    assert_close,
    normal,
    regular,
    slow,
    value_and_gradient,
    widest,
)
from support import quickly_compiled

from grads._rules.linalg.matrices import Transposed, matmul
from jaxops import implementation, linalg, normalize, registry
from jaxops.testing import check_grads

pytestmark = quickly_compiled


def svd_invariants(a):
    return registry.find("svd").invariants(linalg.svd(a))


def null_projector(a):
    extra = linalg.svd(a, full_matrices=True).U[..., -1:]
    return extra * extra.mT.conj()


def solve_for_own_rows(a):
    return linalg.solve(a, a[..., :2, :] ** 2, left=False)


def shifted(a):
    return a + 5 * jnp.broadcast_to(jnp.eye(a.shape[-1], dtype=a.dtype), a.shape)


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
    "cholesky": (lambda a: linalg.cholesky(shifted(a), upper=True), 2, 2),
    "cholesky_solve": (lambda a: linalg.cholesky_solve(a, shifted(a)), 2, 2),
    "triangular_solve": (lambda a: linalg.triangular_solve(shifted(a), a, True, True), 2, 2),
    "eigh": (lambda a: registry.find("eigh").invariants(linalg.eigh(shifted(a))), 2, 2),
    "eigvalsh": (linalg.eigvalsh, 2, 2),
    "qr wide": (linalg.qr, 2, 3),
    "qr complete": (partial(linalg.qr, mode="complete"), 4, 2),
    "matrix_exp": (linalg.matrix_exp, 2, 2),
    "polar": (linalg.polar, 2, 3),
    "norms": (lambda a: [linalg.norm(a), linalg.norm(a, 1, (0, 1)), normalize(a, 3, -1)], 2, 2),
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
def test_gradients_on_lanes_agree_with_the_reference(name):
    function, m, n = FUNCTIONS[name]
    a = regular(MANY, m + 2, n + 2)
    both = value_and_gradient(function)
    together = jax.jit(jax.vmap(both))(a)
    with implementation("reference"):
        apart = jax.jit(partial(jax.lax.map, both))(a)
    for found, expected in zip(*map(jax.tree.leaves, (together, apart)), strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-4 * abs(expected).max())


@pytest.mark.parametrize("op", [linalg.inv, linalg.slogdet, linalg.svdvals, solve_for_own_rows])
def test_a_batch_from_vmap_takes_the_vectorised_path(op):
    def calls_lapack(count):
        return "lapack" in jax.jit(jax.vmap(op)).lower(regular(count, 13)).as_text()

    assert calls_lapack(FEW)
    assert not calls_lapack(MANY)


@pytest.mark.parametrize("op", [solve_for_own_rows, linalg.inv, linalg.det, linalg.slogdet])
def test_a_value_and_its_gradient_share_one_factorisation(op):
    lowered = jax.jit(value_and_gradient(op)).lower(regular(1, LONGEST_SIDE + 1))
    assert lowered.as_text().count("getrf") == 1


def test_xla_merges_the_factorisations_of_a_small_solve_and_its_gradient():
    lowered = jax.jit(value_and_gradient(linalg.solve)).lower(regular(FEW, 13), normal(FEW, 13))
    assert lowered.compile().as_text().count('custom_call_target="lapack_sgetrf') == 1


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


@pytest.mark.parametrize("flags", [(0, 0), (1, 0), (0, 1, 1), (1, 0, 1)])
@pytest.mark.parametrize("n", [5, slow(LONGEST_SIDE)])
def test_products_with_transposed_factors(flags, n):
    sizes = [3, n, 7, 2]
    factors = [
        normal(MANY + 1, *sizes[k : k + 2][:: -1 if t else 1], seed=k) for k, t in enumerate(flags)
    ]

    def ours(*xs):
        return matmul(*(Transposed(x) if t else x for x, t in zip(xs, flags, strict=True)))

    def plain(*xs):
        return reduce(jnp.matmul, (x.mT if t else x for x, t in zip(xs, flags, strict=True)))

    with jax.default_matmul_precision("highest"):
        found, expected = (jax.jit(value_and_gradient(f))(*factors) for f in (ours, plain))
    for pair in zip(*map(jax.tree.leaves, (found, expected)), strict=True):
        assert_close(*pair, 1e-5)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_half_precision_is_rounded_once(dtype):
    a = jnp.asarray(regular(2, 3), dtype)
    gradient = jax.jit(jax.grad(lambda a: linalg.inv(a).sum()))
    for function in (linalg.inv, gradient):
        np.testing.assert_array_equal(
            function(a), function(a.astype("float32")).astype(dtype), strict=True
        )
