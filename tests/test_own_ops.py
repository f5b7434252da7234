"""An op of the user's own: its record, each check, pytest, the benchmark and the shell."""

import json
import os
import subprocess
import sys
from functools import partial
from unittest import SkipTest

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.custom_batching import custom_vmap
from support import quickly_compiled

from jaxops.__main__ import main
from jaxops.bench import bench_op
from jaxops.testing import Call, Op, check_op, op_cases

pytestmark = quickly_compiled

X = np.random.default_rng(0).normal(size=(2, 3))


def sine(function, **fields):
    return Op(function, np.sin, [(X,)], **{"name": "sine", **fields})


def with_slope(slope):
    function = jax.custom_jvp(jnp.sin)
    function.defjvp(lambda x, t: (function(*x), slope(*x) * t[0]))
    return function


def with_batching_rule(rule):
    function = custom_vmap(jnp.sin)
    function.def_vmap(lambda size, batched, x: (rule(x), True))
    return function


def on_the_host(x):
    return jax.pure_callback(np.sin, x, x, vmap_method="expand_dims")


def wrong_in_a_shard(x):
    return jnp.sin(x) + bool(jax.sharding.get_abstract_mesh().manual_axes)


def failed_checks(op, **options):
    return {
        text.partition(" of ")[0].partition(": ")[2] for text in check_op(op, **options).failures
    }


def test_a_right_op_gets_every_check():
    op = sine(jnp.sin)
    checks = ["value", "gradient", "second_order", "vmap", "sharding", "export"]
    assert list(map(str, op_cases(op))) == [f"sine-float32-{check}" for check in checks]
    report = check_op(op)
    assert report
    assert not report.skipped
    assert 0 < report.dtypes["float32"].value_error < 1e-6
    assert 0 < report.dtypes["float32"].gradient_error < 1e-5


@pytest.mark.parametrize(
    ("function", "modes", "expected"),
    [
        (lambda x: jnp.sin(x) * 1.0001, (), {"eager value", "jitted value"}),
        (lambda x: jnp.sin(x).astype("float16"), (), {"eager value", "jitted value"}),
        (lambda x: jnp.sin(x) + isinstance(x, jax.core.Tracer), (), {"jitted value"}),
        (with_slope(jnp.sin), "fwd", {"gradient", "second order"}),
        (with_slope(lambda x: jax.lax.stop_gradient(jnp.cos(x))), "rev", {"second order"}),
        (with_batching_rule(lambda x: jnp.sin(x[:1] + 0 * x)), (), {"vmap", "sharding"}),
        (wrong_in_a_shard, (), {"sharding"}),
        (on_the_host, (), {"export"}),
    ],
)
def test_each_fault_fails_its_own_check(function, modes, expected):
    assert failed_checks(sine(function, modes=modes)) == expected


def test_a_gradient_that_is_wrong_only_in_a_batch():
    function = jax.custom_vjp(jnp.sin)
    batched = custom_vmap(jnp.cos)
    batched.def_vmap(lambda size, _, x: (jnp.cos(x)[::-1], True))
    function.defvjp(lambda x: (jnp.sin(x), x), lambda x, g: (g * batched(x),))
    (failure,) = check_op(sine(function, modes="rev"), checks=["gradient", "vmap"]).failures
    assert "vmap of sine(float32[2, 3]): the gradient differs" in failure


def test_a_check_may_be_skipped():
    assert check_op(sine(on_the_host, modes=(), skip="export"))


def test_arguments_as_users_give_them():
    def affine(p, x, rows, *, gain):
        return {"out": gain * (p["w"] * x)[rows], "best": x.argmax()}

    calls = [Call({"w": jnp.ones(3) / 3}, [0.5, 2, -1], np.array([2, 2]), gain=1.5)]
    op = Op(affine, affine, calls, dtypes=[jnp.bfloat16, "float64", np.complex64], modes="fwd")
    assert op.dtypes == ("bfloat16", "float64", "complex64")
    assert repr(op.calls("bfloat16")) == "[({'w': bfloat16[3]}, bfloat16[3], int64[2], gain=1.5)]"
    assert check_op(op, dtypes=op.dtypes[:2], checks=["value", "gradient", "vmap"])


