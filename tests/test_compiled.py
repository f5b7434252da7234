"""What the ops compile to, and when."""

import gc
import re
import subprocess
import sys
from collections import Counter

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from support import (
    bound_samples,
    headline_first,
    on_cpu,
    quickly_compiled,
    with_gradients,
)

import jaxops
from grads._core import bounded_jit
from grads._rules.indexing.assign import AssignBlock
from grads._rules.indexing.points import Gather
from grads._rules.indexing.repeat import Repeat

pytestmark = quickly_compiled


@on_cpu
@headline_first
def test_no_host_callback_on_cpu_or_without_runtime_checks(op):
    for function, operands in bound_samples(op):
        run = jax.jit(with_gradients(function))
        assert "callback" not in run.lower(*operands).as_text()
        with jaxops.runtime_checks(False), jaxops.implementation("reference"):
            assert "callback" not in run.lower(*operands).as_text()


@on_cpu
@headline_first
def test_the_callbacks_of_the_reference_lie_only_in_the_error_branch(op):
    for function, operands in bound_samples(op):
        batch = [x[None] for x in operands]
        with jaxops.implementation("reference"):
            lowered = jax.jit(jax.vmap(with_gradients(function))).lower(*batch)
        if "callback" not in lowered.as_text():
            continue
        text = lowered.compile().as_text()
        holders = re.findall(
            r"^(?:ENTRY )?(%\S+) .*\{\n(?:  .*\n)*?  .*python_cpu_callback", text, re.M
        )
        assert holders
        assert {*holders} <= {*re.findall(r"branch_computations=\{%\S+, (%[^\s}]+)\}", text)}


@pytest.mark.parametrize(
    ("kernel", "function"),
    [
        (Gather, lambda x: jaxops.take_along_axis(x, [2, 0, 1], 0)),
        (AssignBlock, lambda x: jaxops.set_value(x, np.s_[1:], x[:2])),
        (Repeat, lambda x: jaxops.repeat_interleave(x, 2)),
    ],
    ids=["take_along_axis", "set_value", "repeat_interleave"],
)
def test_grad_runs_the_custom_backward_and_jvp_does_not(kernel, function, monkeypatch):
    def derivatives():
        jax.clear_caches()
        total, x = lambda x: function(x).sum(), jnp.arange(3.0)
        return jax.grad(total)(x), jax.jacfwd(total)(x)

    reverse, forward = derivatives()
    right = kernel.backward
    monkeypatch.setattr(kernel, "backward", lambda *a: jax.tree.map(lambda x: 7 * x, right(*a)))
    found = derivatives()
    jax.clear_caches()
    np.testing.assert_array_equal(found, [7 * reverse, forward])


def test_warm_eager_calls_do_not_recompile(caplog):
    def calls(n):
        x = jnp.full((4, 4), n, "float32")
        jaxops.take_along_axis(x, np.full((4, 1), n), 1)
        jaxops.set_value(x, np.s_[n, n : n + 2], float(n))
        jaxops.set_value(x, np.s_[[0, n], ::2], n)
        jaxops.set_value(x, np.arange(4) > n, 0.0)
        jaxops.repeat_interleave(x, 2, 1)
        jaxops.repeat_interleave(x, [n, 3 - n, 0, 1], 1)
        jax.grad(lambda x: jaxops.index_select(x, [n]).sum())(x)

    with jax.log_compiles():
        calls(1)
        assert "Compiling" in caplog.text
        caplog.clear()
        calls(2)
    assert "Compiling" not in caplog.text


@pytest.mark.parametrize("subscript", [lambda t: jax.ds(t, 1), lambda t: t, lambda t: t[None]])
@pytest.mark.parametrize(("dtype", "name"), [("float32", "f32"), ("bfloat16", "bf16")])
def test_a_write_into_a_donated_cache_happens_in_place(subscript, dtype, name):
    def write(cache, at):
        return jaxops.set_value(cache, np.s_[:, subscript(at)], 1.0)

    cache = jnp.zeros((4, 5000, 8), dtype)
    compiled = jax.jit(write, donate_argnums=0).lower(cache, 3).compile()
    assert compiled.memory_analysis().temp_size_in_bytes < 1000
    assert not re.search(rf"{name}\[4,5000,8\]\S* (copy|convert)\(", compiled.as_text())


@on_cpu
@pytest.mark.parametrize(
    "write",
    [
        lambda x, at: jaxops.set_value(x, np.s_[::2], x.dtype.type(1)),
        lambda x, at: jaxops.put_along_axis(x, at, 1, 1, "add"),
    ],
)
def test_a_large_write_is_in_place_unless_the_caller_keeps_the_array(write):
    def is_in_place(function, **options):
        lowered = jax.jit(function, **options).lower(x, at)
        assert " copy(" not in lowered.compile().as_text().partition("ENTRY")[2]
        return "output_operand_aliases" in lowered.as_text()

    x, at = jnp.zeros((300, 400), "float32"), jnp.zeros((300, 200), "int32")
    assert is_in_place(write, donate_argnums=0)
    assert is_in_place(lambda x, at: write(x + 1, at))
    assert not is_in_place(write)
    assert write(x, at).any()
    assert not x.any()


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize("axis", [0, 1])
def test_the_gradient_of_a_gather_needs_no_scratch_for_its_indices(dtype, axis):
    def pull_back(x, at, cotangent):
        return jax.vjp(lambda x: jaxops.take_along_axis(x, at, axis), x)[1](cotangent)

    x, at = jnp.zeros((500, 400), dtype), jnp.zeros((500, 400), int)
    assert jax.jit(pull_back).lower(x, at, x).compile().memory_analysis().temp_size_in_bytes < 1000


def test_import_is_light_and_leaves_the_configuration_alone():
    script = """
import sys, jax
before, loaded = dict(jax.config.values), set(sys.modules)
import jaxops
jaxops.sin(1.0), jaxops.linspace(0, 1, 3)
assert {k: jax.config.values[k] for k in before} == before
print(*sorted({name.split(".")[0] for name in set(sys.modules) - loaded}))
"""
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert {*loaded} - sys.stdlib_module_names <= {"grads", "jax", "jaxlib", "jaxops", "numpy"}


@pytest.mark.parametrize(
    "function",
    [
        lambda x, n: jaxops.repeat_interleave(x, n, 0, output_size=16, mode="fill"),
        lambda x, n: jaxops.index_select(x, n[:16]),
    ],
)
def test_an_array_that_a_batch_shares_is_not_copied_for_each_row(function):
    x, counts = jax.ShapeDtypeStruct((5000, 512), "f4"), jax.ShapeDtypeStruct((256, 5000), "i4")
    gradient = jax.jit(jax.grad(lambda *a: (jax.vmap(function, (None, 0))(*a) ** 2).sum()))
    assert gradient.lower(x, counts).compile().memory_analysis().temp_size_in_bytes < 30e6


def test_an_eager_loop_over_new_shapes_keeps_few_programs(monkeypatch):
    monkeypatch.setattr(bounded_jit, "MAX_PROGRAMS", 4)
    monkeypatch.setattr(bounded_jit, "_programs", Counter())
    x, client = jnp.ones(2), jax.devices()[0].client
    gc.collect()
    before = len(client.live_executables())
    for count in range(12):
        assert jaxops.repeat_interleave(x, [count, 1]).shape == (count + 1,)
    gc.collect()
    assert len(client.live_executables()) - before <= 4
