"""The chart of the rates with Greeks: a panel for each side and precision, and a group of bars for each workload."""

from pathlib import Path

import matplotlib
from catalogue import DESK, MAIN_TARGETS, SMALL
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from report import SIDES, number
from results import Results
from variant import REALS

BY_HAND = {"cpu": "numba", "gpu": "by-hand"}
COLOURS = {"nablajit": "#0b62c4", "by hand (numba, CUDA)": "#4d5560", "Dr.Jit": "#e69f00", "JAX": "#a9c7b4"}
# Text stays text, and equal results give an equal file.
STYLE = {"svg.fonttype": "none", "svg.hashsalt": "nablajit", "font.size": 10}


def bars(results: Results, side: str, workload: str, precision: str) -> dict[str, float]:
    names = (MAIN_TARGETS[side], BY_HAND[side], "drjit", "jax")
    rates = {series: results.rate(side, name, workload, precision) for series, name in zip(COLOURS, names)}
    return {series: rate for series, rate in rates.items() if rate}


def title(results: Results, side: str) -> str:
    names = [device["name"] for run in results.runs for device in run["devices"] if device["target"] == "cuda"]
    return names[-1] if side == "gpu" and names else SIDES[side]


def draw(results: Results, file: Path) -> None:
    groups = {
        (side, precision): {workload: bars(results, side, workload, precision) for workload in (*SMALL, *DESK)}
        for side in SIDES
        for precision in REALS
    }
    panels = {panel: rows for panel, rows in groups.items() if any(rows.values())}
    if not panels:
        return
    tops, bottom = {}, 0
    for workload in (*SMALL, *DESK):
        if most := max(len(rows[workload]) for rows in panels.values()):
            tops[workload], bottom = bottom, bottom + most + 1
    with matplotlib.rc_context(STYLE):
        figure = Figure(figsize=(max(1 + 2.2 * len(panels), 7.5), 1.3 + 0.17 * bottom), layout="constrained")
        all_axes = figure.subplots(1, len(panels), sharey=True, squeeze=False)[0]
        for axes, ((side, precision), rows) in zip(all_axes, panels.items()):
            for workload, top in tops.items():
                for place, (series, rate) in enumerate(rows[workload].items(), top):
                    length = rate / max(rows[workload].values())
                    axes.barh(place, length, 0.85, color=COLOURS[series])
                    axes.text(length + 0.03, place, number(rate), va="center_baseline", fontsize=8.5)
            axes.set_title(f"{title(results, side)}, {precision}", loc="left", fontsize=10, fontweight="bold")
            axes.set(xlim=(0, 1.45), ylim=(bottom - 1, -1), xticks=[])
            axes.set_yticks(list(tops.values()), list(tops))
            axes.tick_params(left=False)
            axes.spines[:].set_visible(False)
        figure.suptitle("Million paths a second with all Greeks. Each group is scaled to its fastest.", fontsize=11)
        handles = [Patch(color=colour, label=series) for series, colour in COLOURS.items()]
        figure.legend(handles=handles, loc="outside lower center", ncols=len(handles), frameon=False)
        figure.savefig(file, metadata={"Date": None})
