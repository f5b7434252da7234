import json
import os
import signal
import subprocess
import sys
import time
from importlib import metadata

import pytest
from support import COMMON_DTYPES, every_op
from tqdm import tqdm

from jaxops import registry
from jaxops.__main__ import main
from jaxops.bench import measure
from jaxops.bench.results import Row, Timing


def test_ops_prints_the_table(capsys):
    assert main(["ops"]) == 0
    assert capsys.readouterr().out.strip() == registry.dtype_table()


@pytest.mark.parametrize("command", [[], ["check"], ["bench"], ["ops"]])
def test_help(command, capsys):
    with pytest.raises(SystemExit, match="0"):
        main([*command, "--help"])
    assert "usage: jaxops" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("check sine", "Did you mean 'sin'"),
        ("bench sine", "The families and whole steps are: headline"),
        ("check max --dtype complex64", "the dtypes of max are"),
        ("check sin --device tpu:3", "no device 'tpu:3'"),
        ("check sin --impl no_such_module:f", "cannot load"),
        ("check --impl math:sin", "exactly one OP"),
        ("check --seed -1", "whole number"),
        ("bench sin --chart no/such/folder.png", "folder that exists"),
    ],
)
def test_bad_arguments_are_explained(arguments, message, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(arguments.split())
    assert message in capsys.readouterr().err


def test_check_passes_a_right_function_and_fails_a_wrong_one(capsys):
    arguments = ["check", "sin", "--dtype", "float32", "--device", "cpu:1", "--impl"]
    assert main([*arguments, "jax.numpy:sin"]) == 0
    assert "1 passed, 0 failed" in capsys.readouterr().out
    assert main([*arguments, "jax.numpy:tanh", "--json"]) == 1
    (record,) = json.loads(capsys.readouterr().out)
    assert not record["passed"]
    assert record["dtypes"]["float32"]["value_error"] > 1e-3


@pytest.mark.slow
@every_op
def test_check_passes_in_the_common_dtypes_and_every_implementation(op, capsys):
    """With XLA's own settings, which most other tests of every op give up for speed."""
    dtypes = [f"--dtype={dtype}" for dtype in COMMON_DTYPES if dtype in op.dtypes]
    assert main(["check", op.name, *dtypes]) == 0, capsys.readouterr().out


def bench(arguments, capsys, monkeypatch):
    monkeypatch.setattr(os, "environ", dict(os.environ))
    assert main(["bench", "--variant", "small", "--json", *arguments]) == 0
    return json.loads(capsys.readouterr().out)["rows"]


def test_bench_reports_and_draws(tmp_path, capsys, monkeypatch):
    chart = tmp_path / "chart.svg"
    rows = bench(["sin", "arange", "--forward", "--chart", str(chart)], capsys, monkeypatch)
    assert [row["backward"] for row in rows] == [False, True, False]
    assert [row["has_gradient"] for row in rows] == [True, True, False]
    times = rows[1]["timings"]
    assert rows[1]["speedup"] == times["jax.numpy"]["seconds"] / times["jaxops"]["seconds"]
    assert "<svg" in chart.read_text()


@pytest.fixture
def finished_run(monkeypatch):
    timings = dict.fromkeys(["jaxops", "jax.numpy", "floor"], Timing(1.0, 0.0))
    rows = [Row("sin", "2×2", "standard", True, timings)]
    monkeypatch.setattr("jaxops.__main__.measure", lambda *_: rows)


def test_the_report_needs_no_package_metadata(finished_run, capsys, monkeypatch):
    monkeypatch.setattr(metadata, "version", lambda _: metadata.distribution("no-such-package"))
    assert main(["bench", "sin"]) == 0
    assert "jaxops unknown" in capsys.readouterr().out


def test_the_report_gives_its_seed_and_families(finished_run, capsys):
    assert main(["bench", "elementwise", "--seed", "7", "--json"]) == 0
    printed = json.loads(capsys.readouterr().out)
    assert printed["setup"]["seed"] == 7
    assert [record["family"] for record in printed["summary"]] == ["elementwise"]


def test_the_report_suits_any_encoding(finished_run, capsys):
    sys.stdout.reconfigure(encoding="ascii")
    assert main(["bench", "sin"]) == 0
    assert "2?2" in capsys.readouterr().out


def test_the_report_outlives_a_failed_chart(finished_run, tmp_path, capsys, monkeypatch):
    monkeypatch.setitem(sys.modules, "jaxops.bench.chart", None)
    with pytest.raises(SystemExit, match="2"):
        main(["bench", "sin", "--chart", str(tmp_path / "chart.svg")])
    printed = capsys.readouterr()
    assert "2×2" in printed.out
    assert "chart.svg was not drawn" in printed.err


@pytest.mark.parametrize("terminal", [False, True])
@pytest.mark.parametrize("command", ["check sin --dtype int8 --modes none", "bench sin"])
def test_progress_shows_only_on_a_terminal(command, terminal, capsys, monkeypatch):
    def at_once(*args, **kwargs):
        return tqdm(*args, **kwargs | {"delay": 0})

    monkeypatch.setattr("jaxops.__main__.tqdm", at_once)
    monkeypatch.setattr(measure, "tqdm", at_once)
    monkeypatch.setattr("jaxops.__main__.cases", lambda *_: [])
    monkeypatch.setattr(sys.stderr, "isatty", lambda: terminal)
    assert main(command.split()) == 0
    assert bool(capsys.readouterr().err) == terminal


def test_a_closed_pipe_ends_quietly():
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-m", "jaxops", "ops"]
    with open(writer) as pipe:
        done = subprocess.run(command, stdout=pipe, stderr=subprocess.PIPE, timeout=60)
    assert (done.returncode, done.stderr) == (141, b"")


# Says when the work has begun: for bench, once a worker exists.
ANNOUNCING = """
import multiprocessing.pool, signal, sys
import jaxops.__main__ as program

def announced(function):
    return lambda *args, **kwargs: print(flush=True) or function(*args, **kwargs)

program.check_op = announced(program.check_op)
multiprocessing.pool.Pool.apply = announced(multiprocessing.pool.Pool.apply)
signal.signal(signal.SIGINT, signal.default_int_handler)  # a test runner may have it ignored
sys.exit(program.main())
"""


@pytest.mark.parametrize(("command", "status"), [("check", -signal.SIGINT), ("bench", 130)])
def test_ctrl_c_ends_quietly(command, status):
    with subprocess.Popen(
        [sys.executable, "-c", ANNOUNCING, command],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        start_new_session=True,
    ) as process:
        try:
            process.stdout.readline()
            time.sleep(0.3)  # the worker is now importing JAX
            os.killpg(process.pid, signal.SIGINT)  # as a terminal does
            _, errors = process.communicate(timeout=60)  # returns once the workers are gone too
        finally:
            process.kill()
    assert (process.returncode, errors) == (status, b"")


@pytest.mark.peers
def test_every_workload_runs_and_agrees_with_pytorch(capsys, monkeypatch):
    monkeypatch.setattr(measure, "ROUNDS", 1)
    rows = bench(["--peers", "torch", "--seed", "1", "--time-limit", "60"], capsys, monkeypatch)
    assert {row["op"] for row in rows} >= {*registry.OPS}
    assert [row for row in rows if row["timings"]["torch"]["problem"]] == []
