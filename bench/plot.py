"""Draws the `cliffs` section of a run: python -m bench.plot results.json FILE.svg. It needs only matplotlib."""

import argparse
import json
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullLocator

from bench.cases import CLIFFS
from bench.results import LIKE_FOR_LIKE

TITLES = {"octile": "Without dependent launch", "octile_pdl": "With dependent launch"}
COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#d55e00")
WIDTHS = sorted({case.width for case in CLIFFS})
ROW_COUNTS = sorted({case.rows for case in CLIFFS})
# Text stays text, which keeps the file small, and the same results give the same file.
STYLE = {"svg.fonttype": "none", "svg.hashsalt": "octile", "font.size": 9, "lines.markersize": 3}

Times = dict[int, float]
"""Microseconds by width."""


def _times(results: Any, contender: str, rows: int) -> Times:
    timings = {case.width: results.get("cliffs", {}).get(case.name, {}) for case in CLIFFS if case.rows == rows}
    return {width: timing[contender]["microseconds"] for width, timing in timings.items() if contender in timing}


def _line(axes: Any, values: dict[int, float], colour: str, **style: str) -> None:
    axes.plot([WIDTHS.index(width) for width in values], list(values.values()), color=colour, linewidth=1.2, **style)


def _draw_pair(above: Any, below: Any, results: Any, ours: str, peer: str) -> None:
    for rows, colour in zip(ROW_COUNTS, COLOURS, strict=True):
        mine, theirs = _times(results, ours, rows), _times(results, peer, rows)
        _line(above, mine, colour, label=f"{rows} rows" if rows > 1 else "1 row")
        _line(above, theirs, colour, linestyle="--")
        _line(below, {width: mine[width] / theirs[width] for width in mine if width in theirs}, colour, marker="o")
    above.set(title=TITLES[ours], yscale="log")
    above.yaxis.set(major_locator=LogLocator(subs=(1, 3)), minor_locator=NullLocator())
    above.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    below.axhline(1, color="black", linewidth=0.8)
    below.set_xticks(range(len(WIDTHS)), [str(width) for width in WIDTHS])
    below.set_xlabel("Width")
    for axes in (above, below):
        axes.grid(axis="y", color="#e4e4e4")
        axes.spines[["top", "right"]].set_visible(False)


def _draw(results: Any, pairs: list[tuple[str, str]]) -> Any:
    figure = Figure(figsize=(5.2 * len(pairs), 6.2), layout="constrained")
    above, below = figure.subplots(2, len(pairs), sharex=True, sharey="row", squeeze=False)
    for column, (ours, peer) in enumerate(pairs):
        _draw_pair(above[column], below[column], results, ours, peer)
    above[0].set_ylabel("Microseconds (dashed: Triton)")
    below[0].set_ylabel("Octile's time over Triton's")
    figure.suptitle(f"Residual, RMSNorm and FP8 by group on an {results['machine']['GPU']}")
    figure.legend(*above[0].get_legend_handles_labels(), loc="outside lower center", ncols=5, frameon=False)
    return figure


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.plot", description="Draws the cliffs section of a run.")
    parser.add_argument("results", type=Path, help="a run's results.json")
    parser.add_argument("picture", type=Path, help="the file to write: .svg or .png")
    arguments = parser.parse_args()
    try:
        results = json.loads(arguments.results.read_text())
    except (OSError, ValueError) as error:
        parser.error(f"cannot read {arguments.results}: {error}")
    points = results.get("cliffs", {}).values()
    pairs = [pair for pair in LIKE_FOR_LIKE if any(set(pair) <= set(timings) for timings in points)]
    if not pairs:
        parser.error(f"{arguments.results} has no point that both Octile and Triton ran; use --sections cliffs")
    with matplotlib.rc_context(STYLE):
        _draw(results, pairs).savefig(arguments.picture, metadata={"Date": None})


if __name__ == "__main__":
    main()
