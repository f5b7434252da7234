"""Batches that are cut into pieces, sharded, exported, or run side by side."""

import os
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pytest
from jax.sharding import AxisType
from linalg_cases import MANY, assert_close, regular, slow, value_and_gradient, widest
from support import on_cpu, quickly_compiled

from grads._core.jax_traits import LAPACK_CAN_DEADLOCK
from grads._core.kernel import Target
from grads._kernels import select
from jaxops import implementation, linalg

pytestmark = quickly_compiled


def eliminations(a):
    return linalg.inv(a), linalg.det(a), linalg.slogdet(a)[1], linalg.solve(a, a[..., :1] ** 2)


def decompositions(a):
    u, s, vh = linalg.svd(a)
    return (u * s[..., None, :] ** 2) @ vh, linalg.pinv(a), linalg.cond(a)


def shared_matrix(a):
    return linalg.solve(regular(1, a.shape[-1])[0], a)


def assert_same(found, expected):
    for ours, plain in zip(*map(jax.tree.leaves, (found, expected)), strict=True):
        np.testing.assert_allclose(ours, plain, atol=1e-4 * abs(plain).max())


@pytest.mark.parametrize(("count", "n"), [slow(7, 50), (9001, 5), slow(1201, 14)])
def test_every_piece_of_a_long_batch_is_computed(count, n):
    a = regular(count, n)
    assert_close(linalg.inv(a), np.linalg.inv(widest(a)), 1e-5)
    np.testing.assert_allclose(
        linalg.svdvals(a * np.arange(1, count + 1, dtype="f")[:, None, None])[:, 0],
        2 * np.arange(1, count + 1),
        1e-5,
    )


@on_cpu
@pytest.mark.parametrize(
    ("function", "n", "axis_type"),
    [
        (eliminations, 3, AxisType.Explicit),
        slow(eliminations, 5, AxisType.Auto),
        slow(eliminations, 34, AxisType.Explicit),
        slow(decompositions, 3, AxisType.Explicit),
        slow(decompositions, 10, AxisType.Auto),
        slow(shared_matrix, 5, AxisType.Auto),
    ],
)
def test_a_sharded_batch_and_its_gradient_need_no_all_gather(function, n, axis_type):
    def run(a):
        results, pull_back = jax.vjp(function, a)
        return results, pull_back(results)

    a = regular(MANY, n).reshape(2, -1, n, n)
    expected = jax.device_get(jax.jit(run)(a))
    with jax.set_mesh(jax.make_mesh((4,), ("batch",), (axis_type,), devices=jax.devices("cpu"))):
        sharded = jax.device_put(a, jax.P(None, "batch"))
        compiled = jax.jit(run).lower(sharded).compile()
        assert "all-gather" not in compiled.as_text()
        assert_same(jax.device_get(compiled(sharded)), expected)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("function", "n"), [(eliminations, 5), (decompositions, 3), (eliminations, 26)]
)
def test_export_with_a_symbolic_batch(function, n):
    run = jax.jit(jax.grad(lambda a: sum(x.sum() for x in function(a))))
    shape = jax.ShapeDtypeStruct(jax.export.symbolic_shape(f"b, {n}, {n}"), "float32")
    exported = jax.export.export(run, platforms=("cpu", "cuda", "tpu"))(shape)
    assert_same(exported.call(regular(3, n)), run(regular(3, n)))


def test_the_elimination_of_other_platforms_gives_the_same_results():
    def solutions(target, a):
        kinds = "inverse", "inverse_transposed"
        return [select.run("eliminate", target, a, None, kind) for kind in kinds]

    a = regular(2, 6)
    expected = np.linalg.inv(widest(a))
    assert_same(jax.jit(solutions, static_argnums=0)(Target(cpu=False), a), [expected, expected.mT])


def test_the_forced_loop_solves_with_a_shared_matrix():
    a = regular(3, 5)
    with implementation("looped"):
        assert_close(shared_matrix(a), np.linalg.solve(widest(regular(1, 5)), widest(a)), 1e-5)


@on_cpu
@pytest.mark.skipif(not LAPACK_CAN_DEADLOCK, reason="this JAX takes whole batches")
@pytest.mark.parametrize("name", ["auto", "reference", "unrolled"])
def test_lapack_gets_small_pieces_whatever_is_forced(name):
    with implementation(name):
        text = jax.jit(linalg.det).lower(regular(53, 50)).as_text()
    calls = [line for line in text.splitlines() if "@lapack_" in line]
    assert calls
    assert not any("53x50x50" in line for line in calls)


def run_side_by_side(n):
    """Independent calls, each with enough work that jaxlib would spread it over its threads."""

    def independent(a, b, c, d):
        factor = linalg.cholesky(c @ c.mT)
        return (
            linalg.solve(a, a**2),
            linalg.inv(b),
            linalg.qr(b),
            factor,
            linalg.svdvals(d),
            linalg.eigh(d),
        )

    run = jax.jit(value_and_gradient(independent))
    a = jax.device_put(regular(max(500_000 // n**3, 4), n))
    batches = a, a * 2, a * 3, a[: max(len(a) // 8, 2)]
    with implementation("reference"):
        for _ in range(200):
            results = jax.block_until_ready(run(*batches))
    assert all(np.isfinite(x).all() for x in jax.tree.leaves(results))


@on_cpu
@pytest.mark.parametrize("n", [50, slow(8)])
def test_independent_calls_never_deadlock_on_two_cores(n):
    program = f"""
import os
if hasattr(os, "sched_setaffinity"):
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
import {Path(__file__).stem} as tests
tests.run_side_by_side({n})
"""
    # More devices would bring more threads.
    environment = {**os.environ, "XLA_FLAGS": "", "JAX_NUM_CPU_DEVICES": "1"}
    environment["PYTHONPATH"] = os.pathsep.join([str(Path(__file__).parent), *sys.path])
    subprocess.run([sys.executable, "-c", program], env=environment, timeout=120, check=True)
