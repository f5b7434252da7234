"""A run as Markdown tables and as JSON."""

import dataclasses
import os
import platform
from collections.abc import Sequence
from importlib import metadata
from typing import Any

import jax
from tabulate import tabulate

from jaxops.bench.results import Row, Timing, by_family, counted, mean_speedup

_PACKAGES = {"jaxops": "jaxops", "jax.numpy": "jax", "torch": "torch", "paddle": "paddlepaddle"}


def setup(rows: Sequence[Row], seed: int) -> dict[str, Any]:
    packages = [_PACKAGES[name] for name in ("jaxops", *rows[0].peers)] if rows else []
    machine = {"device": jax.devices()[0].device_kind, "machine": platform.machine()}
    return {p: _version(p) for p in packages} | machine | {"cores": os.cpu_count(), "seed": seed}


def _version(package: str) -> str:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:  # run from a clone, or installed under another name
        return "unknown"


def summary(rows: Sequence[Row]) -> dict[str, Any]:
    """The geometric means over `rows`, and the worst of them."""
    record: dict[str, Any] = {"rows": len(rows)}
    for name, peers in (("vs jax.numpy", ["jax.numpy"]), ("vs fastest", [])):
        ratios = [(x, f"{r.op}: {r.workload}") for r in rows if (x := r.speedup(*peers))]
        record[name] = mean_speedup(rows, *peers)
        record[f"worst {name}"], record[f"worst row {name}"] = min(ratios, default=(None, None))
    return record | {"time / floor": (ratio := mean_speedup(rows, "floor")) and 1 / ratio}


def summaries(rows: Sequence[Row]) -> list[dict[str, Any]]:
    """One record for each variant, pass and family."""
    # The forward row of an op without a gradient does not show that the forward pass was asked for.
    runs = dict.fromkeys((row.variant, row.backward or not row.has_gradient) for row in rows)
    return [
        {"variant": variant, "pass": _pass(backward), "family": family, **summary(group)}
        for variant, backward in runs
        for family, group in by_family(counted(rows, variant, backward)).items()
    ]


def as_json(rows: Sequence[Row], seed: int) -> dict[str, Any]:
    records = [{**dataclasses.asdict(row), "speedup": row.speedup()} for row in rows]
    return {"setup": setup(rows, seed), "rows": records, "summary": summaries(rows)}


def as_markdown(rows: Sequence[Row], seed: int) -> str:
    legend = (
        "Times are medians in ms; ± is jaxops's interquartile range. A ratio above 1 favours\n"
        "jaxops. Compile time (ms) and scratch memory (MB) are given as jaxops / jax.numpy. Means\n"
        "are geometric, over the peers that answered; ops without a gradient count in each pass."
    )
    parts = [
        ", ".join(f"{name} {value}" for name, value in setup(rows, seed).items()),
        tabulate(list(map(_cells, rows)), "keys", "github", disable_numparse=True),
        tabulate(summaries(rows), "keys", "github", floatfmt=".2f", missingval="-"),
        legend,
    ]
    failures = [
        f"FAILED {row.op}, {row.workload}: {row.timings['jaxops'].problem or 'no peer agrees'}"
        for row in rows
        if row.failed
    ]
    return "\n\n".join(parts + failures)


def _cells(row: Row) -> dict[str, str]:
    ours, theirs = row.timings["jaxops"], row.timings["jax.numpy"]
    return {
        "op": row.op,
        "workload": row.workload,
        "variant": row.variant,
        "pass": _pass(row.backward),
        **{library: format_time(timing) for library, timing in row.timings.items()},
        "±": "-" if ours.spread is None else f"{ours.spread:.0%}",
        "vs jax.numpy": format_number(row.speedup("jax.numpy")),
        "vs fastest": format_number(row.speedup()),
        "compile": " / ".join(format_number(t.compile_seconds, 1e3) for t in (ours, theirs)),
        "scratch": " / ".join(format_number(t.scratch_bytes, 1e-6) for t in (ours, theirs)),
    }


def _pass(backward: bool) -> str:
    return "fwd+bwd" if backward else "fwd"


def format_time(timing: Timing) -> str:
    return (timing.problem or format_number(timing.seconds, 1e3)).partition(":")[0]


def format_number(value: float | None, unit: float = 1) -> str:
    if value is None:
        return "-"
    value *= unit
    return f"{value:.{0 if value >= 100 else 1 if value >= 10 else 2 if value >= 0.1 else 3}f}"
