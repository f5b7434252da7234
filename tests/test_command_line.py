import json
import os

import pytest

from jaxops import registry
from jaxops.__main__ import main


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
        ("bench sine", "The whole steps are"),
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


def bench(arguments, capsys, monkeypatch):
    monkeypatch.setattr(os, "environ", dict(os.environ))
    assert main(["bench", "--variant", "small", "--json", *arguments]) == 0
    return json.loads(capsys.readouterr().out)["rows"]


def test_bench_reports_and_draws(tmp_path, capsys, monkeypatch):
    chart = tmp_path / "chart.svg"
    rows = bench(["sin", "--forward", "--chart", str(chart)], capsys, monkeypatch)
    assert [row["backward"] for row in rows] == [False, True]
    times = rows[1]["timings"]
    assert rows[1]["speedup"] == times["jax.numpy"]["seconds"] / times["jaxops"]["seconds"]
    assert "<svg" in chart.read_text()


@pytest.mark.peers
def test_every_workload_runs_and_agrees_with_pytorch(capsys, monkeypatch):
    rows = bench(["--peers", "torch", "--seed", "1"], capsys, monkeypatch)
    assert {row["op"] for row in rows} >= {*registry.OPS}
    assert [row for row in rows if row["timings"]["torch"]["problem"]] == []
