"""The tables that docs/tables.py writes, from made-up reports and from the committed results."""

import importlib.util
import json
from dataclasses import replace
from pathlib import Path

import pytest

from jaxops.bench import report
from jaxops.bench.results import Row, Timing

spec = importlib.util.spec_from_file_location(
    "tables", Path(__file__).parents[1] / "docs/tables.py"
)
tables = importlib.util.module_from_spec(spec)
spec.loader.exec_module(tables)


def row(op, theirs, torch=None, variant="standard", backward=True, has_gradient=True):
    """jaxops takes 1 ms, so each peer's milliseconds are its ratio."""
    times = {"jaxops": 1, "jax.numpy": theirs, "torch": torch, "floor": 0.5}
    timings = {
        name: Timing(problem=ms) if isinstance(ms, str) else Timing(ms / 1e3, 0.0)
        for name, ms in times.items()
        if ms
    }
    return Row(op, "2×2", variant, backward, timings, has_gradient)


@pytest.fixture
def add(tmp_path, monkeypatch):
    monkeypatch.setattr(tables, "RESULTS", tmp_path / "results.json")

    def add(*rows, jax="0.10.2", seed=0):
        made_up = report.as_json(rows, seed)
        made_up["setup"]["jax"] = jax
        (tmp_path / "report.json").write_text(json.dumps(made_up))
        tables.main(["add", str(tmp_path / "report.json")])

    return add


def table(name):
    """The header and the lines."""
    text = tables.rewritten(f"<!-- table: {name} -->\n<!-- end -->", tables.load(tables.RESULTS))
    header, _, *lines = (line.strip("| ") for line in text.splitlines()[2:-2])
    return [header, *lines]


def test_a_row_replaces_only_its_like(add):
    add(row("sin", 2), row("cos", 2), row("sin", 2, backward=False), row("sin", 2, variant="small"))
    add(row("sin", 2), seed=1)
    add(row("sin", 2), jax="0.12.2")
    add(row("sin", 0.0123456))
    lines = tables.RESULTS.read_text("utf-8").splitlines()[1:-1]
    times = [json.loads(line.rstrip(","))["timings"]["jax.numpy"]["seconds"] for line in lines]
    assert times == [1.235e-5, *[0.002] * 5]


def test_a_bad_report_changes_nothing(add, tmp_path, capsys):
    add(row("sin", 2))
    before = tables.RESULTS.read_bytes()
    with pytest.raises(SystemExit, match="2"):
        tables.main(["add", str(tables.RESULTS)])
    assert "is not a report" in capsys.readouterr().err
    assert tables.RESULTS.read_bytes() == before


def test_families(add):
    add(row("sin", 8, 2), row("arange", 2, 8, backward=False, has_gradient=False), row("det", 3, 5))
    add(row("sin", 9, 9, variant="small"), row("sin", 9, 9, backward=False))
    add(row("det", 9, 9), seed=1)
    add(row("det", 7), jax="0.9.0")
    header, *lines = table("families")
    assert header.startswith("family | JAX 0.9.0: vs jax.numpy | JAX 0.9.0: vs fastest peer |")
    assert lines == [
        "linear algebra | 7.00 | - | 3.00 | 3.00",
        "elementwise, reductions, creation, layout | | | 4.00 | 2.00",
    ]


def test_seeds(add):
    add(row("det", 3, 5), row("sin", 1, 1))
    add(row("det", 9, 8), row("inv", "hung", 2), seed=7)
    assert table("seeds") == [
        "family | JAX | seed 0 | seed 7 | worst row",
        "linear algebra | 0.10.2 | 3.00 | 4.00 | 2.00 (inv: 2×2)",
    ]


def test_variants(add):
    add(row("det", 2, variant="small"), row("inv", 8, variant="small"))
    add(row("det", 9, 9), row("det", 3, 2, backward=False))
    add(row("arange", 2, 8, backward=False, has_gradient=False))
    assert table("variants")[1:] == [
        "standard, forward | linear algebra | 0.10.2"
        " | 3.00 | 3.00 (det: 2×2) | 2.00 | 2.00 (det: 2×2)",
        "small | linear algebra | 0.10.2 | 4.00 | 2.00 (det: 2×2) | - | -",
    ]


def test_batches_and_single_matrices_are_told_apart(add):
    add(row("det", 9, 4), replace(row("inv", 2, 1), workload="1 of 9×9"))
    assert table("matrices")[1:] == [
        "0.10.2 | 0 | float32 | 4.00 | 4.00 (det: 2×2) | 2.00 | 2.00 (inv: 1 of 9×9)"
    ]


def test_workloads(add):
    add(row("inv", "hung", 4))
    add(row("inv", 3, 2), jax="0.12.2")
    add(row("det", 9, 9), seed=1)
    assert table("workloads")[1:] == [
        "**linear algebra**",
        "inv | 2×2 | 1.00 | hung | 4.00 | 2.00 | 1.00 | 3.00 | 2.00 | 2.00",
    ]


def test_only_the_blocks_are_rewritten(add, tmp_path, monkeypatch):
    page = tmp_path / "page.md"
    page.write_text("a\n<!-- table: families -->\nstale\n<!-- end -->\nb\n")
    monkeypatch.setattr(tables, "PAGES", [page])
    monkeypatch.setattr(tables, "CHART", tmp_path / "speed.png")
    add(row("det", 3, 2))
    tables.main([])
    text = page.read_text()
    assert text.startswith("a\n<!-- table: families -->\n\n| family |")
    assert text.endswith("| linear algebra | 3.00 | 2.00 |\n\n<!-- end -->\nb\n")
    assert tables.CHART.exists()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("<!-- table: other -->\n<!-- end -->", "no table 'other'"),
        ("<!-- table: seeds -->\nprose\n<!-- table: families -->\n<!-- end -->", "needs its"),
    ],
)
def test_bad_markers_are_explained(text, message):
    with pytest.raises(ValueError, match=message):
        tables.rewritten(text, {})


@pytest.mark.parametrize("page", tables.PAGES, ids=lambda page: page.name)
def test_the_pages_show_the_committed_results(page):
    text = page.read_text("utf-8")
    assert text == tables.rewritten(text, tables.load(tables.RESULTS)), "run python docs/tables.py"
    assert "<!-- table:" in text
