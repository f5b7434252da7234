"""Shapes, promotion, options and errors."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import mutually_broadcastable_shapes
from linalg_cases import (
    MANY,
    assert_close,
    normal,
    regular,
    slow,
    value_and_gradient,
    widest,
    with_singular_values,
)
from support import quickly_compiled

import jaxops
from jaxops import linalg

pytestmark = quickly_compiled


@settings(max_examples=8, derandomize=True, deadline=None, database=None)
@given(
    mutually_broadcastable_shapes(num_shapes=2, max_dims=3, max_side=4),
    st.integers(1, 6),
    st.booleans(),
)
def test_solve_broadcasts(shapes, n, left):
    x_batch, y_batch = shapes.input_shapes
    x = regular(int(np.prod(x_batch)), n).reshape(*x_batch, n, n)
    y = normal(*y_batch, n, 7)
    found = linalg.solve(x, y) if left else linalg.solve(x.mT, y.mT, left=False).mT
    assert_close(found, np.linalg.solve(widest(x), y), 1e-5)


@pytest.mark.parametrize("y_shape", [(3,), (3, 3)])
@pytest.mark.parametrize("left", [True, False])
def test_solve_reads_y_as_vectors(y_shape, left):
    x, y = regular(3, 3), normal(*y_shape)
    expected = np.linalg.solve(x if left else x.mT, y[..., None])[..., 0]
    assert_close(linalg.solve(x, y, left), expected, 1e-5)


def test_integers_and_mixed_dtypes_are_promoted():
    assert jaxops.inverse(np.int8([[2, 0], [0, 4]])).tolist() == [[0.5, 0], [0, 0.25]]
    assert linalg.det(np.eye(2, dtype=bool)).dtype == "float32"
    assert linalg.solve(np.eye(2, dtype="float16"), np.complex64([1j, 2])).tolist() == [1j, 2]


@pytest.mark.parametrize("shape", [(0, 0), (2, 0, 0), (0, 3, 3)])
def test_empty_square_input(shape):
    x, batch = np.zeros(shape, "float32"), shape[:-2]

    def everything(x):
        return (
            linalg.det(x),
            linalg.slogdet(x),
            linalg.cond(x, 1),
            linalg.inv(x),
            linalg.solve(x, x),
        )

    (det, slogdet, cond, *matrices), (gradient,) = jax.jit(value_and_gradient(everything))(x)
    assert [y.shape for y in (*matrices, gradient)] == [shape] * 3
    np.testing.assert_array_equal([det, *slogdet, cond], [np.full(batch, v) for v in (1, 1, 0, 0)])


@pytest.mark.parametrize("shape", [(0, 3), (2, 3, 0), (0, 3, 2), (0, 2, 3)])
@pytest.mark.parametrize("full", [False, True])
def test_empty_rectangular_input(shape, full):
    x = np.zeros(shape, "float32")
    found = jax.jit(lambda x: (*linalg.svd(x, full), linalg.svdvals(x), linalg.pinv(x)))(x)
    for ours, numpys in zip(
        found, (*np.linalg.svd(x, full), np.linalg.svdvals(x), x.mT), strict=True
    ):
        np.testing.assert_array_equal(ours, numpys, strict=True)


@pytest.mark.parametrize("shape", [(0, 0), (2, 0, 0), (0, 3, 3), (0, 3), (2, 3, 0), (0, 3, 2)])
def test_empty_input_to_the_factorisations(shape):
    x = np.zeros(shape, "float32")
    for mode in ("reduced", "complete"):
        for pair in zip(linalg.qr(x, mode), np.linalg.qr(x, mode), strict=True):
            np.testing.assert_array_equal(*pair, strict=True)
    assert [y.shape for y in linalg.polar(x)] == [shape, (x.mT @ x).shape]
    if shape[-2] == shape[-1]:
        square = linalg.cholesky(x), linalg.matrix_exp(x), linalg.hermitian_function(x, jnp.exp)
        square += linalg.cholesky_solve(x, x), linalg.triangular_solve(x, x), linalg.eigh(x)[1]
        assert {y.shape for y in square} == {shape}
        assert linalg.eigh(x)[0].shape == linalg.eigvalsh(x).shape == shape[:-1]


@pytest.mark.parametrize(
    "op", [linalg.inv, linalg.det, linalg.pinv, linalg.eigh, linalg.matrix_exp]
)
def test_vmap_over_nothing(op):
    _, (gradient,) = jax.jit(value_and_gradient(jax.vmap(op)))(np.zeros((0, 5, 5), "float32"))
    assert gradient.shape == (0, 5, 5)


def test_pinv_cutoff_for_each_matrix():
    x = np.stack([np.diag(np.float32([1, 0.25, 0.125]))] * 3)
    found = jax.jit(linalg.pinv)(x, np.float32([0, 0.125, 0.5]))
    assert_close(found, np.stack([np.diag(d) for d in ([1, 4, 8], [1, 4, 0], [1, 0, 0])]), 1e-6)


@pytest.mark.parametrize("shape", [(MANY, 3, 3), (1, 12, 5), slow((3, 30, 30))])
def test_pinv_drops_a_value_just_under_the_cutoff_and_keeps_one_just_over(shape):
    for least, rank in ((0.009, shape[-1] - 1), (0.011, shape[-1]), (0.5, shape[-1])):
        x = with_singular_values([*[1] * (shape[-1] - 1), least], *shape)
        found = np.asarray(linalg.pinv(x, 0.01))
        np.testing.assert_allclose(np.linalg.trace(found @ x), rank, atol=1e-3)
        assert_close(found, np.linalg.pinv(widest(x), 0.01), 1e-4)


@pytest.mark.parametrize("count", [1, slow(MANY)])
def test_hermitian_pinv_reads_only_the_lower_triangle(count):
    factor = normal(count, 4, 2, dtype="complex64")
    x = (factor * np.float32([1, -1])) @ factor.mT.conj()
    spoiled = np.where(np.tri(4, dtype=bool), x + 1j * np.eye(4, dtype="f"), np.nan)
    assert_close(linalg.pinv(spoiled, 1e-5, True), np.linalg.pinv(widest(x), 1e-5), 1e-4)


@pytest.mark.parametrize(
    ("op", "message"),
    [
        (linalg.cond, "cond: p must be static"),
        (linalg.svd, "svd: full_matrices must be static"),
        (lambda x, flag: linalg.solve(x, x, flag), "solve: left must be static"),
        (lambda x, flag: linalg.pinv(x, None, flag), "pinv: hermitian must be static"),
    ],
)
def test_traced_options_are_refused(op, message):
    with pytest.raises(TypeError, match=message):
        jax.jit(op)(jnp.eye(2), 1)


@pytest.mark.parametrize("rcond", [np.ones(3), np.nan, 1j, "small"])
def test_bad_cutoffs_are_refused(rcond):
    with pytest.raises((TypeError, ValueError), match="pinv: rcond"):
        linalg.pinv(np.ones((2, 3, 3)), rcond)
