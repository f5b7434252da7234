"""set_value and its kin against NumPy, over random subscripts."""

import jax
import jax.numpy as jnp
import numpy as np
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp
from support import assert_same, quickly_compiled

import jaxops
from jaxops import registry
from jaxops.registry.indexing.assign import selected
from jaxops.testing import check_grads

pytestmark = quickly_compiled

in_numpy = registry.find("set_value").reference
shapes = hnp.array_shapes(min_dims=0, max_dims=4, min_side=0, max_side=4) | hnp.array_shapes(
    min_dims=1, max_dims=3, min_side=2, max_side=6
)
bounds = st.none() | st.integers(-7, 7)
slices = st.builds(slice, bounds, bounds, st.sampled_from([None, 1, 2, 3, -1, -2, 9]))
many = settings(max_examples=3 * settings().max_examples)


@st.composite
def subscripts(draw, shape):
    items, axis, count = [], 0, draw(st.integers(0, 3))
    while draw(st.integers(0, 5)) and len(items) < 5:
        kind = draw(st.sampled_from(["slice", "slice", "int", "array", "mask", "new", "dots"]))
        if kind == "new" or axis == len(shape):
            items.append(draw(st.sampled_from([None, None, None, True, False])))
        elif kind == "dots" and not any(item is ... for item in items):
            items.append(...)
            axis = draw(st.integers(axis, len(shape)))
        elif kind == "mask":
            covered = shape[axis : axis + draw(st.integers(1, 2))]
            items.append(draw(hnp.arrays(bool, covered, fill=st.nothing())))
            axis += len(covered)
        else:
            positions = st.integers(-shape[axis], max(shape[axis] - 1, 0))
            index_shape = draw(st.sampled_from([(count,), (count,), (1,), (2, 1), (2, count)]))
            arrays = hnp.arrays("int32", index_shape, elements=positions)
            by_kind = {"int": positions, "array": arrays} if shape[axis] else {}
            items.append(draw(by_kind.get(kind, slices)))
            axis += 1
    if any(item is ... for item in items):
        items += [slice(None)] * (len(shape) - axis)
    return tuple(items)


@st.composite
def assignments(draw):
    shape = draw(shapes)
    x = np.arange(np.prod(shape, dtype=int), dtype="float32").reshape(shape)
    index = draw(subscripts(shape))
    view, rest = selected(x, index)
    try:
        selection = view[rest].shape
    except IndexError:  # the index arrays do not broadcast
        assume(False)
    kept = selection[draw(st.sampled_from([0, 0, 0, 1, 9])) :]
    value_shape = [draw(st.sampled_from([size, size, size, 1])) for size in kept]
    value = -1 - np.arange(np.prod(value_shape, dtype=int), dtype="float32")
    return x, index, value.reshape([1] * draw(st.integers(0, 1)) + value_shape)


def traced(function, x, index, value):
    """Call under jit with every integer, array, mask and slice bound in `index` traced."""
    parts = [(i.start, i.stop, i.step) if isinstance(i, slice) else i for i in index]
    data = [None if part is ... else part for part in parts]

    def run(x, data, value):
        pairs = zip(index, data, strict=True)
        items = [slice(*d) if isinstance(i, slice) else i if i is ... else d for i, d in pairs]
        return function(x, tuple(items), value)

    return jax.jit(run)(x, data, value)


@many
@given(assignments())
def test_values_match_numpy(case):
    assert_same(jaxops.set_value(*case), in_numpy(*case))


@many
@given(assignments())
def test_traced_subscripts_match_numpy(case):
    assert_same(traced(jaxops.set_value, *case), in_numpy(*case))


@given(assignments())
def test_unchecked_subscripts_match_numpy(case):
    with jaxops.runtime_checks(False):
        assert_same(traced(jaxops.set_value, *case), in_numpy(*case))


@many
@given(assignments(), st.booleans())
def test_each_cotangent_goes_to_where_its_element_came_from(case, is_traced):
    x, index, value = case
    cotangent = 1 + x
    # Every element of x and of value is distinct, so the result names its sources.
    result = in_numpy(*case)
    expected = [
        np.reshape([cotangent[result == one].sum() for one in part.flat], part.shape)
        for part in (x, value)
    ]

    def assign(x, value):
        if is_traced:
            return traced(jaxops.set_value, x, index, value)
        return jaxops.set_value(x, index, value)

    assert_same(jax.jit(lambda *a: jax.vjp(assign, *a)[1](cotangent))(x, value), expected)


@settings(max_examples=settings().max_examples // 4)
@given(assignments())
def test_second_order_matches_finite_differences(case):
    x, index, value = case
    assume(x.size and value.size)
    check_grads(lambda x, v: jnp.sin(jaxops.set_value(x, index, v)), (x, value), 2, transforms=())


@given(st.integers(1, 9), st.integers(0, 4), st.integers(1, 3), st.data())
def test_a_window_is_a_slice_at_a_traced_start(length, size, stride, data):
    reach = (size - 1) * stride + 1 if size else 0
    assume(reach <= length)
    start = data.draw(st.integers(0, length - reach))
    x, value = np.zeros((2, length), "float32"), 1 + np.arange(size, dtype="float32")
    found = jax.jit(lambda at: jaxops.set_value(x, np.s_[:, jax.ds(at, size, stride)], value))
    assert_same(found(start), in_numpy(x, np.s_[:, start : start + reach : stride], value))


@given(assignments())
def test_accumulating_matches_numpy(case):
    x, index, _ = case
    arrays = tuple(item for item in index if isinstance(item, np.ndarray))
    expected = x.copy()
    try:
        np.add.at(expected, arrays, 2)
    except IndexError:  # without the other entries, the arrays meet other axes
        assume(False)
    assume(arrays and expected[arrays].size)
    assert_same(jax.jit(lambda i: jaxops.index_put(x, i, 2, True))(arrays), expected)


@given(st.lists(slices, min_size=1, max_size=3), st.booleans(), st.randoms(use_true_random=False))
def test_slice_scatter_follows_pythons_slices(given_slices, is_traced, random):
    x = np.zeros((4, 5, 3), "float32")
    axes = random.sample([0, -2, 2], len(given_slices))
    three = [[s.start or 0, 9 if s.stop is None else s.stop, s.step or 1] for s in given_slices]
    index = [slice(None)] * 3
    for axis, numbers in zip(axes, three, strict=True):
        index[axis] = slice(*numbers)
    shape = x[tuple(index)].shape
    value = 1 + np.arange(np.prod(shape), dtype="float32").reshape(shape)

    def scatter(numbers):
        return jaxops.slice_scatter(x, value, axes, *numbers)

    found = (jax.jit(scatter) if is_traced else scatter)(np.array(three).T)
    assert_same(found, in_numpy(x, tuple(index), value))


def test_slice_scatter_drops_and_adds_axes():
    x, value = np.zeros((2, 3, 4)), np.arange(12).reshape(3, 1, 4)
    found = jaxops.slice_scatter(x, value, [0], [1], [2], [1], decrease_axes=[0], none_axes=[2])
    assert_same(found, in_numpy(x, np.s_[1, :, None], value))


def test_integers_are_applied_before_arrays():
    value = np.arange(6).reshape(3, 2)
    assert_same(jaxops.set_value(np.zeros((2, 3, 2)), np.s_[0, :, [0, 1]], value)[0], value)
