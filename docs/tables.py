"""Keeps the measured tables of the README and the performance page in step with results.json.

    python docs/tables.py add REPORT.json...   merge reports of `python -m jaxops bench --json`
    python docs/tables.py                      rewrite the tables and redraw speed.png

A table stands between the lines `<!-- table: NAME -->` and `<!-- end -->`.
"""

import argparse
import json
import re
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from packaging.version import Version
from tabulate import tabulate

ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(ROOT))  # this clone's arithmetic, whatever is installed

from jaxops.bench.cases import FAMILIES, VARIANTS  # noqa: E402
from jaxops.bench.chart import chart  # noqa: E402
from jaxops.bench.report import format_number, format_time, summaries, summary  # noqa: E402
from jaxops.bench.results import Row, Timing, by_family, counted  # noqa: E402

RESULTS, CHART = ROOT / "docs/results.json", ROOT / "docs/speed.png"
PAGES = [ROOT / "README.md", ROOT / "docs/performance.md"]

Record = dict[str, Any]
Runs = dict[tuple[str, int], list[Row]]  # by JAX version and seed, in ascending order
Line = dict[str, str]

_KEY = ("jax", "seed", "variant", "backward", "op", "workload")
_BLOCK = re.compile(r"(<!-- table: (\S+) -->)(?:(?!<!-- table:).)*?(<!-- end -->)", re.S)


def add(reports: Sequence[Path], results: Path) -> None:
    records = json.loads(results.read_text("utf-8")) if results.exists() else []
    for path in reports:
        # Significant digits: the times span six orders of magnitude.
        report = json.loads(path.read_text("utf-8"), parse_float=lambda x: float(f"{float(x):.4g}"))
        try:
            records += [_record(report["setup"], row) for row in report["rows"]]
        except (KeyError, TypeError) as error:
            raise ValueError(f"{path} is not a report of `bench --json`: {error!r}") from None
    latest = {tuple(record[name] for name in _KEY): record for record in records}
    lines = [json.dumps(r, ensure_ascii=False, separators=(",", ":")) for r in latest.values()]
    results.write_text("[\n" + ",\n".join(lines) + "\n]\n", "utf-8")


def _record(setup: Record, row: Record) -> Record:
    timings = {
        library: {name: value for name, value in timing.items() if value is not None}
        for library, timing in row["timings"].items()
    }
    fields = setup | row
    return {name: fields[name] for name in (*_KEY, "has_gradient")} | {"timings": timings}


def load(results: Path) -> Runs:
    runs: Runs = {}
    for record in json.loads(results.read_text("utf-8")):
        run = record.pop("jax"), record.pop("seed")
        record["timings"] = {name: Timing(**t) for name, t in record["timings"].items()}
        runs.setdefault(run, []).append(Row(**record))
    return {run: runs[run] for run in sorted(runs, key=lambda run: (Version(run[0]), run[1]))}


def _standard(runs: Runs, family: str) -> Runs:
    """A family's standard rows, forward plus backward, in the runs that have any."""
    found = {run: by_family(counted(rows, "standard", True)) for run, rows in runs.items()}
    return {run: groups[family] for run, groups in found.items() if family in groups}


def _figures(rows: Sequence[Row]) -> Line:
    """The benchmark's summary of `rows`, as cells."""
    found = summary(rows)
    cells = {"time / floor": format_number(found["time / floor"])}
    # A run of jax.numpy alone says nothing about the fastest peer.
    with_peers = all(len(row.peers) > 1 for row in rows)
    for name, known in (("vs jax.numpy", True), ("vs fastest", with_peers)):
        cells[name] = cells[f"worst {name}"] = "-"
        if known and found[name]:
            cells[name] = format_number(found[name])
            worst = format_number(found[f"worst {name}"])
            cells[f"worst {name}"] = f"{worst} ({found[f'worst row {name}']})"
    return cells


def families(runs: Runs) -> Iterator[Line]:
    for family, (title, _) in FAMILIES.items():
        line = {}
        for (jax, seed), rows in _standard(runs, family).items():
            if seed == 0:
                figures = _figures(rows)
                line[f"JAX {jax}: vs jax.numpy"] = figures["vs jax.numpy"]
                line[f"JAX {jax}: vs fastest peer"] = figures["vs fastest"]
        if line:
            yield {"family": title} | line