def test_mixed_dtypes_and_complex_results():
    def samples(dtype):
        return [(X.astype(dtype), X.astype("float32"))]

    mixed = partial(Op, jnp.multiply, np.multiply, samples, dtypes="bfloat16")
    assert "has dtype float32, expected bfloat16" in repr(check_op(mixed(), checks="value"))
    assert check_op(mixed(result_dtype="float32"), checks="value")
    assert check_op(Op(jnp.fft.fft, np.fft.fft, [(X,)]), checks=["value", "vmap"])
    assert check_op(Op(jnp.abs, np.abs, [(X + 1j,)]), checks=["value", "gradient"])


def test_an_integer_result_must_be_exact_and_needs_no_gradient():
    def top(shift, library, x):
        return x.max(), library.argmax(x) + shift

    x = np.arange(1000.0)
    assert check_op(Op(jnp.argmax, np.argmax, [(x,)]), checks=["value", "gradient", "vmap"])
    wrong = Op(partial(top, -1, jnp), partial(top, 0, np), [(x,)], dtypes="float16")
    assert not check_op(wrong, checks="value")


def test_a_fault_in_the_reference_is_named():
    report = check_op(Op(jnp.sin, lambda: 0, [(X,)]), checks="value")
    assert "the reference raised TypeError" in repr(report)


@pytest.mark.parametrize(
    ("attempt", "error", "message"),
    [
        (lambda: Op(3, np.sin, [(X,)]), TypeError, "function must be a function"),
        (lambda: Op(jnp.sin, np.sin, [X]), TypeError, r"write \[\(x,\)\]"),
        (lambda: Op(jnp.sin, np.sin, X), TypeError, "samples must be a list of calls"),
        (lambda: Op(jnp.sin, np.sin, []), TypeError, "samples must be a list of calls"),
        (lambda: Op(jnp.sin, np.sin, [(1.0,)]), ValueError, "needs an array"),
        (lambda: sine(jnp.sin, dtypes="float" * 2), ValueError, "the dtypes of Op are"),
        (lambda: sine(jnp.sin, tolerance=-1), ValueError, "tolerance must be"),
        (lambda: check_op(sine(jnp.sin), dtypes="float16"), ValueError, "the dtypes of sine are"),
        (lambda: check_op(sine(jnp.sin, skip="pmap")), ValueError, "skip may hold .*'pmap'"),
        (lambda: check_op(sine(jnp.sin, modes="reverse")), ValueError, "modes may hold"),
        (lambda: check_op(sine(jnp.sin), checks=()), ValueError, "nothing is left"),
        (lambda: check_op(jnp.sin), TypeError, r"pass Op\(function"),
        (lambda: bench_op(sine(jnp.sin)), ValueError, "sine has no baseline"),
        (lambda: bench_op("sin"), TypeError, "python -m jaxops bench"),
    ],
)
def test_bad_input_is_refused(attempt, error, message):
    with pytest.raises(error, match=message):
        attempt()


def test_one_device_skips_sharding_and_says_so(monkeypatch):
    one = jax.devices()[:1]
    monkeypatch.setattr(jax, "devices", lambda *_: one)
    report = check_op(sine(jnp.sin), checks="sharding")
    assert "sharding not checked: it needs two devices" in str(report)
    assert "sharding not checked" in repr(report)
    with pytest.raises(SkipTest, match="JAX_NUM_CPU_DEVICES"):
        op_cases(sine(jnp.sin), checks="sharding")[0]()


@pytest.mark.parametrize("name", ["take_along_axis", pytest.param("topk", marks=pytest.mark.slow)])
def test_the_further_checks_suit_the_ops_of_jaxops(name):
    assert check_op(name, dtypes="float32", checks=["vmap", "sharding", "export"])


