"""A run as a bar chart. Needs matplotlib."""

import math
from collections.abc import Sequence

from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter

from jaxops.bench.results import Row


def chart(rows: Sequence[Row]) -> Figure:
    rows = sorted((row for row in rows if row.speedup()), key=lambda row: row.speedup() or 0)
    figure = Figure((9, 1.4 + 0.17 * len(rows)), layout="constrained")
    axes = figure.subplots()
    for at_floor, colour, label in (
        (False, "tab:blue", "against the fastest peer"),
        (True, "silver", "the same, where a peer is at the memory floor"),
    ):
        bars = {y: (r.speedup() or 1) - 1 for y, r in enumerate(rows) if r.at_floor == at_floor}
        if bars:
            axes.barh(list(bars), list(bars.values()), left=1, color=colour, label=label)
    against_jax = [row.speedup("jax.numpy") or math.nan for row in rows]
    axes.plot(against_jax, range(len(rows)), ".", color="tab:orange", label="against jax.numpy")
    axes.axvline(1, color="black", linewidth=0.8)
    axes.axvline(2, color="black", linewidth=0.8, linestyle=":")
    axes.set_xscale("log", base=2)
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}×"))
    axes.set_yticks(range(len(rows)), list(map(_label, rows)), fontsize=7)
    axes.set_ylim(-1, len(rows))
    axes.set_xlabel("speed of jaxops")
    figure.legend(loc="outside upper center", ncols=3, fontsize=8, frameon=False)
    return figure


def _label(row: Row) -> str:
    notes = [row.variant] * (row.variant != "standard") + ["forward"] * (not row.backward)
    return ", ".join([f"{row.op}: {row.workload}", *notes])
