"""The scans, prod and logsumexp at their edges, in every implementation."""

import math
from fractions import Fraction

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from support import on_cpu, quickly_compiled

import jaxops

pytestmark = [on_cpu, quickly_compiled]
INF = np.inf


@pytest.fixture(params=["reference", "compiled"])
def _each_implementation(request):
    with jaxops.implementation(request.param):
        yield


each_implementation = pytest.mark.usefixtures("_each_implementation")


def pulled(function, x, cotangent):
    return np.asarray(jax.vjp(function, x)[1](jnp.asarray(cotangent, x.dtype))[0])


def assert_within_roundings(found, exact, roundings):
    limits = jnp.finfo(found.dtype)
    error = abs(np.asarray(found, float) - exact)
    assert (error <= roundings * float(limits.eps) * abs(exact) + float(limits.tiny)).all()


@each_implementation
@pytest.mark.parametrize("dtype", ["bfloat16", "float16", "float32"])
def test_cumsum_and_its_gradient_are_within_one_rounding(dtype):
    x = np.random.default_rng(0).normal(size=20_000).astype(jnp.dtype(dtype))
    exact = x.astype(float)
    assert_within_roundings(jaxops.cumsum(x), exact.cumsum(), 1)
    assert_within_roundings(pulled(jaxops.cumsum, x, x), exact[::-1].cumsum()[::-1], 1)


@each_implementation
def test_float64_cumsum_does_not_drift():
    with jax.enable_x64():
        found = jaxops.cumsum(np.full(20_000, 0.1))
    assert_within_roundings(found, np.arange(1, 20_001) * 0.1, 1)


@each_implementation
def test_cumsum_takes_infinities():
    x = np.float32([[1, INF, 1, 2], [-INF, 1, INF, 1], [1, np.nan, 1, 1]])
    with np.errstate(invalid="ignore"):
        np.testing.assert_array_equal(jaxops.cumsum(x, 1), x.cumsum(1))


# Partial tiles, several strips, and sequences that are cut into chunks, along each kind of axis.
LAYOUTS = [((17, 33), 1), ((3, 18, 1030), 1), ((3, 2049), 1), ((2, 2500, 19), 1), ((70_001,), 0)]


@pytest.mark.parametrize(("shape", "axis"), LAYOUTS)
def test_each_layout_agrees_with_numpy(shape, axis):
    rng = np.random.default_rng(1)
    x, cotangent = (rng.normal(size=shape).astype("float32") for _ in range(2))
    exact, weights = x.astype(float), cotangent.astype(float)

    def from_the_end(terms):
        return np.flip(np.flip(terms, axis).cumsum(axis), axis)

    def check(op, operand, value, gradient):
        found, pull_back = jax.vjp(lambda x: op(x, axis), operand)
        np.testing.assert_allclose(found, value, rtol=2e-6, atol=1e-7)
        (found,) = pull_back(cotangent)
        np.testing.assert_allclose(found, gradient, rtol=1e-5, atol=1e-6 * abs(gradient).max())

    check(jaxops.cumsum, x, exact.cumsum(axis), from_the_end(weights))
    sums = np.exp(exact).cumsum(axis)
    check(jaxops.logcumsumexp, x, np.log(sums), np.exp(exact) * from_the_end(weights / sums))
    factors = np.exp(x / 100)
    products = factors.astype(float).cumprod(axis)
    check(jaxops.cumprod, factors, products, from_the_end(weights * products) / factors)
    np.testing.assert_allclose(jaxops.prod(factors, axis), products.take(-1, axis), rtol=2e-6)

    tied = x.round(1)
    values, indices = jaxops.cummax(tied, axis)
    np.testing.assert_array_equal(values, np.maximum.accumulate(tied, axis))
    places = np.indices(shape)
    places[axis] = np.maximum.accumulate(np.where(tied == values, places[axis], 0), axis)
    np.testing.assert_array_equal(indices, places[axis])
    gradient = np.zeros(shape)
    np.add.at(gradient, tuple(places), weights)
    check(lambda x, axis: jaxops.cummax(x, axis)[0], tied, np.asarray(values), gradient)


@each_implementation
@given(arrays("float32", (3, 7), elements=st.sampled_from([-INF, -1, -0.0, 0, 2, INF, np.nan])))
def test_running_extremes_take_the_last_of_equals_and_keep_nan(x):
    for op, better in ((jaxops.cummax, np.greater_equal), (jaxops.cummin, np.less_equal)):
        values, indices = op(x, 1)
        for row, found in zip(x, np.asarray(indices), strict=True):
            best = 0
            for at, entry in enumerate(row):
                best = at if np.isnan(entry) or better(entry, row[best]) else best
                assert found[at] == best
        np.testing.assert_array_equal(values, np.take_along_axis(x, np.asarray(indices), 1))


