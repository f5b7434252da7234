"""When and how a failed check reaches the user."""

import dataclasses
import inspect
import logging
import subprocess
import sys
import threading

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.experimental import checkify
from jax.sharding import NamedSharding
from support import RUN_TIME_ERRORS, assert_same, quickly_compiled, raises_at_run_time

import jaxops
from grads._core import kernel

pytestmark = quickly_compiled

X, GOOD, BAD = np.float32([10, 20, 30]), np.int32([0, 1]), np.int32([0, 7])
MESH = jax.make_mesh((2,), ("d",), (jax.sharding.AxisType.Auto,), devices=jax.devices("cpu")[:2])
EAGER = {
    "plain": lambda f: f,
    "grad": lambda f: jax.grad(lambda x: f(x).sum()),
    "vmap": jax.vmap,
}


@pytest.mark.parametrize("transform", EAGER.values(), ids=EAGER)
def test_an_eager_call_raises_while_its_operand_is_being_computed(transform):
    w = jnp.ones((600, 600))
    transform(lambda x: jaxops.index_select(x, GOOD))(w)
    with pytest.raises(IndexError, match="holds 500000"):
        transform(lambda x: jaxops.index_select(x, np.int32([0, 500000])))(w @ w)


def test_an_eager_call_raises_on_a_sharded_operand():
    x = jax.device_put(jnp.ones((4, 2)), NamedSharding(MESH, jax.P("d")))
    with pytest.raises(IndexError, match="holds 7"):
        jaxops.index_select(x, BAD)


def test_the_error_of_a_jitted_function_names_the_line():
    @jax.jit
    def both(first, second):
        a = jaxops.index_select(X, first)
        return a + jaxops.index_select(X, second, name="latter")

    line = inspect.currentframe().f_lineno
    raises_at_run_time(f"{__file__}:{line - 3}:", both, BAD, GOOD)
    raises_at_run_time(f"{__file__}:{line - 2}:", both, GOOD, BAD)
    raises_at_run_time("name='latter'", both, GOOD, BAD)


def test_under_vmap_the_error_explains_guarded_indices():
    def guarded(at, **options):
        return lax.cond(at < 3, lambda: jaxops.index_select(X, at, **options)[0], lambda: X[0])

    with pytest.raises(RUN_TIME_ERRORS, match=r'cond runs both branches.*mode="fill"'):
        jax.jit(jax.vmap(guarded))(BAD).block_until_ready()
    assert jax.vmap(lambda at: guarded(at, mode="fill"))(BAD).tolist() == [10, 10]
    with pytest.raises(IndexError) as raised:
        jaxops.index_select(X, BAD)
    assert "vmap" not in str(raised.value)


def test_export_names_the_remedy():
    with pytest.raises(NotImplementedError, match=r"index_select: .*runtime_checks\(False\)"):
        jax.export.export(jax.jit(jaxops.index_select))(X, GOOD)


def test_checks_can_be_turned_off_in_every_thread():
    results = []
    jaxops.set_runtime_checks(False)
    try:
        thread = threading.Thread(target=lambda: results.append(jaxops.index_select(X, BAD)))
        thread.start()
        thread.join()
        with jaxops.runtime_checks(True), pytest.raises(IndexError):
            jaxops.index_select(X, BAD)
    finally:
        jaxops.set_runtime_checks(True)
    assert_same(results, [np.float32([10, np.nan])])


def by_shard_map(function):
    return jax.jit(jax.shard_map(function, mesh=MESH, in_specs=jax.P("d"), out_specs=jax.P("d")))


def by_pmap(function):
    return lambda at: jax.pmap(function, devices=[*MESH.devices])(at[:, None])[:, 0]


shards = pytest.mark.parametrize("spread", [by_shard_map, by_pmap])


@shards
def test_a_shard_logs_and_gives_nan(spread, caplog):
    with caplog.at_level(logging.ERROR, "jaxops"):
        assert_same(spread(lambda at: jaxops.index_select(X, at))(BAD), np.float32([10, np.nan]))
    assert "holds 7" in caplog.text