def test_the_benchmark_compares_results_and_gradients():
    def masked(sin, x):
        return jnp.where(x > 0, sin(x), -jnp.inf), x.argmax()

    def timed(sin, **fields):
        op = sine(partial(masked, sin), baseline=partial(masked, jnp.sin), **fields)
        return bench_op(op)

    right = timed(jnp.sin, workloads=[(np.tile(X, 5),)], dtypes="float64")
    assert right
    assert [(row.call, row.backward) for row in right.rows] == [
        ("sine(float64[2, 15])", b) for b in (False, True)
    ]
    assert all(row.speedup == row.baseline.seconds / row.op.seconds for row in right.rows)
    wrong = timed(with_slope(jnp.sin))
    assert not wrong
    assert [row.baseline.problem for row in wrong.rows] == [None, "differs"]
    assert "differs" in str(wrong)


MODULE = """
import jax, jax.numpy as jnp, numpy as np, pytest
from jaxops.testing import Op, check_op, op_cases

RIGHT = Op(jnp.sin, np.sin, [(np.ones((2, 3)),)], baseline=jnp.sin, skip="second order")
halved = jax.custom_vjp(jnp.sin)
halved.defvjp(lambda x: (jnp.sin(x), x), lambda x, g: (g * jnp.cos(x) / 2,))
WRONG = Op(halved, np.sin, RIGHT.samples, modes="rev", baseline=jnp.sin, name="halved")


def test_report():
    assert check_op(WRONG, checks=["gradient", "second order"])


@pytest.mark.parametrize("case", op_cases(WRONG, checks=["value", "gradient", "sharding"]), ids=str)
def test_cases(case):
    case()
"""


@pytest.fixture
def python(tmp_path):
    """Runs a module in a folder that holds `mine.py`, on one CPU unless it asks for more."""
    (tmp_path / "mine.py").write_text(MODULE)
    environment = {key: value for key, value in os.environ.items() if key != "JAX_NUM_CPU_DEVICES"}
    environment |= {"JAX_PLATFORMS": "cpu", "CI": "", "COLUMNS": "200"}
    options = {"cwd": tmp_path, "env": environment, "capture_output": True, "text": True}
    return lambda *arguments: subprocess.run([sys.executable, "-m", *arguments], **options)


def test_pytest_shows_the_first_failure_whole(python):
    shown = python("pytest", "-p", "no:cacheprovider", "mine.py").stdout
    (line,) = (
        x
        for x in shown.splitlines()
        if x.startswith("E") and "assert float32: gradient of halved" in x
    )
    assert "reverse mode is wrong" in line
    assert line.endswith("off by a constant factor of 0.5 (and 1 more)")
    assert "\\n" not in shown
    assert "test_cases[halved-float32-gradient]" in shown
    assert "2 failed, 1 passed, 1 skipped" in shown


def test_the_shell_starts_devices_for_sharding(python):
    done = python("jaxops", "check", "mine:RIGHT", "--check", "sharding", "--json")
    (record,) = json.loads(done.stdout)
    assert (done.returncode, record["passed"], record["dtypes"]["float32"]["skipped"]) == (
        0,
        True,
        {},
    )


def test_check_and_bench_from_the_shell(python, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    assert main(["check", "mine:WRONG", "mine:RIGHT", "--check", "gradient"]) == 1
    assert "1 passed, 1 failed" in capsys.readouterr().out
    assert main(["bench", "mine:RIGHT", "--json"]) == 0
    assert all(row["speedup"] > 0 for row in json.loads(capsys.readouterr().out)["rows"])
    assert main(["bench", "mine:WRONG"]) == 1
    assert "differs" in capsys.readouterr().out
    for arguments, message in [
        ("check mine:halved", "is no jaxops.testing.Op"),
        ("check mine:nothing", "cannot load mine:nothing"),
        ("bench mine:RIGHT sin", "timed apart"),
        ("bench mine:RIGHT --peers", "takes only --json"),
    ]:
        with pytest.raises(SystemExit, match="2"):
            main(arguments.split())
        assert message in capsys.readouterr().err