def _rounded(exact):
    """A fraction as float32, where subnormals are flushed."""
    with np.errstate(over="ignore"):
        number = np.float32(float(exact))
    return number if abs(number) >= np.finfo("float32").tiny else np.float32(0)


@each_implementation
@given(arrays("float32", 6, elements=st.sampled_from([0, 2.0**-100, 0.75, 3, 2.0**100])))
def test_products_and_their_gradients_are_right_wherever_they_fit(x):
    exact = [Fraction(float(factor)) for factor in x]

    def others(at, end):
        return math.prod(exact[:at] + exact[at + 1 : end])

    running = [_rounded(math.prod(exact[:end])) for end in range(1, 7)]
    np.testing.assert_allclose(jaxops.cumprod(x), running, rtol=1e-6)
    np.testing.assert_allclose(jaxops.prod(x), running[-1], rtol=1e-6)
    gradient = [_rounded(others(at, 6)) for at in range(6)]
    np.testing.assert_allclose(jax.grad(jaxops.prod)(x), gradient, rtol=1e-6)
    gradient = [_rounded(sum(others(at, end) for end in range(at + 1, 7))) for at in range(6)]
    np.testing.assert_allclose(pulled(jaxops.cumprod, x, np.ones(6)), gradient, rtol=1e-6)
    slopes = [_rounded(sum(others(at, end) for at in range(end))) for end in range(1, 7)]
    np.testing.assert_allclose(jax.jvp(jaxops.cumprod, [x], [x * 0 + 1])[1], slopes, rtol=1e-6)


@pytest.mark.parametrize("product", [jaxops.prod, lambda x: jaxops.cumprod(x)[-1]])
def test_second_derivatives_of_products_at_two_zeros(product):
    hessian = jax.jit(jax.hessian(product))(jnp.array([0.0, 5.0, 0.0]))
    assert hessian.tolist() == [[0, 0, 5], [0, 0, 0], [5, 0, 0]]


def nested(x):
    return jaxops.logsumexp(jnp.stack([jaxops.logsumexp(x[:2]), x[2]]))


@each_implementation
@pytest.mark.parametrize("total", [nested, lambda x: jaxops.logcumsumexp(x)[-1]])
def test_masked_entries_get_no_derivative(total):
    def derivatives(x):
        return total(x), jax.grad(total)(x), jax.jacfwd(total)(x), jax.hessian(total)(x)

    derivatives = jax.jit(derivatives)
    for x, value, gradient in [
        ([-INF, -INF, 1.5], 1.5, [0, 0, 1]),
        ([-INF, 1.5, -INF], 1.5, [0, 1, 0]),
        ([-INF, -INF, -INF], -INF, [0, 0, 0]),
        ([-3e38, 3e38, -INF], 3e38, [0, 1, 0]),
    ]:
        found = derivatives(np.float32(x))
        assert found[0] == np.float32(value)
        assert found[1].tolist() == found[2].tolist() == gradient
        assert not found[3].any()


@each_implementation
def test_log_sums_keep_small_terms_infinities_and_nan():
    x = np.float32([[0, -30, -INF], [1, INF, INF], [1, np.nan, 1]])
    running = [[0, np.exp(-30), np.exp(-30)], [1, INF, INF], [1, np.nan, np.nan]]
    np.testing.assert_allclose(jaxops.logcumsumexp(x, 1), running, rtol=1e-6)
    np.testing.assert_allclose(jaxops.logsumexp(x, 1), np.array(running)[:, -1], rtol=1e-6)
    assert jax.grad(jaxops.logsumexp)(x[1]).tolist() == [0, 0.5, 0.5]


def test_half_precision_does_not_overflow_on_the_way():
    x = np.float16([60000, 60000, -60000])
    assert jaxops.cumsum(x).tolist() == [60000, INF, 60000]
    assert jaxops.prod(np.float16([1024, 1024, 1 / 1024])) == 1024
    assert jaxops.logsumexp(np.zeros(100_000, "float16")) == np.float16(np.log(100_000))


def test_empty_axes_and_scalars():
    empty = np.zeros((2, 0), "float32")
    assert jaxops.prod(empty, 1).tolist() == [1, 1]
    assert jaxops.logsumexp(empty, 1).tolist() == [-INF, -INF]
    assert jaxops.cumsum(empty, 1).shape == jaxops.cummax(empty, 1)[1].shape == (2, 0)
    assert jaxops.cumsum(3.0).tolist() == [3]
    assert jaxops.cumprod(3.0, 0).tolist() == jaxops.prod(3.0).tolist() == 3


def test_narrow_integers_are_summed_without_wrapping():
    assert jaxops.cumsum(np.full(300, 100, "int8"))[-1] == 30_000
    assert jaxops.cumsum(np.ones(300, bool))[-1] == 300
