"""A run as Markdown tables and as JSON."""

import dataclasses
import os
import platform
from collections.abc import Sequence
from importlib import metadata
from typing import Any

import jax
from tabulate import tabulate

from jaxops.bench.results import Row, Timing, mean_speedup

_PACKAGES = {"jaxops": "jaxops", "jax.numpy": "jax", "torch": "torch", "paddle": "paddlepaddle"}


def setup(rows: Sequence[Row]) -> dict[str, Any]:
    packages = [_PACKAGES[name] for name in ("jaxops", *rows[0].peers)] if rows else []
    machine = {"device": jax.devices()[0].device_kind, "machine": platform.machine()}
    return {**{name: _version(name) for name in packages}, **machine, "cores": os.cpu_count()}


def _version(package: str) -> str:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:  # run from a clone, or installed under another name
        return "unknown"


def summaries(rows: Sequence[Row]) -> list[dict[str, Any]]:
    """One record for each variant and pass."""
    groups: dict[tuple[str, bool], list[Row]] = {}
    for row in rows:
        groups.setdefault((row.variant, row.backward), []).append(row)
    records = []
    for (variant, backward), group in groups.items():
        above = [row for row in group if not row.at_floor]
        at_floor = [row for row in group if row.at_floor]
        to_floor = mean_speedup(at_floor, "floor")
        against_jax = filter(None, (row.speedup("jax.numpy") for row in group))
        records.append(
            {
                "variant": variant,
                "pass": _pass(backward),
                "rows above the floor": len(above),
                "vs jax.numpy": mean_speedup(above, "jax.numpy"),
                "vs fastest": mean_speedup(above),
                "rows at the floor": len(at_floor),
                "time / floor": to_floor and 1 / to_floor,
                "worst vs jax.numpy": min(against_jax, default=None),
            }
        )
    return records


def as_json(rows: Sequence[Row]) -> dict[str, Any]:
    records = [
        {**dataclasses.asdict(row), "speedup": row.speedup(), "at_floor": row.at_floor}
        for row in rows
    ]
    return {"setup": setup(rows), "rows": records, "summary": summaries(rows)}


def as_markdown(rows: Sequence[Row]) -> str:
    legend = (
        "Times are medians in ms; ± is jaxops's interquartile range. A ratio above 1 favours\n"
        "jaxops; * marks a row where a peer is at the memory floor. Compile time (ms) and scratch\n"
        "memory (MB) are given as jaxops / jax.numpy. The means are geometric."
    )
    parts = [
        ", ".join(f"{name} {value}" for name, value in setup(rows).items()),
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
        **{library: _time(timing) for library, timing in row.timings.items()},
        "±": "-" if ours.spread is None else f"{ours.spread:.0%}",
        "vs jax.numpy": _number(row.speedup("jax.numpy")),
        "vs fastest": _number(row.speedup()) + " *" * row.at_floor,
        "compile": " / ".join(_number(t.compile_seconds, 1e3) for t in (ours, theirs)),
        "scratch": " / ".join(_number(t.scratch_bytes, 1e-6) for t in (ours, theirs)),
    }


def _pass(backward: bool) -> str:
    return "fwd+bwd" if backward else "fwd"


def _time(timing: Timing) -> str:
    return timing.problem.partition(":")[0] if timing.problem else _number(timing.seconds, 1e3)


def _number(value: float | None, unit: float = 1) -> str:
    if value is None:
        return "-"
    value *= unit
    return f"{value:.{0 if value >= 100 else 1 if value >= 10 else 2 if value >= 0.1 else 3}f}"
