"""Ops on four devices."""

import logging

import jax
import numpy as np
import pytest
from jax.sharding import AxisType, NamedSharding
from support import (
    assert_same,
    bound_samples,
    headline_first,
    quickly_compiled,
    raises_at_run_time,
    with_gradients,
)

import jaxops
from jaxops.registry.draw import Draw

pytestmark = quickly_compiled

ROWS = jax.P("d")
kinds = pytest.mark.parametrize(
    "kind", [AxisType.Auto, AxisType.Explicit], ids=["auto", "explicit"]
)


def mesh_of(kind):
    return jax.make_mesh((4,), ("d",), (kind,), devices=jax.devices("cpu"))


def placed(mesh, arrays, spec=ROWS):
    return [jax.device_put(x, NamedSharding(mesh, spec)) for x in arrays]


def assert_stays_sharded(function, operands, expected):
    compiled = jax.jit(function).lower(*operands).compile()
    assert "all-gather" not in compiled.as_text()
    assert_same(compiled(*operands), expected, 1e-4)


@headline_first
def test_a_sharded_batch_gives_the_same_result_without_gathering(op):
    for function, operands in bound_samples(op):
        batched = with_gradients(jax.vmap(function))
        rows = [np.stack([x, np.flip(x), x, x]) for x in jax.device_get(operands)]
        expected = jax.jit(batched)(*rows)
        mesh = mesh_of(AxisType.Auto)
        assert_stays_sharded(batched, placed(mesh, rows), expected)
        manual = jax.shard_map(jax.vmap(function), mesh=mesh, in_specs=ROWS, out_specs=ROWS)
        assert_stays_sharded(with_gradients(manual), placed(mesh, rows), expected)
        with jax.set_mesh(mesh := mesh_of(AxisType.Explicit)):
            assert_stays_sharded(batched, placed(mesh, rows), expected)


draw = Draw()
X, PAIRS, AT = draw.distinct(8, 12), draw.values(8, 2), draw.indices(8, 8, 2)
ALONG_ROWS = {
    "take_along_axis": lambda x, i, v: jaxops.take_along_axis(x, i, 1),
    "one_label": lambda x, i, v: jaxops.take_along_axis(x, i[:, :1], 1),
    **{
        f"put_{how}": lambda x, i, v, how=how: jaxops.put_along_axis(x, i, v, 1, how, False)
        for how in ("assign", "add", "mul", "mean", "amax")
    },
    "index_select": lambda x, i, v: jaxops.index_select(x, [3, 3, 0], 1),
    "index_add": lambda x, i, v: jaxops.index_add(x, [1, 1], 1, v),
    "block": lambda x, i, v: jaxops.set_value(x, np.s_[:, 2:4], v),
    "strided": lambda x, i, v: jaxops.set_value(x, np.s_[:, ::6], v),
    "columns": lambda x, i, v: jaxops.set_value(x, np.s_[:, [5, 5]], v),
    "mask": lambda x, i, v: jaxops.set_value(x, x > 0, 1),
    "repeat": lambda x, i, v: jaxops.repeat_interleave(x, 3, 1),
    "counts": lambda x, i, v: jaxops.repeat_interleave(v, [2, 1], 1),
    "max": lambda x, i, v: jaxops.max(x, 1),
    "std": lambda x, i, v: jaxops.std(x, 1),
    "expand": lambda x, i, v: jaxops.expand(x, [2, -1, -1]),
    "sin": lambda x, i, v: jaxops.sin(x),
}
ACROSS_SHARDS = {
    "take_along_axis": lambda x, i, v: jaxops.take_along_axis(v, i, 0),
    "put_along_axis": lambda x, i, v: jaxops.put_along_axis(v, i, v * 2, 0),
    "index_select": lambda x, i, v: jaxops.index_select(x, i[:, 0]),
    "index_add": lambda x, i, v: jaxops.index_add(x, i[:, 0], 0, x),
    "index_put": lambda x, i, v: jaxops.index_put(x, (i[:, 0], i[:, 1]), v[:, 0]),
    "strided": lambda x, i, v: jaxops.set_value(x, np.s_[1::3], 0),
    "window": lambda x, i, v: jaxops.set_value(x, jax.ds(i.min(), 2), 0),
    "repeat": lambda x, i, v: jaxops.repeat_interleave(x, 2, 0),
    "counts": lambda x, i, v: jaxops.repeat_interleave(x, i[:, 0], 0, output_size=9, mode="fill"),
    "max": lambda x, i, v: jaxops.max(x, 0),
    "var": lambda x, i, v: jaxops.var(x),
    "diag": lambda x, i, v: jaxops.diag(x) * jaxops.diag(v[:, 0]).sum(),
}


@kinds
@pytest.mark.parametrize("function", ALONG_ROWS.values(), ids=ALONG_ROWS)
def test_rows_stay_on_their_devices(function, kind):
    expected = jax.jit(with_gradients(function))(X, AT, PAIRS)
    with jax.set_mesh(mesh := mesh_of(kind)):
        assert_stays_sharded(with_gradients(function), placed(mesh, (X, AT, PAIRS)), expected)


@kinds
@pytest.mark.parametrize("function", ACROSS_SHARDS.values(), ids=ACROSS_SHARDS)
def test_ops_work_along_a_sharded_axis(function, kind):
    run = jax.jit(with_gradients(function))
    expected = run(X, AT, PAIRS)
    with jax.set_mesh(mesh := mesh_of(kind)):
        assert_same(run(*placed(mesh, (X, AT, PAIRS))), expected, 1e-5)


def test_out_sharding_lays_the_result_out():
    with jax.set_mesh(mesh := mesh_of(AxisType.Explicit)):
        (x,) = placed(mesh, [X])
        result = jaxops.index_select(x, [7, 0], out_sharding=jax.P(None, "d"))
    assert result.sharding.spec == jax.P(None, "d")
    assert_same(result, X[[7, 0]])


def test_a_shared_table_sums_its_gradient_over_shards():
    mesh = mesh_of(AxisType.Auto)
    lookup = jax.shard_map(jaxops.index_select, mesh=mesh, in_specs=(jax.P(), ROWS), out_specs=ROWS)
    found, expected = (with_gradients(f)(X, AT[:, 0]) for f in (lookup, jaxops.index_select))
    assert_same(found, expected, 1e-6)


BAD = np.where(np.arange(8)[:, None] == 5, 99, AT).astype("int32")
checked = pytest.mark.parametrize("name", ["take_along_axis", "put_assign"])


@kinds
@checked
def test_a_bad_index_on_one_shard_raises_everywhere(name, kind):
    step = jax.jit(jax.value_and_grad(lambda *a: ALONG_ROWS[name](*a).sum()))
    with jax.set_mesh(mesh := mesh_of(kind)):
        for _ in range(20):
            raises_at_run_time("holds 99", step, *placed(mesh, (X, BAD, PAIRS)))
        assert np.isfinite(step(*placed(mesh, (X, AT, PAIRS)))[0])


@checked
def test_under_shard_map_a_bad_index_is_logged_and_gives_nan(name, caplog):
    def total(*args):
        return jax.lax.psum(ALONG_ROWS[name](*args).sum(), "d")

    loss = jax.shard_map(total, mesh=mesh_of(AxisType.Auto), in_specs=ROWS, out_specs=jax.P())
    with caplog.at_level(logging.ERROR, "jaxops"):
        value, gradient = jax.block_until_ready(jax.jit(jax.value_and_grad(loss))(X, BAD, PAIRS))
    assert np.isnan(value)
    assert np.isnan(gradient[5]).any()
    assert "holds 99" in caplog.text
