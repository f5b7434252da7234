"""Small inputs that other frameworks get wrong, each widened to its kind."""

import math
from fractions import Fraction

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from support import assert_same

import jaxops

halves = pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
eager_and_jit = pytest.mark.parametrize("run", [lambda f: f, jax.jit], ids=["eager", "jit"])

WRITES = {
    "set_value": lambda x, i, v: jaxops.set_value(x, i, v),
    "index_put": lambda x, i, v: jaxops.index_put(x, (i,), v),
    "put_along_axis": lambda x, i, v: jaxops.put_along_axis(x, i, v, 0),
}
ADDS = {
    "index_add": lambda x, i, v: jaxops.index_add(x, i, 0, v),
    "index_put": lambda x, i, v: jaxops.index_put(x, (i,), v, accumulate=True),
    "put_along_axis": lambda x, i, v: jaxops.put_along_axis(x, i, v, 0, "add"),
}
COPIES = {
    "take_along_axis": lambda x, n: jaxops.take_along_axis(x, np.zeros(n, int), 0),
    "index_select": lambda x, n: jaxops.index_select(x, np.zeros(n, int)),
    "repeat": lambda x, n: jaxops.repeat_interleave(x, n),
    "counts": lambda x, n: jaxops.repeat_interleave(jnp.pad(x, (0, 1)), [n, 0]),
    "expand": lambda x, n: jaxops.expand(x, [n]),
    "set_value": lambda x, n: jaxops.set_value(jnp.zeros(n, x.dtype), ..., x),
    "put": lambda x, n: jaxops.put_along_axis(jnp.zeros(n, x.dtype), np.arange(n), x, 0),
}


@eager_and_jit
@pytest.mark.parametrize("write", WRITES.values(), ids=WRITES)
@pytest.mark.parametrize("index", [[0, 0], [1, -2, 1], [2, 0, 2, 0, 1] * 4000], ids=len)
def test_the_last_write_wins_and_alone_gets_gradient(write, index, run):
    values = np.arange(3.0, 3 + len(index), dtype="float32")
    last = {position % 3: turn for turn, position in enumerate(index)}
    result, pull_back = jax.vjp(lambda v: run(write)(jnp.zeros(3), np.array(index), v), values)
    assert result.tolist() == [values[last[at]] if at in last else 0 for at in range(3)]
    assert np.flatnonzero(pull_back(jnp.ones_like(result))[0]).tolist() == sorted(last.values())


@pytest.mark.parametrize(
    ("x", "values", "gradient"),
    [(2, [0, 5], [10, 0]), (2, [0, 0], [0, 0]), (0, [3, 5], [0, 0]), (2, [3, 0, 5], [0, 30, 0])],
)
def test_a_products_gradient_is_the_product_of_the_other_factors(x, values, gradient):
    def product(v):
        return jaxops.put_along_axis([float(x)], [0] * len(values), v, 0, "mul")[0]

    assert jax.grad(product)(jnp.array(values, float)).tolist() == gradient


@pytest.mark.parametrize("reduce", ["amax", "amin"])
@pytest.mark.parametrize(
    ("include_self", "own", "share"), [(True, 1 / 4, 1 / 4), (False, 0, 1 / 3)]
)
def test_scattered_ties_share_the_gradient_and_nan_spreads(reduce, include_self, own, share):
    def extreme(x, v):
        return jaxops.put_along_axis(x, [0, 0, 0], v, 0, reduce, include_self)[0]

    assert_same(
        jax.grad(extreme, (0, 1))(jnp.ones(1), jnp.ones(3)),
        np.split([own] + [share] * 3, [1]),
        1e-6,
    )
    assert np.isnan(extreme([1.0], [0.0, np.nan, 2.0]))


@halves
@pytest.mark.parametrize("add", ADDS.values(), ids=ADDS)
@pytest.mark.parametrize("count", [1000, 4096])
def test_half_precision_additions_do_not_stall(add, dtype, count):
    total = jax.jit(add)(jnp.zeros(2, dtype), np.ones(count, "int8"), jnp.ones(count, dtype))
    assert total.dtype == dtype
    assert total.tolist() == [0, count]


@halves
@pytest.mark.parametrize("copy", COPIES.values(), ids=COPIES)
@pytest.mark.parametrize("count", [9, 31])
def test_half_precision_gradients_round_once(copy, dtype, count):
    large = 2 / jnp.finfo(dtype).eps  # adding 1 to this changes nothing
    cotangent = jnp.ones(count, dtype).at[0].set(large)
    (total,) = jax.vjp(lambda x: copy(x, count), jnp.ones(1, dtype))[1](cotangent)
    assert total.dtype == dtype
    assert total.tolist() == [float(large) + count - 1]


def test_masks_work_under_jit():
    x = jnp.array([10.0, 20.0, 30.0])
    assert jax.jit(lambda x: jaxops.set_value(x, x > 15, 0))(x).tolist() == [10, 0, 0]
    assert jax.jit(lambda x: jaxops.set_value(x, x > 15, [1, 2]))(x).tolist() == [10, 1, 2]


def test_overwritten_nan_stays_out_of_results_and_gradients():
    x = jnp.array([np.nan, 1.0, np.inf])
    for index in (np.s_[::2], np.array([0, 2]), np.array([True, False, True])):
        result, pull_back = jax.vjp(lambda x, i=index: jaxops.set_value(x, i, 0), x)
        assert result.tolist() == pull_back(x)[0].tolist() == [0, 1, 0]


