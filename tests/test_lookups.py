"""Paddle's gathers and scatters, `embedding` and `one_hot`."""

import logging
import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp
from jax import lax
from jax.sharding import AxisType, NamedSharding
from support import assert_same, quickly_compiled, raises_at_run_time, with_gradients

import jaxops
from jaxops.registry.draw import Draw

pytestmark = quickly_compiled

X = np.arange(6, dtype="float32").reshape(2, 3)
NAMES = {**vars(jaxops), "np": np, "x": X, "i": np.array([[2], [0]]), "jit": jax.jit}
BY_TUPLES = {
    "gather_nd": jaxops.gather_nd,
    "scatter_nd_add": lambda x, i, **k: jaxops.scatter_nd_add(x, i, x[:1, 0], **k),
    "scatter_nd": lambda x, i, **k: jaxops.scatter_nd(i, x[:1, 0], x.shape, **k),
}
by_tuples = pytest.mark.parametrize("function", BY_TUPLES.values(), ids=BY_TUPLES)


@pytest.mark.parametrize(
    ("call", "expected"),
    [
        ("gather(x, 1)", [3, 4, 5]),
        ("gather(x, 1, 1, 'mine', None)", [1, 4]),
        ("gather(x, 1, i)", [[2], [3]]),
        ("gather(x, 1, index=i, name='mine')", [[2], [3]]),
        ("gather(input=x, dim=1, index=i, out=None)", [[2], [3]]),
        ("jit(gather, static_argnames='dim')(x, dim=1, index=i)", [[2], [3]]),
        ("gather(7, 0)", 7),
        ("scatter(x, 0, [7, 8, 9])", [[7, 8, 9], [3, 4, 5]]),
        ("scatter(x, 1, i, 9)", [[0, 1, 9], [9, 4, 5]]),
        ("scatter(x, 1, i, value=9)", [[0, 1, 9], [9, 4, 5]]),
        ("scatter(x, dim=1, index=i, src=x + 1, reduce='multiply')", [[0, 1, 2], [12, 4, 5]]),
        ("scatter(x, np.int32([]), x[:0], False)", X.tolist()),
        ("index_fill(x, 1, [0], 9)", [[9, 1, 2], [9, 4, 5]]),
        ("index_fill(7, 0, 0, 9)", 9),
        ("gather_nd(x, np.zeros((2, 0), int))", [X.tolist()] * 2),
        ("scatter_nd(np.zeros((2, 0), int), x, [3])", [3, 5, 7]),
        ("embedding(input=1, weight=x, sparse=True)", [3, 4, 5]),
        ("embedding([1, -1, 2], x, -1, mode='fill', fill_value=9)", [[0] * 3, [0] * 3, [9] * 3]),
        ("one_hot(input=[1, 0])", [[0, 1], [1, 0]]),
        ("one_hot([-100, 2, 1], 2, mode='fill')", [[0, 0], [0, 0], [0, 1]]),
        ("one_hot(-1, 2, wrap_negative_indices=True)", [0, 1]),
        ("one_hot(np.int8(100), 400).nonzero()[0]", [100]),
    ],
)
def test_accepted(call, expected):
    assert eval(call, NAMES).tolist() == expected


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("gather(x, 1, i, axis=1)", "gather: unknown keyword 'axis'"),
        ("gather(x, 1, i, x)", "gather: out= is not supported"),
        ("jit(gather)(x, 1, i)", "gather: axis must be static"),
        ("scatter(x, 1, i, 9, overwrite=False)", "scatter: unknown keyword 'overwrite'"),
        ("scatter(x, 1, i, src=9, value=9)", "scatter: got both src and value"),
        ("scatter(x, 1, i)", "scatter: updates must have the selected shape"),
        ("scatter(x, 1, [0, 1, 2], False)", "scatter: .*ranks must be equal"),
        ("jit(one_hot)(i)", "one_hot: x is traced"),
        ("one_hot([])", "one_hot: x is empty"),
    ],
)
def test_refused(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        eval(call, NAMES)


@pytest.mark.parametrize("length", [3, 100], ids=["masked", "sparse"])
@pytest.mark.parametrize("old", [1, np.nan])
def test_a_sum_of_updates_replaces_the_row(length, old):
    def write(x, updates):
        return jaxops.scatter(x, [0, -length], updates, overwrite=False)

    result, pull_back = jax.vjp(write, jnp.ones(length).at[0].set(old), jnp.array([2.0, 3.0]))
    assert result.tolist() == [5] + [1] * (length - 1)
    to_x, to_updates = pull_back(jnp.ones(length))
    assert (to_x.tolist(), to_updates.tolist()) == ([0] + [1] * (length - 1), [1, 1])


def test_only_the_last_update_of_a_row_gets_gradient():
    gradient = jax.grad(lambda v: jaxops.scatter(X[0], [1, 1], v).sum())(jnp.ones(2))
    assert gradient.tolist() == [0, 1]


@pytest.mark.parametrize(("label", "count"), [(3, 3), (-1, 3), (-100, 1000), (1, 1)])
def test_a_label_that_is_no_class_raises(label, count):
    message, encode = (
        f"holds {label}, out of range [0, {count})",
        jax.jit(jaxops.one_hot, static_argnums=1),
    )
    with pytest.raises(IndexError, match=re.escape(message)):
        jaxops.one_hot([0, label], count)
    raises_at_run_time(message, encode, np.array([0, label]), count)
    with jaxops.runtime_checks(False):
        assert np.isnan(encode(np.array([0, label]), count)[:, 0]).tolist() == [False, True]


@by_tuples
@pytest.mark.parametrize("name", ["auto", pytest.param("reference", marks=pytest.mark.slow)])
def test_a_bad_tuple_is_named_even_if_its_flat_position_exists(function, name):
    gradient = jax.grad(lambda *a: function(*a).sum())
    forms = [jax.jit(function), jax.jit(gradient)]
    forms.append(jax.jit(lambda x, i: lax.map(lambda i: function(x, i), i[None])))
    forms.append(jax.jit(lambda x, i: jax.vmap(function, (None, 0))(x, i[None])))
    with jaxops.implementation(name):
        for bad, message in (
            ([0, 3], "holds 3, out of range [-3, 3) for axis 1"),
            ([-3, 0], "holds -3, out of range [-2, 2) for axis 0"),
        ):
            for form in forms:
                raises_at_run_time(message, form, X, np.int32([bad]))
            with pytest.raises(IndexError, match=re.escape(message)):
                function(X, [bad])
            with pytest.raises(IndexError, match=re.escape(message)):
                jax.make_jaxpr(lambda x, bad=bad: function(x, [bad]))(X)


def test_without_checks_a_bad_tuple_reads_nan():
    with jaxops.runtime_checks(False):
        assert_same(jax.jit(jaxops.gather_nd)(X, np.int32([[0, 3], [1, 1]])), np.array([np.nan, 4]))


def test_wide_positions_are_never_wrapped():
    with jax.enable_x64(True):
        for index in (np.int64([[0, 2**32 + 1]]), np.uint64([[0, 2**64 - 1]])):
            with pytest.raises(IndexError, match=f"holds {index[0, 1]}"):
                jaxops.gather_nd(X, index)


def test_a_grid_that_int32_cannot_index_keeps_its_axes():
    x, index = jax.ShapeDtypeStruct((2**16, 2**16), "int8"), np.int32([[1, 2]])
    program = str(jax.make_jaxpr(jaxops.gather_nd)(x, index))
    assert "axes=(0, 1)" in program


@st.composite
def tuples(draw):
    """An array and tuples into it, some of them out of range."""
    shape = draw(
        hnp.array_shapes(min_dims=1, max_dims=3, min_side=0, max_side=4) | st.just((3, 2, 4))
    )
    batch = draw(hnp.array_shapes(min_dims=0, max_dims=2, min_side=1, max_side=3))
    depth = len(shape) - draw(st.integers(0, len(shape)))
    dtype = draw(st.sampled_from(["int32", "int8", "uint8"]))
    positions = st.integers(0 if dtype == "uint8" else -3, 3)
    index = draw(hnp.arrays(dtype, (*batch, depth), elements=positions, fill=st.nothing()))
    return Draw("int32").values(*shape), index


@settings(max_examples=settings().max_examples * 3 // 4)
@given(tuples(), st.booleans())
def test_properties_of_tuples_against_numpy(case, wraps):
    x, index = case
    updates = Draw("int32", 1).values(*index.shape[:-1], *x.shape[index.shape[-1] :])
    picked, sums = np.full_like(updates, 77), np.zeros_like(x)
    for at in np.ndindex(index.shape[:-1]):
        point = tuple(index[at].tolist())
        if all(-n * wraps <= p < n for p, n in zip(point, x.shape, strict=False)):
            picked[at] = x[point]
            sums[point] += updates[at]

    @jax.jit
    def run(x, index, updates):
        options = {"mode": "drop", "wrap_negative_indices": wraps}
        return (
            jaxops.gather_nd(x, index, fill_value=77, **options),
            jaxops.scatter_nd(index, updates, x.shape, **options),
            jaxops.scatter_nd_add(x, index, updates, **options),
        )

    assert_same(run(x, index, updates), (picked, sums, x + sums))


def test_half_precision_sums_do_not_stall():
    ids, ones = np.zeros(1000, "int32"), jnp.ones((1000, 1), "bfloat16")

    def gradient(function, x):
        return jax.grad(lambda x: function(x).astype("f4").sum())(x)

    sums = jax.jit(
        lambda: [
            jaxops.scatter(ones[:1], ids, ones, False),
            jaxops.scatter_nd(ids[:, None], ones, [1, 1]),
            gradient(lambda w: jaxops.embedding(ids, w), ones[:1]),
            gradient(lambda v: jaxops.index_fill(ones, [0], 1, v), ones[0]),
        ]
    )()
    assert [total.item() for total in sums] == [1000] * 4


def test_padding_reads_zeros_and_is_left_out_of_the_gradient():
    def look_up(weight):
        return jaxops.embedding([[2, 2], [1, 0]], weight, 0, scale_grad_by_freq=True)

    rows, pull_back = jax.vjp(look_up, jnp.array([[np.nan], [1], [2], [3]]))
    assert rows.ravel().tolist() == [2, 2, 1, 0]
    (gradient,) = pull_back(jnp.array([[[1], [3]], [[5], [np.nan]]]))
    assert gradient.ravel().tolist() == [0, 5, 2, 0]


@pytest.mark.parametrize(("p", "norm"), [(2, 5), (1, 7), (np.inf, 4), (300, 4), (0.5, 13.928203)])
def test_max_norm_takes_zero_and_huge_rows(p, norm):
    weight = np.float32([0, 1e-30, 1e-3, 1, 8e37])[:, None] * np.float32([3, 0, -4])
    rows, (gradient,) = jax.jit(
        with_gradients(lambda w: jaxops.embedding(np.arange(5), w, None, 1, p))
    )(weight)
    assert_same(rows[:3], weight[:3])
    assert_same(rows[3:], np.stack([weight[3] / norm] * 2), 1e-6)
    assert_same(gradient[:3], np.cos(weight[:3]), 1e-6)
    assert np.isfinite(gradient).all()


def moves(x, at):
    return [
        jaxops.gather(x, at[0], 1),
        jaxops.gather(x, 1, at[:, None]),
        jaxops.gather_nd(x, jnp.stack([at, at], 1)),
        jaxops.index_sample(x, at[:, None]),
        jaxops.embedding(at, x),
        jaxops.scatter(x, at, x),
        jaxops.index_fill(x, at, 1, x[0, 1]),
    ]


@pytest.mark.slow
@pytest.mark.parametrize("dtype", ["float8_e4m3fn", "int4", "key"])
def test_storage_dtypes_move_as_their_numbers_do(dtype):
    keys, at = jax.random.split(jax.random.key(0), 12), np.int32([2, 0, 2])
    elements = keys if dtype == "key" else (jnp.arange(12) % 8).astype(dtype)
    readable = jax.random.key_data if dtype == "key" else lambda x: np.asarray(x).astype("f4")
    numbers = jax.jit(moves)(np.arange(12).reshape(3, 4), at)
    for result, order in zip(jax.jit(moves)(elements.reshape(3, 4), at), numbers, strict=True):
        assert_same(readable(result), readable(elements)[np.asarray(order)])


def layers(x, at):
    """Each op, with both operands split or of unknown length along their first axis."""
    return [
        jaxops.gather(x, at[:, 0]),
        jaxops.gather_nd(x, at),
        jaxops.embedding(at, x, 1, 1.0, scale_grad_by_freq=True),
        jaxops.one_hot(at, 4),
        jaxops.scatter(x, at[:, 0], x, False),
        jaxops.scatter_nd_add(x, at, x[:, 0]),
        jaxops.scatter_nd(at, x[:, 0], x.shape),
        jaxops.index_fill(x, at, 0, 1),
    ]


OPERANDS = Draw().values(8, 4), Draw().indices(4, 8, 2)


@pytest.mark.slow
@pytest.mark.parametrize("kind", [AxisType.Auto, AxisType.Explicit], ids=["auto", "explicit"])
def test_sharded_operands(kind):
    run = jax.jit(with_gradients(layers))
    expected = run(*OPERANDS)
    with jax.set_mesh(mesh := jax.make_mesh((4,), ("d",), (kind,))):
        x, at = jax.device_put(OPERANDS, NamedSharding(mesh, jax.P("d")))
        assert_same(run(x, at), expected, 1e-5)
        raises_at_run_time("for axis 1", jax.jit(jaxops.gather_nd), x, at + 1)


@pytest.mark.slow
def test_under_shard_map_a_bad_tuple_is_logged_and_gives_nan(caplog):
    mesh = jax.make_mesh((4,), ("d",), (AxisType.Auto,))
    read = jax.shard_map(
        jaxops.gather_nd, mesh=mesh, in_specs=(jax.P(), jax.P("d")), out_specs=jax.P("d")
    )
    with caplog.at_level(logging.ERROR, "jaxops"):
        result = np.asarray(jax.jit(read)(X, np.int32([[0, 1], [0, 3], [1, 0], [1, -1]])))
    assert_same(result, np.array([1, np.nan, 3, 5]))
    assert "holds 3" in caplog.text


@pytest.mark.slow
def test_the_number_of_rows_may_be_symbolic():
    def run(x, at):
        return with_gradients(layers)(x, at)

    types = jax.export.symbolic_args_specs(OPERANDS, "b, _", constraints=["b >= 2"])
    with jaxops.runtime_checks(False):
        exported = jax.export.export(jax.jit(run))(*types)
    assert_same(exported.call(*OPERANDS), jax.jit(run)(*OPERANDS), 1e-5)
