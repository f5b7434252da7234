"""norm and normalize at the ends of the range, at 0, and at ties."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from support import assert_same, quickly_compiled

import jaxops
from jaxops import linalg

pytestmark = quickly_compiled

SCALES = np.float32([1, 1e20, 1e-20, 4e37, 1e-37])[:, None]


@pytest.mark.parametrize("p", [2, 1, 3, 200, 0.5, -1, np.inf, -np.inf])
def test_the_norm_and_its_gradient_at_any_scale(p):
    row = np.array([3, -4]) / 4
    size = np.linalg.norm(row, p)
    slope = abs(row) == size if np.isinf(p) else (abs(row) / size) ** (p - 1)
    norm = partial(linalg.norm, p=p)
    found, gradient = jax.jit(jax.vmap(jax.value_and_grad(norm)))(np.float32(row) * SCALES)
    np.testing.assert_allclose(found, size * SCALES[:, 0], 1e-6)
    np.testing.assert_allclose(
        gradient, [np.sign(row) * slope] * len(SCALES), 1e-4 if p == 200 else 1e-6
    )


@pytest.mark.parametrize("p", [2, 1, 0, 3, 0.5, -1, np.inf, -np.inf, "nuc"])
def test_the_gradient_at_zero_is_zero(p):
    for dtype in ("float32", "complex64")[: 1 + (p != "nuc")]:
        gradient = jax.grad(lambda x: linalg.norm(x, p) ** 2 + linalg.norm(x, p))
        np.testing.assert_array_equal(jax.jit(gradient)(np.zeros((2, 2), dtype)), 0)


def test_ties_share_the_gradient_of_the_largest():
    assert jax.grad(linalg.norm)(jnp.array([2.0, -2, 1]), np.inf).tolist() == [0.5, -0.5, 0]


@pytest.mark.parametrize("p", [2, 1, 3, np.inf])
def test_infinities_and_nan_stay_in_their_row(p):
    x = np.zeros((3, 5000), "float32")
    x[:, 7] = np.inf, np.nan, -2
    np.testing.assert_array_equal(linalg.norm(x, p, 1), [np.inf, np.nan, 2])


def test_half_precision_is_summed_in_float32():
    assert linalg.norm(np.full(90000, 100, "float16")).tolist() == 30000
    assert linalg.norm(np.float16([6e4, 6e4]), 1, dtype="float32").tolist() == 120000


def test_normalize_where_the_norm_is_out_of_range():
    x = np.float32([[3e38, 3e38], [3e-30, 3e-30], [0, 0]])
    np.testing.assert_allclose(
        jaxops.normalize(x, epsilon=0), [[0.5**0.5] * 2] * 2 + [[0, 0]], 1e-6
    )
    np.testing.assert_allclose(jaxops.normalize(x)[1:], x[1:] * 1e12, 1e-6)
    slopes = jax.grad(lambda x: jaxops.normalize(x)[:, 0].sum())(np.float32([[3e20, 4e20], [0, 0]]))
    np.testing.assert_allclose(slopes, [[0.128e-20, -0.096e-20], [1e12, 0]], 1e-5)


def test_numbers_and_empty_arrays():
    assert linalg.norm(-3).tolist() == linalg.norm(-3, axis=0).tolist() == 3
    assert linalg.norm(np.zeros((2, 0)), axis=1).tolist() == [0, 0]
    assert jaxops.normalize(np.zeros((2, 0))).shape == (2, 0)


@pytest.mark.parametrize("implemented", ["auto", "reference"])
@pytest.mark.parametrize(
    "op",
    [linalg.norm, jaxops.normalize, jaxops.std, partial(linalg.cond, p="fro"), linalg.polar],
)
def test_a_constant_keeps_its_range(op, implemented):
    """XLA regroups products that have constant factors."""
    with jaxops.implementation(implemented):
        for scale in (1e25, 1e-25, 0):
            x = np.float32([[3, 1], [0, 4]]) * np.float32(scale)
            assert_same(jax.jit(partial(op, x))(), op(x), 1e-6)
