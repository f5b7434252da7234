"""Reads, writes and repeats along an axis against NumPy, over random shapes and indices."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp
from support import assert_same, quickly_compiled

import jaxops
from jaxops import registry
from jaxops.registry.draw import Draw
from jaxops.testing import check_grads

pytestmark = quickly_compiled

shapes = hnp.array_shapes(min_dims=1, max_dims=4, min_side=0, max_side=4) | hnp.array_shapes(
    min_dims=1, max_dims=3, min_side=1, max_side=5
)
index_dtypes = st.sampled_from(["int8", "int16", "int32", "int64", "uint8", "uint32", "uint64"])
reductions = st.sampled_from(["assign", "add", "mul", "mean", "amax", "amin"])
few = settings(max_examples=settings().max_examples // 4)
many = settings(max_examples=2 * settings().max_examples)


@st.composite
def picks(draw, may_grow=True, margin=0):
    """An array, indices up to `margin` out of range, an axis and `broadcast`."""
    shape, broadcast, dtype = draw(shapes), draw(st.booleans()), draw(index_dtypes)
    axis = draw(st.integers(-len(shape), len(shape) - 1))
    sizes = [
        draw(st.sampled_from([n, n, 1, 3 if n == 1 and may_grow else n]))
        if broadcast
        else draw(st.integers(min(n, 1), n))
        for n in shape
    ]
    reach = shape[axis] + margin
    sizes[axis] = draw(st.integers(0, 5)) if reach else 0
    positions = st.integers(0 if dtype[0] == "u" else -reach, max(reach - 1, 0))
    indices = draw(hnp.arrays(dtype, sizes, elements=positions, fill=st.nothing()))
    return Draw().distinct(*shape), indices, axis, broadcast


def take_in_numpy(x, indices, *rest):
    return registry.find("take_along_axis").reference(x, indices.astype(int), *rest)


def put_in_numpy(x, indices, *rest):
    return registry.find("put_along_axis").reference(x, indices.astype(int), *rest)


@many
@given(picks())
def test_take_matches_numpy(case):
    assert_same(jaxops.take_along_axis(*case), take_in_numpy(*case))


@many
@given(picks(margin=2), st.booleans())
def test_fill_mode_reads_the_fill_value_and_passes_no_gradient(case, wraps):
    x, indices, axis, broadcast = case
    length, signed = x.shape[axis], indices.astype(int)
    inside = (signed >= (-length if wraps else 0)) & (signed < length)
    padding = [(0, int(a == axis % x.ndim)) for a in range(x.ndim)]
    padded = np.pad(x, padding, constant_values=99)
    at = np.where(inside, signed % max(length, 1), length)
    expected = take_in_numpy(padded, at, axis, broadcast)
    options = {"mode": "fill", "fill_value": 99, "wrap_negative_indices": wraps}
    found, pull_back = jax.vjp(lambda x: jaxops.take_along_axis(x, *case[1:], **options), x)
    assert_same(found, expected)
    reads = np.reshape([(expected == one).sum() for one in x.flat], x.shape)
    assert_same(pull_back(jnp.ones_like(found)), [reads])


@few
@given(picks())
def test_take_to_second_order(case):
    x, *rest = case
    assume(take_in_numpy(*case).size)
    check_grads(lambda x: jnp.sin(jaxops.take_along_axis(x, *rest)), (x,), 2, transforms=())


def _values_for(x, indices, axis, broadcast, dtype="float32"):
    shape = take_in_numpy(x, indices, axis, broadcast).shape
    values = Draw(dtype, seed=1).distinct(*shape)
    return values + np.float32(1 / 32) if dtype == "float32" else values


@many
@given(picks(may_grow=False), reductions, st.booleans(), st.sampled_from(["float32", "int8"]))
def test_put_matches_numpy(case, reduce, include_self, dtype):
    x, indices, axis, broadcast = case
    x, values = Draw(dtype).distinct(*x.shape), _values_for(*case, dtype)
    arguments = x, indices, values, axis, reduce, include_self, broadcast
    assert_same(jaxops.put_along_axis(*arguments), put_in_numpy(*arguments), 1e-6)


@few
@given(picks(may_grow=False), reductions, st.booleans())
def test_put_to_second_order(case, reduce, include_self):
    x, indices, axis, broadcast = case
    values = _values_for(*case)
    assume(values.size)

    def put(x, values):
        result = jaxops.put_along_axis(x, indices, values, axis, reduce, include_self, broadcast)
        return result**2

    check_grads(put, (x, values), 2, transforms=())


@given(picks(may_grow=False, margin=2), reductions, st.booleans())
def test_drop_mode_skips_writes(case, reduce, include_self):
    x, indices, axis, broadcast = case
    length, signed = x.shape[axis], indices.astype(int)
    at = np.where((signed >= -length) & (signed < length), signed % max(length, 1), length)
    padded = np.pad(x, [(0, int(a == axis % x.ndim)) for a in range(x.ndim)])
    rest = _values_for(padded, at, axis, broadcast), axis, reduce, include_self, broadcast
    expected = np.delete(put_in_numpy(padded, at, *rest), length, axis)
    assert_same(jaxops.put_along_axis(x, indices, *rest, mode="drop"), expected, 1e-6)


@st.composite
def repeats(draw):
    x = Draw().distinct(*draw(shapes | st.just(())))
    axis = draw(st.none() | st.integers(-x.ndim, x.ndim - 1)) if x.ndim else None
    length = x.size if axis is None else x.shape[axis]
    shape = draw(st.sampled_from([(), (1,), (length,), (length,)]))
    return x, draw(hnp.arrays(index_dtypes, shape, elements=st.integers(0, 4))), axis


@many
@given(repeats(), st.booleans())
def test_repeat_matches_numpy(case, is_traced):
    x, counts, axis = case
    expected = np.repeat(x, counts.astype(int), axis)
    size = expected.shape[axis or 0] if is_traced else None

    def repeat(counts):
        return jaxops.repeat_interleave(x, counts, axis, output_size=size)

    assert_same((jax.jit(repeat) if is_traced else repeat)(counts), expected)


@given(repeats(), st.integers(0, 9))
def test_repeat_pads_or_cuts_in_fill_mode(case, size):
    x, counts, axis = case
    whole = np.repeat(x, counts.astype(int), axis)
    padding = [(0, size * (a == (axis or 0) % whole.ndim)) for a in range(whole.ndim)]
    expected = np.pad(whole, padding, constant_values=99).take(range(size), axis or 0)
    options = {"output_size": size, "mode": "fill", "fill_value": 99}
    repeat = jax.jit(lambda x, n: jaxops.repeat_interleave(x, n, axis, **options))
    found, pull_back = jax.vjp(lambda x: repeat(x, counts), x)
    assert_same(found, expected)
    copies = np.reshape([(expected == one).sum() for one in x.flat], x.shape)
    assert_same(pull_back(jnp.ones_like(found)), [copies])


@few
@given(repeats())
def test_repeat_to_second_order(case):
    x, counts, _ = case
    assume(x.size and counts.any())
    check_grads(lambda x: jnp.sin(jaxops.repeat_interleave(x, *case[1:])), (x,), 2, transforms=())


@pytest.mark.parametrize("junk", [np.nan, np.inf])
def test_a_dropped_value_reaches_no_gradient(junk):
    def added(value, alpha):
        return jaxops.index_add(jnp.zeros(3), [0, 99], 0, value, alpha, mode="drop").sum()

    def reduced(value, how):
        return jaxops.put_along_axis(jnp.ones(3), [0, 99], value, 0, how, mode="drop").sum()

    value = jnp.array([2.0, junk])
    assert jax.grad(added, 1)(value, 3.0) == 2
    assert jax.grad(added)(value, junk)[1] == 0
    for how, slope in {"add": 1, "mul": 1, "mean": 0.5, "amax": 1, "amin": 0}.items():
        assert jax.grad(reduced)(value, how).tolist() == [slope, 0]
