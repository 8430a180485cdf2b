"""Pictures of a fit."""

import math
from typing import TYPE_CHECKING

import numpy as np

from thalweg.fitting.problem import flat
from thalweg.results.plots import _new_figure, plot_result
from thalweg.storage import StrPath
from thalweg.text import printable

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from thalweg.fitting.result import Fit

CURVE_POINTS = 600
MAX_MAPS = 8
MOST_ERROR_BARS = 300


def plot_fit(fit: "Fit", path: StrPath | None) -> "Figure":
    form, statistics = fit._form, fit._statistics
    if not statistics.shape and (statistics.kind == "likelihood" or not np.isfinite(fit.fun)):
        if fit.history is None:
            raise ValueError("This fit has no residuals and no history to draw.")
        return plot_result(fit, None, path)
    figure = _new_figure(shown=path is None)
    with np.errstate(all="ignore"):
        if statistics.shape:
            _draw_maps(figure, fit)
        elif form is None or form.problem.y is None:
            figure.set_size_inches(7, 3.5)
            residuals = flat(np.asarray(fit.residuals))
            _draw_residuals(figure.subplots(), np.arange(len(residuals)), residuals, "point")
        elif form.problem.y.ndim == 2 and min(form.problem.y.shape) > 4 and np.isrealobj(form.problem.y):
            _draw_images(figure, fit, form.problem.args[0], form.problem.y)
        else:
            _draw_curve(figure, fit, *form.problem.args)  # type: ignore[arg-type]
        if path is not None:
            figure.savefig(path, dpi=110)
    return figure


def _draw_curve(figure: "Figure", fit: "Fit", x: object, sigma: np.ndarray | None, y: np.ndarray) -> None:
    """Against x if that is one number for each point, and otherwise against the point's index."""
    figure.set_size_inches(7, 5.5)
    top, bottom = figure.subplots(2, 1, sharex=True, height_ratios=[3, 1])
    residuals, curve = np.ravel(fit.residuals), fit.predict(x)  # type: ignore[arg-type]
    is_line = y.ndim == 1 and getattr(x, "shape", None) == y.shape and np.asarray(x).dtype.kind in "iuf"
    along = grid = np.asarray(x) if is_line else np.arange(y.size)
    if is_line:
        is_log = along.min() > 0 and np.median(along) < along.max() / 30
        top.set_xscale("log" if is_log else "linear")
        dense = (np.geomspace if is_log else np.linspace)(along.min(), along.max(), CURVE_POINTS)
        dense, places = np.unique(np.append(along, dense), return_inverse=True)
        try:
            smooth = fit.predict(dense)
            # A model that convolves or sums over x gives another curve on another grid.
            if np.allclose(
                np.asarray(smooth.value)[places[: y.size]], curve.value, rtol=1e-6, equal_nan=True
            ):
                grid, curve = dense, smooth
        except Exception:  # Or it fails there, as it may be written for the data's own x.
            pass
    order, is_complex = np.argsort(grid), np.iscomplexobj(y)
    value, stderr = (np.broadcast_to(np.ravel(values), grid.shape)[order] for values in curve)
    reach = fit._quantile(0.95) * stderr
    bars = np.ravel(sigma) if np.shape(sigma) == y.shape and y.size <= MOST_ERROR_BARS else None  # type: ignore[arg-type]
    shown = np.where(np.isnan(residuals), np.nan, y.ravel())
    for i, part in enumerate((np.real, np.imag) if is_complex else (np.real,)):
        label, dots, line = (
            ("real", "imaginary")[i] if is_complex else "data",
            f"C{i}",
            f"C{i if is_complex else 3}",
        )
        top.errorbar(along, part(shown), bars, fmt=".", color=dots, alpha=0.7, linewidth=0.7, label=label)
        top.plot(grid[order], part(value), color=line, zorder=3, label=None if is_complex else "fit")
        band = (part(value) - reach, part(value) + reach)
        top.fill_between(
            grid[order], *band, color=line, alpha=0.25, linewidth=0, label=None if i else "95% band"
        )
        _draw_residuals(
            bottom, along, part(residuals), str(getattr(x, "name", None) or "x") if is_line else "point"
        )
    top.set_ylabel("y")
    top.legend(fontsize="small")
    top.grid(alpha=0.3)


def _draw_residuals(axes: "Axes", along: np.ndarray, residuals: np.ndarray, label: str) -> None:
    axes.plot(along, residuals, ".", alpha=0.7)
    axes.axhline(0, color="black", linewidth=0.7)
    axes.set_xlabel(printable(label), parse_math=False)
    axes.set_ylabel("residual")
    axes.grid(True, alpha=0.3)


def _draw_images(figure: "Figure", fit: "Fit", x: object, y: np.ndarray) -> None:
    figure.set_size_inches(11, 3.4)
    images = {"data": y, "fit": np.broadcast_to(fit.predict(x).value, y.shape), "residual": fit.residuals}
    for axes, (title, image) in zip(figure.subplots(1, 3), images.items(), strict=True):
        figure.colorbar(axes.imshow(image, origin="lower", aspect="auto"))
        axes.set_title(title)


def _draw_maps(figure: "Figure", fit: "Fit") -> None:
    names, shape = fit.names[:MAX_MAPS], fit._statistics.shape
    figure.set_size_inches(0.5 + 3.2 * len(names), 5.6)
    figure.suptitle(f"{np.sum(fit.success):,} of {math.prod(shape):,} fits succeeded")
    for column, name in zip(figure.subplots(2, len(names), squeeze=False).T, names, strict=True):
        for axes, values, title in zip(column, (fit.params, fit.stderr), ("", "std. error of "), strict=True):
            image = np.where(np.isfinite(fit.stderr[name]), values[name], np.nan)
            axes.set_title(title + printable(name), parse_math=False, fontsize="medium")
            if len(shape) != 2:
                axes.plot(image.ravel(), ".", markersize=3)
                axes.set_xlabel("problem")
            elif np.isfinite(image).any():
                _draw_map(figure, axes, image)


def _draw_map(figure: "Figure", axes: "Axes", image: np.ndarray) -> None:
    """A few wild pixels may not take the whole colour scale. An arrow on the bar marks those off it."""
    least, first, last, greatest = np.nanpercentile(image, [0, 2, 98, 100])
    reach = (last - first) or np.inf
    low, high = (first if least < first - reach else least), (last if greatest > last + reach else greatest)
    arrows = ("neither", "min", "max", "both")[int(low > least) + 2 * int(high < greatest)]
    figure.colorbar(axes.imshow(image, origin="lower", aspect="auto", vmin=low, vmax=high), extend=arrows)