@shards
@pytest.mark.parametrize("dtype", ["bool", "uint8", "key"])
def test_a_shard_raises_if_every_value_of_the_dtype_is_plausible(spread, dtype):
    def read(at):
        if dtype != "key":
            return jaxops.index_select(X.astype(dtype), at)
        return jax.random.key_data(jaxops.index_select(jax.random.split(jax.random.key(0)), at))

    raises_at_run_time("holds 7", spread(read), BAD)


def test_where_a_raise_is_swallowed_results_and_gradients_are_nan(monkeypatch, caplog):
    def like_a_tpu(*fields):
        return dataclasses.replace(target(*fields), can_raise=False)

    def swallowing(self, function):
        def swallow(*args):
            with pytest.raises(IndexError):
                function(*args)

        object.__setattr__(self, "function", swallow)

    target = kernel.Target
    monkeypatch.setattr(kernel, "Target", like_a_tpu)
    monkeypatch.setattr(kernel.HostCall, "__init__", swallowing)
    for op in (jaxops.index_select, lambda x, at: jaxops.set_value(x, at, 0)):
        step = jax.jit(jax.value_and_grad(lambda x, at, op=op: op(x, at).sum()))
        with jaxops.implementation("reference"):
            assert np.isfinite(step(X, GOOD)[0])
            value, gradient = step(X, BAD)
        assert np.isnan(value)
        assert np.isnan(gradient).any()
    assert "holds 7" in caplog.text


INF = np.float32([np.inf, -np.inf])


@pytest.mark.parametrize(
    ("function", "bad"),
    [
        (jaxops.sin, INF),
        (jaxops.cos, INF),
        (jaxops.rsqrt, -X[:2]),
        (jaxops.std, INF),
        (lambda x: jaxops.index_add(X, [0, 0], 0, x), INF),
        (lambda x: jaxops.put_along_axis(0 * X, [0, 1], x, 0, "mul"), INF),
        (lambda x: jaxops.linalg.inv(jnp.diag(x)), 0 * X[:2]),
        (lambda x: jax.vjp(lambda y: jaxops.index_select(y, [0, 0]), X)[1](x), INF),
    ],
)
def test_checkify_sees_a_nan_made_inside_an_op(function, bad):
    checked = jax.jit(checkify.checkify(function, checkify.float_checks))
    assert checked(X[:2])[0].get() is None
    assert "nan generated" in checked(bad)[0].get()
    with jax.debug_nans(True), pytest.raises(FloatingPointError, match=r"invalid value \(nan\)"):
        jax.block_until_ready(jax.jit(function)(bad))


def test_debug_infs_sees_an_infinity_made_inside_an_op():
    with jax.debug_infs(True), pytest.raises(FloatingPointError, match=r"\(inf\).*rsqrt"):
        jaxops.rsqrt(0 * X)


def test_checkify_leaves_a_bad_index_to_raise():
    checked = jax.jit(checkify.checkify(jaxops.index_select, checkify.index_checks))
    assert checked(X, GOOD)[0].get() is None
    raises_at_run_time("holds 7", checked, X, BAD)


def test_a_failed_check_consumes_a_donated_buffer_and_a_drop_does_not_fail():
    def write(mode):
        return jax.jit(lambda x, at: jaxops.set_value(x, at, -1, mode=mode), donate_argnums=0)

    donated = jnp.array(X, copy=True)
    raises_at_run_time("holds 7", write("raise"), donated, BAD)
    assert donated.is_deleted()
    assert np.isfinite(write("drop")(jnp.array(X, copy=True), BAD)).all()


def test_import_needs_no_interface_that_jax_means_to_remove():
    script = """
from jax.interpreters import batching, mlir
del batching.primitive_batchers, mlir.emit_python_callback
import jax, jaxops
assert jax.vmap(jaxops.sin)(jax.numpy.zeros(2)).tolist() == [0, 0]
"""
    subprocess.run([sys.executable, "-c", script], check=True)
