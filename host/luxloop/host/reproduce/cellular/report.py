"""The report on the cellular paper: its text, tables and plots."""

from itertools import product

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from luxloop.host.learning.reservoirs.axes import Axis
from luxloop.host.learning.reservoirs.cellular import SYMMETRIC
from luxloop.host.reproduce import panels
from luxloop.host.reproduce.cellular import claims
from luxloop.host.reproduce.cellular.claims import PAPERS_ERRORS, RESERVOIRS, sweep_of
from luxloop.host.reproduce.cellular.protocol import CHIP, IDEAL, PROBES, QUIET_CHIP
from luxloop.host.reproduce.report import Report, ReportTable, Section, error_rows, format_error
from luxloop.host.reproduce.tasks import DIGITS, TITLES, WAVEFORM
from luxloop.host.search.maps import sweep_maps
from luxloop.host.search.run_folder import Record

_PAPERS_BASELINES = {WAVEFORM: "fails", DIGITS: "11 %"}
# The title, colour and line style of each.
_BOARDS = {
    IDEAL: ("the simulated lattice", "#0072b2", "-"),
    CHIP: ("the chip's model", "#e69f00", "-"),
    QUIET_CHIP: ("the chip's model with no noise", "#d55e00", ":"),
}


def cellular_report(results: Record) -> Report:
    protocol, tasks = results["protocol"], results["tasks"]
    maps = {
        f"maps-{task}-{board}": _plot_maps(results, task, board)
        for task, board in product(tasks, (IDEAL, CHIP))
    }
    return Report(
        title="The cellular reservoir, in simulation",
        paper="After Verstraeten, Xavier-de-Souza, Schrauwen, Suykens, Stroobandt and Vandewalle, "
        "“Pattern classification with CNNs as reservoirs”.",
        method=[
            "The lattice has 8 x 8 cells and input weights of ±0.1, and the readout sees the input "
            "too. A word gets the class with the largest mean output. “Chip” is luxloop's model of "
            "one, with 8 bits, mismatch, noise and drift. The ordinary reservoir has 64 tanh nodes "
            "with the same input weights and a spectral radius of 0.9. It is not tuned, and is "
            f"tested with {protocol['ordinary_seeds']} seeds.",
            f"A sweep takes {protocol['steps']} values of each weight from -1 to 1, with each of "
            f"{protocol['sweep_seeds']} seeds. Its errors are cross-validated in 3 folds of the "
            "search's data, so they do not compare with test errors. Claims about templates are "
            "judged on the simulated lattice.",
            f"Coupled Simulated Annealing searches all nine weights, with {PROBES} probes and "
            f"{protocol['iterations']:,} iterations, for each of {protocol['annealing_seeds']} "
            "seeds. The paper searched on test error, which makes its figures lower.",
        ],
        sections=[
            Section(
                "Errors",
                "The lattice and the chip have annealed templates. The paper's figures for them "
                "are the best that its searches found, and its digits are from TI-46.",
                {"errors": panels.plot_tasks(tasks, _draw_errors)},
                [_error_table(tasks), _template_table(tasks)],
            ),
            Section(
                "Template maps",
                "A symmetric template has a diagonal, a lateral and a self weight. Each map shows "
                "a pair of them, with the mean or the variance of the error over the third. Errors "
                "are first averaged over seeds. The template of zeros is their baseline: a map "
                "also averages over the many templates that do no better.",
                maps,
                [_sweep_table(results)],
            ),
            Section(
                "What the chip changes",
                "All templates of the sweeps, by their error. A curve that lies lower has fewer "
                "good ones.",
                {
                    "templates": panels.plot_tasks(
                        tasks, _draw_cdf, "Share of templates at or below"
                    )
                },
            ),
        ],
        claims=claims.cellular_claims(results),
        sheets={"errors": error_rows(results, PAPERS_ERRORS), "sweeps": _sweep_rows(results)},
    )


