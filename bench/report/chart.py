"""The chart of dtpack's speed over each peer's, on the workloads."""

from pathlib import Path
from statistics import geometric_mean

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullLocator, StrMethodFormatter

from report.results import Run, times

MEAN = "geometric mean"
# There is no background, so every colour must show on both a light and a dark page.
INK = "#777c83"
MARKS = [("o", "#2f8fd8"), ("s", "#e07b00"), ("D", "#1fa774")]

Series = dict[str, dict[str, float]]
"""By peer, and then by workload."""


def series_of(runs: list[Run], way: str) -> Series:
    peers = [(run.mpi, run, "MPI") for run in runs] + [("a plain loop", runs[0], "loop")]
    series = {}
    for label, run, contender in peers:
        figures = run.figures(f"workload/.*/{way}", times(contender))
        if ratios := {name.split("/")[1]: ratio for name, ratio in figures.items()}:
            series[label] = ratios | {MEAN: geometric_mean(ratios.values())}
    return series


def draw_panel(axes: Axes, way: str, series: Series, order: list[str]) -> None:
    for index, (label, ratios) in enumerate(series.items()):
        marker, colour = MARKS[index]
        # A little apart, so that equal ratios do not hide each other.
        places = [order.index(name) + 0.2 * (index - 1) for name in ratios]
        axes.plot([*ratios.values()], places, marker, color=colour, ms=4.5, mew=0, label=label)
    axes.axvline(1, color=INK, linewidth=1.2, zorder=1)
    axes.axhline(len(order) - 1.5, color=INK, linewidth=0.6)
    axes.set_xscale("log")
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axes.xaxis.set_minor_locator(NullLocator())
    axes.xaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
    axes.set_xlabel(f"{way}: times as fast (log scale)")
    axes.grid(color=INK, alpha=0.25, linewidth=0.5)
    axes.tick_params(length=0)
    axes.set_frame_on(False)


def draw(runs: list[Run], path: Path) -> bool:
    """Says whether the runs hold any workload to draw."""
    hosts = [run for run in runs if run.suite == "host"]
    ways = {
        way: series for way in ("pack", "unpack") if hosts and (series := series_of(hosts, way))
    }
    if not ways:
        return False
    every = [ratios for series in ways.values() for ratios in series.values()]
    names = {name for ratios in every for name in ratios} - {MEAN}
    order = [*sorted(names, key=lambda name: (-every[0].get(name, 0), name)), MEAN]

    matplotlib.rc("font", size=9, **{"sans-serif": ["DejaVu Sans"]})  # Each label names the fonts.
    matplotlib.rc("svg", fonttype="none", hashsalt="dtpack")
    for group in ("text", "xtick", "ytick"):
        matplotlib.rc(group, color=INK)
    matplotlib.rc("axes", labelcolor=INK)
    figure = Figure(figsize=(8, 1.2 + 0.21 * len(order)), layout="constrained")
    panels = figure.subplots(1, len(ways), sharex=True, sharey=True, squeeze=False)[0]
    for axes, (way, series) in zip(panels, ways.items(), strict=True):
        draw_panel(axes, way, series, order)
    panels[0].set_yticks(range(len(order)), order)
    panels[0].set_ylim(len(order) - 0.4, -0.6)
    figure.legend(
        *panels[0].get_legend_handles_labels(),
        title=f"dtpack on one thread ({hosts[0].machine}), against:",
        loc="outside upper center",
        ncols=len(MARKS),
        frameon=False,
    )
    figure.savefig(path, transparent=True, metadata={"Date": None})
    return True
