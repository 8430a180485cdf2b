"""Pictures of a result."""

import math
import sys
from typing import TYPE_CHECKING, Any

import numpy as np

from thalweg.evaluators.region import FeasibleRegion
from thalweg.evaluators.tensor import to_numpy
from thalweg.problem.choice import as_stored
from thalweg.results.landscape import LEAST_STEPS, Landscape
from thalweg.results.trials import Trials
from thalweg.status import Status
from thalweg.storage import StrPath
from thalweg.text import printable

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from thalweg.results.result import History, Result

MAX_PANELS = 12
COLUMNS = 4
ANSWER: dict[str, Any] = {
    "color": "crimson",
    "marker": "*",
    "markersize": 13,
    "linestyle": "",
    "clip_on": False,
    "zorder": 5,
}


def plot_result(result: "Result", region: FeasibleRegion | None, path: StrPath | None) -> "Figure":
    """`region` is None where the cost is not at hand, or too dear to call again."""
    figure = _new_figure(shown=path is None)
    with np.errstate(all="ignore"):
        if result.history is None:
            _draw_batch(figure, result)
        else:
            _draw_single(figure, result, result.history, region)
        if path is not None:
            figure.savefig(path, dpi=110)
    return figure


def _new_figure(shown: bool) -> "Figure":
    try:
        from matplotlib.figure import Figure
    except ImportError:
        raise ImportError("Plots need Matplotlib: install Thalweg with its plot extra.") from None
    if not shown:
        return Figure(layout="constrained")
    import matplotlib.pyplot as plt

    figure = plt.figure(layout="constrained")
    if "inline" in plt.get_backend() and "IPython" in sys.modules:
        plt.close(figure)  # A notebook shows the returned figure, and would show it a second time.
    return figure


def _draw_single(
    figure: "Figure", result: "Result", history: "History", region: FeasibleRegion | None
) -> None:
    fun = float(result.fun)
    figure.suptitle(f"{Status(int(result.status)).name}: cost {fun:.8g} after {result.nfev:,} evaluations")
    landscape = None
    if region is not None and math.isfinite(fun):
        x = region.flat(result.x) if isinstance(result.x, dict) else to_numpy(result.x)
        landscape = Landscape(region, np.ravel(x))
    shown = landscape.free[:MAX_PANELS] if landscape else []
    if region is None and result.trials and math.isfinite(fun):
        _draw_trials(figure, history, result.trials)
    elif landscape is None or not shown or landscape.affordable < LEAST_STEPS * len(shown):
        figure.set_size_inches(7, 4.5)
        _draw_convergence(figure.subplots(), history)
        if shown:
            figure.supxlabel("The cost is too slow to draw around the answer.", fontsize="small")
    elif len(shown) == 2 and landscape.affordable >= 400:
        figure.set_size_inches(11, 4.5)
        left, right = figure.subplots(1, 2)
        _draw_convergence(left, history)
        _draw_map(right, landscape)
    else:
        _draw_profiles(figure, history, landscape, shown, fun)


def _scale_costs(axes: "Axes", costs: np.ndarray) -> None:
    costs = costs[np.isfinite(costs)]
    if len(costs) and 0 < 30 * costs.min() < costs.max() < 1e12 * costs.min():
        axes.set_yscale("log")


def _draw_convergence(axes: "Axes", history: "History") -> None:
    axes.set(xlabel="evaluations", ylabel="cost above the best found")
    axes.grid(alpha=0.3)
    finite = np.isfinite(history.restart_cost)
    if not finite.any():
        return
    gaps = history.restart_cost.astype(float) - np.min(history.restart_cost[finite])
    positive = gaps[finite & (gaps > 0)]
    restarts = np.unique(history.restart)
    for restart in restarts:
        rows = finite & (history.restart == restart)
        label = f"restart {restart}" if restart else "first run"
        axes.plot(
            history.evaluations[rows], gaps[rows], ".-", markersize=3, drawstyle="steps-post", label=label
        )
    if len(positive):
        # Linear just above zero, so that the best itself is on the plot.
        floor = 10.0 ** math.floor(math.log10(max(positive.min(), 1e-10 * positive.max())))
        axes.set_yscale("symlog", linthresh=floor)
        axes.set_ylim(bottom=-floor / 2)
        axes.yaxis.get_major_locator().set_params(numticks=7)  # type: ignore[call-arg]
    if 1 < len(restarts) <= 8:
        axes.legend(fontsize="small", loc="upper left", bbox_to_anchor=(1, 1))


