"""The segment ops and bincount: long sums, special values, bad ids, and ids in any order."""

import math
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from jax.sharding import AxisType, NamedSharding
from support import assert_same, raises_at_run_time, with_gradients

import jaxops
from jaxops import registry
from jaxops.registry.draw import Draw
from jaxops.testing import check_grads

INF, NAN = np.inf, np.nan
NAMES = [f"segment_{kind}" for kind in ("sum", "mean", "max", "min", "softmax")]
each_op = pytest.mark.parametrize("op", [getattr(jaxops, name) for name in NAMES], ids=NAMES)
slow = partial(pytest.param, marks=pytest.mark.slow)
mostly_slow = pytest.mark.parametrize(
    "op", [jaxops.segment_sum, *(slow(getattr(jaxops, name)) for name in NAMES[1:])], ids=NAMES
)


@pytest.fixture(params=["auto", slow("reference")])
def implementation(request):
    with jaxops.implementation(request.param):
        yield


def columns(values, width=2):
    """Rows of float32, as single numbers take other kernels than rows do."""
    column = np.float32(values)
    return np.repeat(column[:, None], width, 1) if width else column


@pytest.mark.parametrize("name", ["auto", "reference"])
@pytest.mark.parametrize("dtype", ["float32", slow("float64"), slow("bfloat16"), slow("complex64")])
def test_a_million_weights_do_not_drift(name, dtype):
    count = 10**6 + 1
    weights = np.full(count, 0.1, jnp.dtype(dtype))
    with jax.enable_x64(dtype == "float64"), jaxops.implementation(name):
        found = jaxops.bincount(np.ones(count, "int32"), weights)
    assert found.dtype == dtype
    assert_same(found, np.array([0, count * weights[0].item()]), jnp.finfo(dtype).eps)


@pytest.mark.usefixtures("implementation")
def test_many_small_terms_count_beside_a_large_one_and_beside_other_segments():
    terms = columns([1.0] + [1e-8] * 10**5 + [1e30, 3e38, -3e38, 1e-30])
    found = jaxops.segment_sum(terms, [0] * (10**5 + 1) + [1, 2, 2, 3])
    np.testing.assert_allclose(found, columns([1.001, 1e30, 0, 1e-30]), rtol=2e-7)


@pytest.mark.usefixtures("implementation")
@pytest.mark.parametrize("dtype", ["float32", slow("float64")])
def test_sums_keep_infinities_and_nan_to_their_segment(dtype):
    most = np.finfo(dtype).max
    terms = np.array([INF, 1, INF, -INF, NAN, 1, most, most, 2], dtype)
    with jax.enable_x64(True):
        found = jaxops.segment_sum(terms, [0, 0, 1, 1, 2, 2, 3, 3, 4])
    assert_same(found, np.array([INF, NAN, NAN, INF, 2]))


@pytest.mark.slow
@pytest.mark.usefixtures("implementation")
def test_long_means_and_softmaxes_do_not_drift():
    count = 10**5
    x, ids = columns([0.1] * count), np.zeros(count, "int32")
    assert_same(jaxops.segment_mean(x, ids), x[:1], 2e-7)
    assert jaxops.segment_mean(np.ones(count, "float16"), ids).tolist() == [1]
    x[0] = 0.5
    powers = np.exp(x.astype(float))
    result, pull_back = jax.vjp(lambda x: jaxops.segment_softmax(x, ids), x)
    assert_same(result, powers / powers.sum(0), 4e-7)
    assert abs(pull_back(np.ones_like(x))[0]).max() < 4e-7 / count


@pytest.mark.parametrize("name", NAMES[:4])
def test_an_empty_segment_gives_zero(name):
    op = getattr(jaxops, name)
    assert_same(op(columns([-3, 2]), [2, 0], num_segments=4), columns([2, 0, -3, 0]))
    assert op([-3], [1]).tolist() == [0, -3]


@mostly_slow
def test_no_rows_and_a_single_number(op):
    keeps_shape = op is jaxops.segment_softmax
    assert op(np.zeros((0, 2), "float32"), []).shape == (0, 2)
    assert op(np.zeros((2, 0), "float32"), [0, 2]).shape == (2 if keeps_shape else 3, 0)
    assert op(2.0, 1).tolist() == (1 if keeps_shape else [0, 2])