def seeds(runs: Runs) -> Iterator[Line]:
    standard = {family: _standard(runs, family) for family in FAMILIES}
    columns = sorted({seed for found in standard.values() for _, seed in found})
    for family, found in standard.items():
        for jax in dict.fromkeys(jax for jax, seed in found if seed):
            by_seed = {seed: rows for (version, seed), rows in found.items() if version == jax}
            means = {f"seed {s}": _figures(by_seed.get(s, []))["vs fastest"] for s in columns}
            worst = _figures([row for rows in by_seed.values() for row in rows])["worst vs fastest"]
            yield {"family": FAMILIES[family][0], "JAX": jax, **means, "worst row": worst}


def variants(runs: Runs) -> Iterator[Line]:
    lines = []
    for (jax, seed), rows in runs.items():
        for record in summaries(rows):
            variant, family, backward = record["variant"], record["family"], record["pass"] != "fwd"
            group = by_family(counted(rows, variant, backward))[family]
            if variant == "standard" and backward:
                continue
            # Another family's forward run says nothing about this one's ops with a gradient.
            if not backward and not any(row.has_gradient for row in group):
                continue
            notes = ["forward"] * (not backward) + [f"seed {seed}"] * (seed != 0)
            line = {"variant": ", ".join([variant, *notes]), "family": FAMILIES[family][0]}
            figures = _figures(group)
            del figures["time / floor"]
            order = list(VARIANTS).index(variant), not backward, seed, list(FAMILIES).index(family)
            lines.append((order, line | {"JAX": jax} | figures))
    return (line for _, line in sorted(lines, key=lambda pair: pair[0]))


def matrices(runs: Runs) -> Iterator[Line]:
    for (jax, seed), rows in runs.items():
        for variant, dtype in (("standard", "float32"), ("float64", "float64")):
            if group := by_family(counted(rows, variant, True)).get("linalg"):
                single = [row for row in group if row.workload.startswith("1 of ")]
                batches, large = _figures([r for r in group if r not in single]), _figures(single)
                yield {"JAX": jax, "seed": str(seed), "dtype": dtype} | {
                    "batches vs fastest": batches["vs fastest"],
                    "worst batch": batches["worst vs fastest"],
                    "one matrix vs jax.numpy": large["vs jax.numpy"],
                    "worst matrix": large["worst vs jax.numpy"],
                }


def workloads(runs: Runs) -> Iterator[Line]:
    for family, (title, _) in FAMILIES.items():
        lines: dict[tuple[str, str], Line] = {}
        for (jax, seed), rows in _standard(runs, family).items():
            for row in rows if seed == 0 else []:
                figures, theirs = _figures([row]), row.timings["jax.numpy"]
                if theirs.problem:
                    figures["vs jax.numpy"] = format_time(theirs)
                line = lines.setdefault((row.op, row.workload), {})
                line[f"{jax}: ms"] = format_time(row.timings["jaxops"])
                for name in ("vs jax.numpy", "vs fastest", "time / floor"):
                    line[f"{jax}: {name}"] = figures[name]
        if lines:
            yield {"op": f"**{title}**"}
        for op, workload in sorted(lines, key=lambda key: key[0]):
            yield {"op": op, "workload": workload} | lines[op, workload]


TABLES = {table.__name__: table for table in (families, seeds, variants, matrices, workloads)}


def rewritten(text: str, runs: Runs) -> str:
    def block(match: re.Match[str]) -> str:
        start, name, end = match.groups()
        if name not in TABLES:
            raise ValueError(f"there is no table {name!r}; the tables are {', '.join(TABLES)}")
        table = tabulate(list(TABLES[name](runs)), "keys", "github", disable_numparse=True)
        # Without padding, one new figure changes one line.
        table = re.sub("-{4,}", "---", re.sub(" +", " ", table))
        return f"{start}\n\n{table}\n\n{end}"

    text, blocks = _BLOCK.subn(block, text)
    if blocks != text.count("<!-- table:"):
        raise ValueError("every <!-- table: NAME --> needs its <!-- end -->")
    return text


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    adding = parser.add_subparsers(dest="command").add_parser("add")
    adding.add_argument("reports", nargs="+", type=Path, metavar="REPORT.json")
    options = parser.parse_args(argv)
    try:
        if options.command:
            return add(options.reports, RESULTS)
        runs = load(RESULTS)
        for page in PAGES:
            page.write_text(rewritten(page.read_text("utf-8"), runs), "utf-8")
        charted = [counted(rows, "standard", True) for (_, seed), rows in runs.items() if not seed]
        chart(next(filter(None, reversed(charted)), [])).savefig(CHART)  # the newest JAX
    except (ValueError, OSError) as error:
        parser.error(str(error))


if __name__ == "__main__":
    main()