def _panels(figure: "Figure", history: "History", count: int, title: str) -> list["Axes"]:
    """One for each variable, below the convergence."""
    rows = math.ceil(count / COLUMNS)
    columns = math.ceil(count / rows)
    figure.set_size_inches(11, 3.4 + 2.4 * rows)
    top, bottom = figure.subfigures(2, 1, False, height_ratios=[3.4, 2.4 * rows]).ravel()
    _draw_convergence(top.subplots(), history)
    bottom.suptitle(title, fontsize="medium")
    return [bottom.add_subplot(rows, columns, panel + 1) for panel in range(count)]


def _draw_trials(figure: "Figure", history: "History", trials: Trials) -> None:
    count, has_cost = min(trials.points.shape[1], MAX_PANELS), np.isfinite(trials.costs)
    is_feasible = has_cost if trials.feasible is None else has_cost & trials.feasible
    title = "The cost of each call" + "; crosses are infeasible" * bool((has_cost & ~is_feasible).any())
    title += "; ticks have no cost" * (not has_cost.all())
    best = np.flatnonzero(is_feasible)[np.argsort(trials.costs[is_feasible])[:1]]
    for variable, axes in enumerate(_panels(figure, history, count, title)):
        values = trials.points[:, variable]
        for rows, style in ((is_feasible, "C0."), (has_cost & ~is_feasible, "C7x")):
            axes.plot(values[rows], trials.costs[rows], style, alpha=0.6, rasterized=len(values) > 5000)
        failed = values[~has_cost]
        axes.plot(failed, np.full(len(failed), 0.97), "k|", transform=axes.get_xaxis_transform())
        axes.plot(values[best], trials.costs[best], **ANSWER)
        axes.set_xlabel(
            printable(trials.names[variable] if trials.names else f"x[{variable}]"), parse_math=False
        )
        if choices := trials.discrete.get(variable):
            labels = [printable(str(as_stored(choice)))[:20] for choice in choices]
            axes.set_xticks(range(len(choices)), labels, parse_math=False, rotation=30)
        elif 0 < 100 * values.min() < values.max():
            axes.set_xscale("log")
        axes.grid(alpha=0.3)
        _scale_costs(axes, trials.costs)


def _draw_profiles(
    figure: "Figure", history: "History", landscape: Landscape, shown: list[int], fun: float
) -> None:
    which = "each variable" if shown == landscape.free else f"the first {len(shown)} variables"
    gaps = "; gaps are infeasible" if landscape.region.constraints else ""
    title = f"The cost along {which}, with the others at the answer{gaps}"
    for variable, axes in zip(shown, _panels(figure, history, len(shown), title), strict=True):
        steps = landscape.steps(variable, min(301, landscape.affordable / len(shown)))
        costs = landscape.over({variable: steps})
        axes.plot(steps, costs, ".-" if len(steps) < 40 else "-")
        axes.plot(landscape.x[variable], fun, **ANSWER)
        axes.set_xlabel(printable(landscape.name(variable)), parse_math=False)
        axes.set(xscale="log" if landscape.log[variable] else "linear", xlim=steps[[0, -1]])
        axes.grid(alpha=0.3)
        _scale_costs(axes, np.append(costs, fun))


def _draw_map(axes: "Axes", landscape: Landscape) -> None:
    from matplotlib.colors import BoundaryNorm

    first, second = landscape.free
    across, up = np.meshgrid(
        *(landscape.steps(v, min(150, landscape.affordable**0.5)) for v in landscape.free)
    )
    costs = landscape.over({first: across, second: up})
    # Levels at quantiles show the valleys whatever the range of the cost.
    levels = np.unique(np.nanquantile(costs, np.linspace(0, 1, 17) ** 1.5))
    if len(levels) > 1:
        filled = axes.contourf(across, up, costs, levels, norm=BoundaryNorm(levels, 256))
        axes.figure.colorbar(filled, label="cost", format="%.3g")
    axes.plot(*landscape.x[landscape.free], **ANSWER, markeredgecolor="white")
    axes.set_xlabel(printable(landscape.name(first)), parse_math=False)
    axes.set_ylabel(printable(landscape.name(second)), parse_math=False)
    axes.set(
        xscale="log" if landscape.log[first] else "linear",
        yscale="log" if landscape.log[second] else "linear",
    )


def _draw_batch(figure: "Figure", result: "Result") -> None:
    figure.set_size_inches(10, 4)
    figure.suptitle(f"{np.sum(result.success):,} of {np.size(result.success):,} problems succeeded")
    left, right = figure.subplots(1, 2)
    costs = np.sort(np.asarray(to_numpy(result.fun), float))
    for axes, name, values in ((left, "cost", costs), (right, "evaluations", np.sort(result.nfev))):
        axes.plot(np.arange(1, len(values) + 1), values, drawstyle="steps-mid")
        axes.set(xlabel=f"problems, in order of {name}", ylabel=name)
        axes.grid(alpha=0.3)
        _scale_costs(axes, values)