@pytest.mark.usefixtures("implementation")
@pytest.mark.parametrize("width", [2, slow(0), slow(20)])
@pytest.mark.parametrize(("op", "sign"), [(jaxops.segment_max, 1), (jaxops.segment_min, -1)])
def test_extremes_propagate_nan_and_split_ties(op, sign, width):
    x = sign * columns([1, 5, 5, NAN, 3, -INF, 9, -INF, NAN, 0.0, -0.0], width)
    result, pull_back = jax.vjp(lambda x: op(x, [0, 0, 0, 1, 1, 2, 1, 2, 1, 3, 3]), x)
    assert_same(result, sign * columns([5, NAN, -INF, 0], width))
    shares = columns([0, 1, 1, 1, 0, 1, 0, 1, 1, 1, 1], width) / 2
    assert_same(pull_back(jnp.ones_like(result)), shares)


@pytest.mark.usefixtures("implementation")
@pytest.mark.parametrize("width", [2, slow(0), slow(20)])
def test_softmax_takes_minus_infinity_and_keeps_nan_to_its_segment(width):
    x = columns([1e30, -INF, 1e30, -INF, -INF, NAN, 0, -3e38], width)
    softmax = partial(jaxops.segment_softmax, segment_ids=[0, 0, 0, 1, 1, 2, 2, 3])
    result, pull_back = jax.vjp(softmax, x)
    assert_same(result, columns([0.5, 0, 0.5, 0, 0, NAN, NAN, 1], width))
    gradient = pull_back(columns([4, INF, 0, NAN, 1, 1, 1, 1], width))
    assert_same(gradient, columns([1, 0, -1, 0, 0, NAN, NAN, 0], width))


def test_small_probabilities_are_accurate():
    x = np.zeros((2, 4000), "float32")
    x[1] = np.linspace(-87, 0, 4000)
    powers = np.exp(x.astype(float))
    np.testing.assert_allclose(jaxops.segment_softmax(x, [0, 0]), powers / powers.sum(0), 3e-7)


