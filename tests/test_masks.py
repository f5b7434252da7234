"""The mask ops and get_value: edges, lengths that depend on data, and properties against NumPy."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from jax.sharding import AxisType
from support import assert_same, quickly_compiled, raises_at_run_time, with_gradients

import jaxops
from jaxops.registry.draw import Draw
from jaxops.registry.indexing.assign import selected
from jaxops.registry.indexing.masks import padded

pytestmark = quickly_compiled

X = np.float32([10, 20, 30, 40])
MASK = np.array([True, False, True, True])
SELECTS = {
    "masked_select": jaxops.masked_select,
    "get_value": jaxops.get_value,
    "get_value, by positions": lambda x, m, **k: jaxops.get_value(x[:, None], (m, [0]), **k),
}
selects = pytest.mark.parametrize("select", SELECTS.values(), ids=SELECTS)
seeds = st.integers(0, 2**32 - 1)


def cases(few, many):
    return pytest.mark.parametrize("count", [few, pytest.param(many, marks=pytest.mark.slow)])


@selects
def test_a_short_result_is_padded_and_padding_passes_no_gradient(select):
    def run(x, mask, fill):
        result, pull_back = jax.vjp(lambda x, f: select(x, mask, size=5, fill_value=f), x, fill)
        return result, pull_back(jnp.array([1, 2, 3, 4, 5], x.dtype))

    found = jax.tree.leaves(jax.jit(run)(X, MASK, np.float32(-1)))
    assert [x.tolist() for x in found] == [[10, 30, 40, -1, -1], [1, 0, 2, 3], 9]


@selects
def test_a_result_that_does_not_fit_is_never_cut_in_silence(select):
    def two(**options):
        return jax.jit(lambda x, mask: select(x, mask, size=2, **options))

    raises_at_run_time("selects 3 entries, but size is 2", two(), X, MASK)
    raises_at_run_time("size is 2", jax.jit(jax.grad(lambda *a: two()(*a).sum())), X, MASK)
    assert two(mode="drop")(X, MASK).tolist() == [10, 30]
    with jaxops.runtime_checks(False):
        assert np.isnan(two()(X, MASK)).all()
    with pytest.raises(TypeError, match=r"mask.* is traced.*pass size="):
        jax.jit(select)(X, MASK)


@selects
def test_a_mask_that_python_can_read_needs_no_size(select):
    assert jax.grad(lambda x: (select(x, x > 15) ** 2).sum())(X).tolist() == [0, 40, 60, 80]
    on_device = jnp.asarray(MASK)
    assert jax.jit(lambda x: select(x, on_device))(X).tolist() == [10, 30, 40]
    assert jax.vmap(lambda x: select(x, MASK))(X[None]).tolist() == [[10, 30, 40]]


def test_a_new_count_compiles_nothing(caplog):
    def calls(count):
        mask = np.arange(200) < count
        for select in (jaxops.masked_select, jaxops.get_value):
            result, pull_back = jax.vjp(lambda x, select=select: select(x, mask), x)
            np.testing.assert_array_equal(pull_back(result)[0], mask)
        assert jaxops.nonzero(mask).shape == (count, 1)
        assert jaxops.nonzero(mask, True)[0].shape == (count,)

    x = jnp.ones(200)
    calls(65)
    with jax.log_compiles():
        for count in range(66, 129, 31):
            calls(count)
    assert "Compiling" not in caplog.text


def test_too_few_values_raise_or_leave_the_rest():
    def scatter(**options):
        return lambda x, mask: jaxops.masked_scatter(x, mask, [1, 2], **options)

    raises_at_run_time("value has only 2", jax.jit(scatter()), X, MASK)
    with pytest.raises(ValueError, match="selects 3 runs of 2 entries, but value has only 2"):
        scatter()(np.ones((4, 2)), MASK[:, None])
    result, pull_back = jax.vjp(lambda x: scatter(mode="drop")(x, MASK), X)
    assert result.tolist() == [1, 20, 2, 40]
    assert pull_back(X)[0].tolist() == [0, 20, 0, 40]


def test_what_is_masked_out_leaks_no_nan():
    x = np.float32([np.nan, 2, np.inf])
    assert jax.grad(lambda x: (jaxops.masked_fill(x, x != 2, 0) ** 2).sum())(x).tolist() == [
        0,
        4,
        0,
    ]


def test_a_broadcast_value_sums_its_gradient_in_float32():
    def total(x, value):
        return jaxops.masked_fill(x, np.arange(4096) % 4 > 0, value).astype("float32").sum()

    one = jnp.ones((), "bfloat16")
    assert [float(g) for g in jax.jit(jax.grad(total, (0, 1)))(one, one)] == [1024, 3072]


def test_masked_fill_fuses_with_its_neighbours():
    run = jax.jit(lambda x, mask, value: jnp.exp(jaxops.masked_fill(x * 2, mask, value)))
    compiled = run.lower(np.ones((4, 99, 99), "f4"), np.tri(99, dtype=bool), X[0]).compile()
    assert compiled.memory_analysis().temp_size_in_bytes == 0


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "complex64"])
def test_nonzero_finds_nan_and_subnormal_numbers_but_not_minus_zero(dtype):
    x = np.array([-0.0, np.nan, 0, 1e-39, -1e-39]).astype(jnp.dtype(dtype))
    assert jaxops.nonzero(x).ravel().tolist() == [1, 3, 4]
    assert jax.jit(lambda x: jaxops.nonzero(x, size=3))(x).ravel().tolist() == [1, 3, 4]


def test_nonzero_takes_the_argument_of_an_eager_grad():
    assert jax.grad(lambda x: x[jaxops.nonzero(x, True)].sum())(X * MASK).tolist() == [1, 0, 1, 1]


@pytest.mark.parametrize(
    ("call", "expected"),
    [
        (lambda: jaxops.masked_select(3, True), [3]),
        (lambda: jaxops.masked_select([], []), np.zeros(0)),
        (lambda: jaxops.masked_select(np.ones((2, 0)), [[True], [True]], size=1), [0]),
        (lambda: jaxops.masked_scatter(3, True, [4, 5]), 4),
        (lambda: jaxops.masked_scatter([1, 2], False, []), [1, 2]),
        (lambda: jaxops.masked_fill([1, 2], [[2], [0]], 7), [[7, 7], [1, 2]]),
        (lambda: jaxops.nonzero(3), np.zeros((1, 0))),
        (lambda: jaxops.nonzero(np.ones((2, 0))), np.zeros((0, 2))),
        (lambda: jaxops.get_value(3, True), [3]),
        (lambda: jaxops.get_value(np.ones((2, 3, 4)), np.s_[:, 2:1]), np.zeros((2, 0, 4))),
        (lambda: jaxops.get_value(X, [1, 4, -5], mode="fill", fill_value=7), [20, 7, 7]),
    ],
)
def test_small_and_empty_arrays(call, expected):
    assert_same(call(), np.asarray(expected))


@pytest.mark.slow
def test_keys_and_narrow_dtypes_are_moved():
    keys, data = jax.random.split(jax.random.key(0), 4), jax.random.key_data
    for select in (jaxops.masked_select, jaxops.get_value):
        assert_same(data(select(keys, MASK)), data(keys)[MASK])
        for dtype in (jnp.int4, jnp.float8_e4m3fn):
            assert select(jnp.array([1, 2, 3, 4], dtype), MASK).tolist() == [1, 3, 4]
    assert_same(data(jaxops.masked_scatter(keys, MASK, keys)), data(keys)[np.array([0, 1, 1, 2])])
    assert_same(data(jaxops.masked_fill(keys, MASK, keys[0])), data(keys)[np.array([0, 1, 0, 0])])


@pytest.mark.slow
@pytest.mark.parametrize("kind", [AxisType.Auto, AxisType.Explicit], ids=["auto", "explicit"])
def test_the_ops_work_across_shards(kind):
    def ops(x, **size):
        mask = x > 0
        selections = jaxops.masked_select(x, mask, **size), jaxops.get_value(x, mask[:, 0], **size)
        writes = jaxops.masked_scatter(x, mask, 2 * x), jaxops.masked_fill(x, mask[:, :1], x.sum(0))
        return *selections, *writes, jaxops.get_value(x, np.s_[:, [2, 0]])

    x = Draw().values(8, 3)
    runs = with_gradients(ops), jax.jit(with_gradients(partial(ops, size=24))), jaxops.nonzero
    expected = [run(x) for run in runs]
    with jax.set_mesh(jax.make_mesh((4,), ("d",), (kind,), devices=jax.devices("cpu"))):
        assert_same([run(jax.device_put(x, jax.P("d"))) for run in runs], expected, 1e-6)


def test_a_traced_slice_is_padded_and_never_shifted_inward():
    def read(start, stop):
        return jaxops.get_value(X, np.s_[start:stop], size=2, fill_value=-1)

    for run in (read, jax.jit(read)):
        assert run(1, 3).tolist() == [20, 30]
        assert run(3, 5).tolist() == [40, -1]
        raises_at_run_time("selects 3 entries, but size is 2", run, 0, 3)
    with pytest.raises(TypeError, match=r"jax\.ds"):
        jax.jit(lambda at: jaxops.get_value(X, np.s_[at:]))(1)
    raises_at_run_time("overhangs", jax.jit(lambda at: jaxops.get_value(X, jax.ds(at, 2))), 3)


@pytest.mark.slow
@pytest.mark.parametrize(
    "function",
    [
        lambda x: jaxops.get_value(x, np.s_[1:, ::2]),
        lambda x: jaxops.get_value(x, np.s_[:, [0, 2]]),
        lambda x: jaxops.get_value(x, x[:, 0] > 0, size=7),
        lambda x: jaxops.masked_select(x, x > 0, size=x.size),
        lambda x: jaxops.masked_scatter(x, x[:, :1] > 0, 2 * x),
        lambda x: jaxops.masked_fill(x, x > 0, 1),
        lambda x: jaxops.nonzero(x > 0, size=30),
    ],
)
def test_the_batch_size_may_be_symbolic(function):
    run, types = (
        jax.jit(with_gradients(function)),
        jax.export.symbolic_args_specs([X[None]], "b, _"),
    )
    with jaxops.runtime_checks(False):
        exported = jax.export.export(run)(*types)
    for x in (Draw().values(1, 4), Draw().values(6, 4)):
        assert_same(exported.call(x), run(x), 1e-6)


@cases(4, 40)
def test_properties_of_compaction(count):
    """Lengths run from less than a word of the mask to enough for several threads."""

    @settings(max_examples=count)
    @given(seeds)
    def holds(seed):
        dtypes = ("float32",) if count < 10 else ("float32", "int8", "float16", "complex64")
        draw = Draw(dtypes[seed % len(dtypes)], seed)
        length, width = draw.size(1, draw.choice(200, 3000, 90000)), draw.choice(1, 1, 3, 20)
        x, value = draw.values(2, length, width), draw.values(2, length, width)
        mask = draw.rng.random((2, length, 1)) < draw.choice(0.01, 0.5, 0.5, 0.99, 1)
        size = draw.size(0, length) * width

        def ops(x, mask, value):
            return (
                jaxops.masked_select(x, mask, size=size, mode="drop"),
                jaxops.masked_scatter(x, mask, value),
                jaxops.nonzero(mask, size=size, mode="drop"),
            )

        def in_numpy(x, mask, value):
            written = x.copy()
            written[mask[:, 0]] = value[: mask.sum()]
            return (
                padded(x[mask[:, 0]].ravel(), size, 0),
                written,
                padded(np.argwhere(mask), size, 0),
            )

        rows = list(zip(x, mask, value, strict=True))
        both, first = jax.jit(lambda *a: (jax.vmap(ops)(*a), ops(*(y[0] for y in a))))(
            x, mask, value
        )
        expected = [in_numpy(*row) for row in rows]
        assert_same(first, expected[0])
        assert_same(both, [np.stack(pair) for pair in zip(*expected, strict=True)])

    holds()


def _subscript(draw, shape):
    """Entries for some leading axes. All index arrays and masks select the same number."""
    picks, items, axis, end = draw.size(1, 2), [], 0, draw.size(1, len(shape))
    while axis < end:
        length, covered = shape[axis], shape[axis : axis + draw.size(1, 2)]
        mask = draw.rng.permutation(np.arange(np.prod(covered)) < picks).reshape(covered)
        part = draw.choice(*np.s_[:, 1:, :-1, ::2, ::-1, -1:0:-2])
        index = draw.indices(length, *draw.choice((picks,), (1,), (2, 1)), negative=True)
        items.append(item := draw.choice(draw.size(-length, length - 1), part, index, mask, None))
        axis += mask.ndim if item is mask else item is not None
    return tuple(items)


@cases(8, 80)
def test_properties_of_get_value(count):
    @settings(max_examples=count)
    @given(seeds)
    def holds(seed):
        draw = Draw(seed=seed)
        x = draw.values(*draw.shape(4))
        index = _subscript(draw, x.shape)
        numbers, rest = selected(np.arange(x.size).reshape(x.shape), index)
        result, pull_back = jax.vjp(lambda x: jaxops.get_value(x, index), x)
        assert_same(result, x.ravel()[numbers[rest]])
        weights = draw.indices(9, *result.shape).astype(x.dtype)
        sums = np.bincount(np.ravel(numbers[rest]), weights.ravel(), x.size)
        assert_same(pull_back(weights), sums.reshape(x.shape))

    holds()
