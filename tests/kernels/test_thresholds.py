"""Each CPU strategy against NumPy, on both sides of the threshold that selects it."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from support import assert_same

import jaxops
from grads._kernels import select
from grads._kernels.cpu.xla.reductions import MAX_PLAIN_OFFSET
from jaxops._ops.indexing import selection
from jaxops.registry.draw import Draw


def both_sides(name, threshold):
    return pytest.mark.parametrize(name, [threshold - 1, threshold, threshold + 1])


def pulled_back(function, cotangent, *args):
    return jax.jit(lambda *args: jax.vjp(function, *args)[1](cotangent))(*args)


def whole_numbers(dtype, *shape):
    """Their sums are exact in any order."""
    return Draw("int8").values(*shape).astype(dtype)


@pytest.mark.parametrize("reads", [1, 2])
def test_gather_gradient_by_select_or_scatter(reads):
    index, cotangent = Draw().indices(5, 6, reads, negative=True), whole_numbers("f4", 6, reads)
    expected = np.zeros((6, 5), "f4")
    np.add.at(expected, (np.arange(6)[:, None], index), cotangent)
    found = pulled_back(lambda x: jaxops.take_along_axis(x, index, 1), cotangent, expected)
    assert_same(found, [expected])


@pytest.mark.parametrize("extra_columns", [0, 1])
@pytest.mark.parametrize("rows", [-1, 0])
def test_scatter_down_crowded_columns(rows, extra_columns):
    columns = 256 + extra_columns
    rows += 1024
    x, index = whole_numbers("f4", rows, columns), Draw().indices(rows + 1, rows, columns)
    expected = np.pad(x, [(0, 1), (0, 0)])
    np.add.at(expected, (index, np.arange(columns)), x)
    assert_same(jaxops.put_along_axis(x, index, x, 0, "add", mode="drop"), expected[:-1])


@both_sides("width", 16)
@pytest.mark.parametrize(("dtype", "rows"), [("bfloat16", 900), ("float16", 900), ("bfloat16", 4)])
def test_half_precision_sums_in_few_rows_or_all(width, dtype, rows):
    x, value = whole_numbers(dtype, 2, rows, width), abs(whole_numbers(dtype, 2, 800, width))
    index = Draw().rng.choice([0, 3, rows], 800)
    expected = np.pad(x.astype("f4"), [(0, 0), (0, 1), (0, 0)])
    np.add.at(expected, np.s_[:, index], value.astype("f4"))
    assert_same(jaxops.index_add(x, index, 1, value, mode="drop"), expected[:, :-1].astype(dtype))


@pytest.mark.parametrize("writes", [1, 255, 256, 65535, 65536])
def test_turns_fit_their_dtype(writes):
    value = np.ones(writes, "f4")
    assign = partial(jaxops.set_value, jnp.zeros(2), np.ones(writes, int))
    assert np.flatnonzero(pulled_back(assign, jnp.ones(2), value)[0]).tolist() == [writes - 1]


@both_sides("times", select.indexing.MAX_UNROLLED_COPIES)
def test_repeat_gradient_by_slices_or_reduction(times):
    cotangent = whole_numbers("f4", 3, 2 * times)
    found = pulled_back(
        lambda x: jaxops.repeat_interleave(x, times, 1), cotangent, cotangent[:, :2]
    )
    assert_same(found, [cotangent.reshape(3, 2, times).sum(2)])


def assert_assigns_like_numpy(x, index):
    value, expected, erased = x[index] + 1, x.copy(), x.copy()
    expected[index], erased[index] = value, 0
    assert_same(jaxops.set_value(x, index, value), expected)
    found = pulled_back(lambda x, v: jaxops.set_value(x, index, v), x, x, value)
    assert_same(found, [erased, x[index]])


@both_sides("span", 10)
@pytest.mark.parametrize(("step", "dtype"), [(1, "bfloat16"), (2, "float32"), (3, "bfloat16")])
def test_block_by_select_or_window(span, step, dtype):
    assert_assigns_like_numpy(whole_numbers(dtype, 2, 40), np.s_[:, 5 : 5 + span : step])


@both_sides("step", selection.MAX_VIEW_WASTE)
def test_stride_by_view_or_scatter(step):
    assert_assigns_like_numpy(whole_numbers("f4", 2, 60), np.s_[:, 1::step])


@both_sides("length", select.numeric.MIN_VECTOR_ROW)
@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("name", ["max", "min"])
def test_ties_counted_along_rows_or_not(length, axis, name):
    x = whole_numbers("f4", length, length)
    x[0, 0], x[1, 1], x[2, 2] = np.nan, np.inf, -np.inf
    ties = x == getattr(np, name)(x, axis, keepdims=True)
    found = pulled_back(lambda x: getattr(jaxops, name)(x, axis), np.ones(length, "f4"), x)
    with np.errstate(invalid="ignore"):
        assert_same(found, [ties / ties.sum(axis, keepdims=True)], 1e-6)


@pytest.mark.parametrize("offset", [0, 0.8, 1.25, 1000])
def test_std_in_two_passes_or_with_care(offset):
    x = Draw().values(4, 1000) + np.float32(offset * MAX_PLAIN_OFFSET)
    exact = x.astype("f8")
    deviation = exact.std(1, ddof=1, keepdims=True)
    assert_same(jaxops.std(x, 1, keepdim=True), deviation, 1e-6)
    found = pulled_back(lambda x: jaxops.std(x, 1), np.ones(4, "f4"), x)
    assert_same(found, [(exact - exact.mean(1, keepdims=True)) / deviation / 999], 1e-5)
