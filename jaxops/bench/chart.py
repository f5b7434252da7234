"""A run as a bar chart. Needs matplotlib."""

import math
from collections.abc import Sequence

from matplotlib.figure import Figure

from jaxops.bench.cases import FAMILIES
from jaxops.bench.results import Row, by_family


def chart(rows: Sequence[Row]) -> Figure:
    families = by_family(sorted(filter(Row.speedup, rows), key=lambda row: row.speedup() or 0))
    heights = [len(group) + 1 for group in families.values()] or [1]
    figure = Figure((9, 0.9 + 0.17 * sum(heights) + 0.3 * len(heights)), layout="constrained")
    figure.subplots(len(heights), sharex=True, height_ratios=heights)
    for axes, (family, group) in zip(figure.axes, families.items(), strict=False):
        lines, gains = range(len(group)), [(row.speedup() or 1) - 1 for row in group]
        axes.barh(lines, gains, left=1, label="against the fastest peer")
        against_jax = [row.speedup("jax.numpy") or math.nan for row in group]
        axes.plot(against_jax, lines, ".", color="tab:orange", label="against jax.numpy")
        axes.vlines([1, 2], -1, len(group), ["black", "silver"], linewidth=0.8)  # par, goal
        axes.set_yticks(lines, list(map(_label, group)), fontsize=7)
        axes.set(title=FAMILIES[family][0], ylim=(-1, len(group)))
    bottom = figure.axes[-1]
    bottom.set_xscale("log", base=2)
    bottom.xaxis.set_major_formatter("{x:g}×")
    bottom.set_xlabel("speed of jaxops")
    figure.legend(*bottom.get_legend_handles_labels(), loc="outside upper center", ncols=2)
    return figure


def _label(row: Row) -> str:
    notes = [row.variant] * (row.variant != "standard") + ["forward"] * (not row.backward)
    return ", ".join([f"{row.op}: {row.workload}", *notes])