@pytest.mark.parametrize("dtype", ["int32", slow("int8"), slow("uint32"), slow("int64")])
def test_integer_means_are_exact_and_round_toward_zero(dtype):
    limits, draw = np.iinfo(dtype), Draw()
    x = draw.rng.integers(limits.min, limits.max, 200000, dtype, endpoint=True)
    ids = draw.indices(2, len(x))
    x[:6], ids[:6] = [limits.max] * 2 + [limits.min] * 3 + [limits.min + 1], [2, 2, 3, 3, 4, 4]
    groups = [x[ids == segment].tolist() for segment in range(5)]
    expected = [int(math.copysign(1, sum(g))) * (abs(sum(g)) // len(g)) for g in groups]
    with jax.enable_x64(dtype == "int64"):
        assert jaxops.segment_mean(x, ids).tolist() == expected


@mostly_slow
def test_bad_ids_raise_or_are_dropped_with_their_nan(op):
    x, ids = columns([1, NAN, 2, NAN, 4]), np.int32([1, -1, 1, 2, 0])
    run = jax.jit(jax.grad(lambda x, ids: op(x, ids, num_segments=2).sum()))
    raises_at_run_time("segment_ids holds -1, out of range [0, 2)", run, x, ids)
    result, (gradient,) = jax.jit(with_gradients(partial(op, num_segments=2, mode="drop")))(x, ids)
    kept = jax.jit(with_gradients(partial(op, num_segments=2)))(x[::2], ids[::2])
    assert_same((result[::2] if len(result) == 5 else result, gradient[::2]), kept)
    assert not gradient[1::2].any()
    assert not result[1::2].any() or op is not jaxops.segment_softmax


def test_negative_ids():
    with pytest.raises(IndexError, match="segment_ids holds -2"):
        jaxops.segment_sum([1.0], [-2])
    assert jaxops.segment_sum([1.0], [-2], mode="drop").shape == (0,)
    wrapped = jaxops.segment_sum(columns([1, 2]), [-1, 1], wrap_negative_indices=True)
    assert_same(wrapped, columns([0, 3]))


def test_traced_ids_need_a_length_but_constant_ones_do_not():
    with pytest.raises(TypeError, match=r"segment_max: segment_ids is traced.*pass num_segments"):
        jax.jit(jaxops.segment_max)(jnp.ones(2), jnp.arange(2))
    with pytest.raises(TypeError, match=r"bincount: x is traced.*pass size"):
        jax.jit(jaxops.bincount)(jnp.arange(2))
    ids = jnp.array([[1], [1]])
    assert jax.jit(lambda x: jaxops.segment_sum(x, ids))(jnp.ones(2)).tolist() == [0, 2]


def test_bincount_at_its_edges():
    assert jaxops.bincount([], minlength=2).tolist() == [0, 0]
    assert jaxops.bincount(1).tolist() == [0, 1]
    assert jaxops.bincount(np.int8([127]), minlength=300).argmax() == 127
    assert jaxops.bincount([0, 0], np.int8([100, 100])).tolist() == [200]
    assert jaxops.bincount([0, -1, 2], size=2, mode="drop").tolist() == [1, 0]


def test_a_long_list_is_counted_and_checked_to_its_end():
    x, count = Draw().indices(50, 2**17 + 3), jax.jit(partial(jaxops.bincount, size=50))
    assert_same(count(x), np.bincount(x))
    x[-1] = 50
    raises_at_run_time("x holds 50", count, x)


@pytest.mark.slow
@each_op
@pytest.mark.parametrize("kind", [AxisType.Auto, AxisType.Explicit], ids=["auto", "explicit"])
def test_rows_may_be_split_over_devices(op, kind):
    operands = Draw().distinct(8, 3), Draw().indices(3, 8)
    run = jax.jit(with_gradients(partial(op, num_segments=3)))
    expected = run(*operands)
    with jax.set_mesh(mesh := jax.make_mesh((4,), ("d",), (kind,))):
        assert_same(run(*jax.device_put(operands, NamedSharding(mesh, jax.P("d")))), expected, 1e-5)


@pytest.mark.slow
@each_op
def test_the_number_of_rows_may_be_symbolic(op):
    operands = Draw().distinct(7, 3), Draw().indices(3, 7)
    run = jax.jit(with_gradients(partial(op, num_segments=3)))
    types = jax.export.symbolic_args_specs(operands, ("b, _", "b"))
    with jaxops.runtime_checks(False):
        exported = jax.export.export(run, platforms=("cpu", "tpu"))(*types)
    assert "f64" not in exported.mlir_module()
    assert_same(exported.call(*operands), run(*operands), 1e-5)


@pytest.mark.slow
def test_third_derivatives_of_softmax():
    softmax = partial(jaxops.segment_softmax, segment_ids=[1, 0, 1, 1])
    check_grads(softmax, [Draw().values(4, 2)], order=3, modes="rev", transforms=())


@pytest.mark.parametrize("widths", [(1, 3), slow((5, 16, 17, 70))], ids=["narrow", "wide"])
@settings(max_examples=max(settings().max_examples // 2, 10))
@given(st.data())
def test_properties_against_numpy(widths, data):
    """Any order of ids, some of them dropped, with ties, and enough rows for several threads."""
    record = registry.find(data.draw(st.sampled_from(NAMES)))
    count, width = data.draw(st.sampled_from([9, 70, 9001])), data.draw(st.sampled_from(widths))
    length, draw = data.draw(st.integers(1, 300)), Draw(seed=data.draw(st.integers(0, 99)))
    x, ids = draw.values(count, width).round(1), draw.indices(length + 2, count) - 1
    ids = np.sort(ids) if data.draw(st.booleans()) else ids
    kept = (ids >= 0) & (ids < length)
    found = np.asarray(record.function(x, ids, num_segments=length, mode="drop"))
    expected = record.reference(x[kept].astype(float), ids[kept], length)
    found = found[kept] if record.name == "segment_softmax" else found
    assert_same(found, expected, 4 * np.finfo("float32").eps)


def test_a_scattered_integer_mean_of_millions_is_exact():
    values = np.random.default_rng(0).integers(-(2**31), 2**31, 3_000_000, dtype="int32")
    mean = jaxops.put_along_axis(np.int32([7]), np.zeros_like(values), values, 0, "mean")
    assert mean.tolist() == [(7 + int(values.sum(dtype="int64"))) // (values.size + 1)]