def _error_table(tasks: Record) -> ReportTable:
    rows = []
    for name, task in tasks.items():
        entries = [task["entries"][reservoir] for reservoir in RESERVOIRS]
        ours = [format_error(entry["errors"]) for entry in entries]
        papers = [f"{100 * PAPERS_ERRORS[name][reservoir]:g} %" for reservoir in RESERVOIRS]
        rows.append([TITLES[name], *ours, format_error(entries[0]["baseline"])])
        rows.append([f"{TITLES[name]}, in the paper", *papers, _PAPERS_BASELINES[name]])
    return ReportTable(["Test error", *RESERVOIRS.values(), "No reservoir"], rows)


def _template_table(tasks: Record) -> ReportTable:
    """Tabulate the annealed template with the lowest loss, for each task and board."""
    rows = []
    for name, board in product(tasks, (IDEAL, CHIP)):
        entry = tasks[name]["entries"][board]
        seed = int(np.argmin(entry["losses"]))
        weights = ",".join(f"{weight:g}" for weight in entry["settings"][seed]["template"])
        title = f"{TITLES[name]}: {RESERVOIRS[board].lower()}"
        rows.append([title, str(seed), format_error([entry["errors"][seed]]), weights])
    return ReportTable(["The search with the lowest loss", "Seed", "Test error", "Template"], rows)


def _sweep_table(results: Record) -> ReportTable:
    rows = []
    for name, board in product(results["tasks"], (IDEAL, CHIP, QUIET_CHIP)):
        errors = sweep_of(results, name, board).mean(axis=0).ravel()
        figures = errors[len(errors) // 2], np.median(errors), errors.min()
        where = RESERVOIRS.get(board, "chip with no noise").lower()
        rows.append([f"{TITLES[name]}: {where}", *(f"{100 * each:.1f} %" for each in figures)])
    return ReportTable(["Error in the sweep", "Template of zeros", "Median", "Best"], rows)


def _sweep_rows(results: Record) -> list[Record]:
    """Return a CSV row for each task, board, seed and template."""
    values = np.linspace(-1, 1, results["protocol"]["steps"]).round(4).tolist()
    points = [dict(zip(SYMMETRIC, p, strict=True)) for p in product(values, repeat=len(SYMMETRIC))]
    return [
        {"task": name, "board": board, "seed": seed, **point, "error": error}
        for name, task in results["tasks"].items()
        for board, seeds in task["sweeps"].items()
        for seed, errors in enumerate(seeds)
        for point, error in zip(points, errors, strict=True)
    ]


def _plot_maps(results: Record, task: str, board: str) -> Figure:
    errors = sweep_of(results, task, board).mean(axis=0)
    figure = sweep_maps(errors, [Axis(name, -1.0, 1.0) for name in SYMMETRIC])
    figure.suptitle(f"{TITLES[task]}, on {_BOARDS[board][0]}: over the third weight")
    return figure


def _draw_errors(axes: Axes, name: str, task: Record) -> None:
    entries = [task["entries"][reservoir] for reservoir in RESERVOIRS]
    means, spreads = panels.means_and_spreads(entries)
    titles = list(RESERVOIRS.values())
    axes.bar(titles, means, 0.6, yerr=spreads, capsize=3, color="#56b4e9", label="Our runs")
    papers = [100 * PAPERS_ERRORS[name][reservoir] for reservoir in RESERVOIRS]
    label = "The paper, whose digits are TI-46"
    axes.plot(np.arange(len(papers)) + 0.15, papers, "kx", label=label, clip_on=False, zorder=4)
    panels.draw_baseline(axes, entries[0], "No reservoir")


def _draw_cdf(axes: Axes, name: str, task: Record) -> None:
    """Plot the cumulative distribution of the error over all templates, for each board."""
    for board, (title, colour, line) in _BOARDS.items():
        axes.ecdf(100 * np.ravel(task["sweeps"][board]), c=colour, ls=line, label=f"On {title}")
    axes.set_xlabel("Cross-validated error, %")