@eager_and_jit
def test_padding_is_not_a_copy_and_passes_no_gradient(run):
    def pad(x, counts):
        return jaxops.repeat_interleave(x, counts, output_size=4, mode="fill")

    result, pull_back = jax.vjp(lambda x: run(pad)(x, np.array([2, 0])), jnp.array([7.0, 8.0]))
    assert result.tolist() == [7, 7, 0, 0]
    assert pull_back(jnp.ones(4))[0].tolist() == [2, 0]


@pytest.mark.parametrize("index", [np.int8([127, -128]), np.uint8([255, 0])])
def test_narrow_indices_reach_into_long_axes(index):
    x = np.arange(300)
    assert_same(jax.jit(jaxops.index_select)(x, index), x[index])
    assert_same(jax.jit(jaxops.set_value)(x, index, -1)[index.astype(int)], np.array([-1, -1]))


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", "complex64"])
@pytest.mark.parametrize(("value", "count"), [(3, 3), (0.1, 7), (0, 2), (-6e4, 1000)])
def test_std_of_constant_input_has_gradient_zero(dtype, value, count):
    result, gradient = jax.value_and_grad(jaxops.std)(jnp.full(count, value, dtype))
    assert result == 0
    assert not gradient.any()


@pytest.mark.parametrize(
    ("dtype", "size"),
    [("float16", 300), ("float16", 6e4), ("bfloat16", 1e30)]
    + [("float32", size) for size in (1e20, 3e38, 1e-20, 1e-37)],
)
def test_std_neither_overflows_nor_underflows(dtype, size):
    x = jnp.array([size, -size], dtype)
    result, gradient = jax.value_and_grad(lambda x: jaxops.std(x, unbiased=False))(x)
    assert_same([result, gradient], [x[0], np.array([0.5, -0.5])], 1e-6)


def test_one_extreme_row_leaves_the_others_alone():
    x = np.array([[1, 2, 4], [1e30, 0, -1e30], [np.nan, 0, 1], [5, 5, 5]], "float32")
    np.testing.assert_allclose(jaxops.std(x, 1), x.astype(float).std(1, ddof=1), rtol=1e-6)


def test_var_is_accurate_far_from_zero():
    assert jaxops.var(np.float32([1e7, 1e7 + 1, 1e7 + 2])) == 1
    assert jaxops.var(np.int32([2**31 - 3, 2**31 - 2, 2**31 - 1])) == 1


def test_int64_extremes_are_exact():
    with jax.enable_x64():
        x = np.array([2**62 + 1, 2**62 + 2, 2**62])
        assert [jaxops.max(x).item(), jaxops.min(x).item()] == [2**62 + 2, 2**62]


@eager_and_jit
@pytest.mark.parametrize(
    ("start", "stop", "num"), [(0, 41, 42), (-4, -1, 4), (-7, 7, 15), (90, -9, 34), (-10, 3, 7)]
)
def test_linspace_is_exact_wherever_it_can_be(start, stop, num, run):
    exact = [start + Fraction(stop - start, num - 1) * i for i in range(num)]
    whole = run(lambda a, b: jaxops.linspace(a, b, num, int))(start, stop)
    assert whole.tolist() == [math.trunc(point) for point in exact]
    for dtype in ("float32", "float64"):
        with jax.enable_x64(dtype == "float64"):
            points = run(lambda a, b, dtype=dtype: jaxops.linspace(a, b, num, dtype))(start, stop)
        assert_same(points, np.array([float(point) for point in exact], dtype))


def test_arange_length_and_drift():
    assert len(jaxops.arange(1, 1.3, 0.1)) == 3
    assert len(jaxops.arange(5, 0)) == 0
    assert jaxops.arange(0.9, 4.9, 1.9, "int32").tolist() == [0, 1, 2, 3]
    assert jaxops.arange(0, 1e5, 0.1)[-1] == np.float32(999_999) * np.float32(0.1)


def test_diag_padding_is_cast_exactly():
    assert jaxops.diag(np.int32([1, 2]), padding_value=2**24 + 1)[0, 1] == 2**24 + 1
    assert jaxops.diag(np.ones((2, 3)), 5).shape == (0,)
    assert jaxops.diag(7).tolist() == [[7]]


def _ulps(function, reference, x):
    expected = reference(x.astype("float64"))
    return (abs(np.asarray(function(x)) - expected) / np.spacing(abs(np.float32(expected)))).max()


@pytest.mark.parametrize(
    "stride", [pytest.param(2039, id="sampled"), pytest.param(7, marks=pytest.mark.slow)]
)
@pytest.mark.parametrize(
    ("function", "reference"),
    [(jaxops.sin, np.sin), (jaxops.cos, np.cos), (jaxops.rsqrt, lambda x: 1 / np.sqrt(x))],
    ids=["sin", "cos", "rsqrt"],
)
def test_within_four_ulp_over_the_normal_floats(function, reference, stride):
    for exponent in range(1, 255, 2):
        x = np.arange(exponent << 23, exponent + 2 << 23, stride, "uint32").view("float32")
        assert _ulps(function, reference, x) <= 4


def test_sin_and_cos_next_to_their_zeros():
    # Multiples of π/2, and the float32 that comes closest to one.
    x = np.float32([*(np.arange(-2000, 2000) * np.pi / 2), 16367173 * 2.0**72])
    x = x[x != 0]
    assert max(_ulps(jaxops.sin, np.sin, x), _ulps(jaxops.cos, np.cos, x)) <= 4


def test_special_values():
    x = np.float32([0.0, -0.0, np.inf, -np.inf, np.nan])
    assert_same(jaxops.sin(x), np.array([0, 0, np.nan, np.nan, np.nan]))
    assert np.signbit(jaxops.sin(x))[:2].tolist() == [False, True]
    assert_same(jaxops.rsqrt(x), np.array([np.inf, -np.inf, 0, np.nan, np.nan]))
