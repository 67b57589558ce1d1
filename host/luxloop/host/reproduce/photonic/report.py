"""The report on the photonic paper: its text, tables and plots."""

from collections.abc import Callable
from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from luxloop.host.reproduce import panels
from luxloop.host.reproduce.photonic.claims import PAPERS_ERROR, PAPERS_SIZE, photonic_claims
from luxloop.host.reproduce.photonic.protocol import our_name, size_name
from luxloop.host.reproduce.report import Report, ReportTable, Section, error_rows, format_error
from luxloop.host.reproduce.tasks import DIGITS, TITLES
from luxloop.host.search.run_folder import Record

_OURS, _CMA = "#009e73", "#d55e00"


def photonic_report(results: Record) -> Report:
    protocol, tasks = results["protocol"], results["tasks"]
    depth = protocol["most_layers"]
    convergence = panels.plot_tasks(tasks, _draw_convergence, "Held-out squared error")
    rows = error_rows(results, {DIGITS: {size_name(*PAPERS_SIZE): PAPERS_ERROR}})
    for row in rows:
        row |= tasks[row["task"]]["entries"][row["reservoir"]]["settings"][0]
    return Report(
        title="The deep photonic reservoir, in simulation",
        paper="After Picco, Lupo and Massar, “Deep Photonic Reservoir Computer for Speech "
        "Recognition”, arXiv:2312.06558.",
        method=_method(protocol),
        sections=[
            Section(
                "Error against nodes",
                f"A layer has {protocol['digit_nodes']} nodes for digits and "
                f"{protocol['vowel_nodes']} for vowels; a shallow reservoir has as many in one "
                "layer as a deep one has in all. Both have the paper's vote readout. The paper's "
                f"text gives one error rate: {100 * PAPERS_ERROR:g} % on clean TI-46 at 6 x 100.",
                {"error-against-nodes": panels.plot_tasks(tasks, partial(_draw_sizes, depth))},
                [_table(tasks, partial(_size_column, depth))],
            ),
            Section(
                "Random and optimised masks",
                "Two layers, with the mask between them random, optimised by CMA-ES as in the "
                "paper, or optimised by our gradient descent. All but the last bar vote.",
                {"masks": panels.plot_tasks(tasks, _draw_masks), "convergence": convergence},
                [_table(tasks, _mask_column)],
            ),
        ],
        claims=photonic_claims(results),
        sheets={"errors": rows},
    )


def _method(protocol: Record) -> list[str]:
    return [
        "The board is the twin on the nominal bench: 205 MHz, 8 samples a node and 7.94 µs of "
        "fibre. The modulator is at quadrature, as in the paper's equations. Recordings pass "
        "through Lyon's ear, with 86 channels, and then a square root.",
        f"Each point has its own Bayesian search of alpha, beta and the ridge strength, in "
        f"{protocol['bayes_budget']} runs with the first seed's masks. Its result is tested with "
        f"{protocol['digit_seeds']} seeds for digits and {protocol['vowel_seeds']} for vowels, so "
        "the error bars leave out the luck of that search.",
        "Each seed has its own search of the interlayer mask, from the settings of its random one: "
        f"up to {protocol['generations']} generations of {protocol['population']} for CMA-ES, or "
        f"{protocol['gradient_budget']} runs of the board for gradient descent. A fifth of the "
        "search's data is held out to choose the mask.",
        "“Ours” is luxloop's pooled readout, with the modulator's bias searched too. It is "
        "shallow or deep, whichever has the lower loss in its search.",
    ]


def _two_layer_entries(task: Record) -> dict[str, Record]:
    """Return the entries of the comparison of masks, by title."""
    nodes, entries = task["nodes"], task["entries"]
    return {
        "Shallow": entries[size_name(1, 2 * nodes)],
        "Random mask": entries[size_name(2, nodes)],
        "CMA-ES mask": entries["cma"],
        "Gradient mask": entries["gradient"],
        "Ours, pooled": entries[our_name(2 * nodes)],
    }


def _baseline_entries(task: Record) -> tuple[Record, Record]:
    """Return an entry with the paper's readout, and one with ours."""
    return task["entries"]["cma"], task["entries"][our_name(2 * task["nodes"])]


def _table(tasks: Record, make_column: Callable[[Record], dict[str, str]]) -> ReportTable:
    """Tabulate a column for each task, keyed by row title, with the baselines at the foot."""
    columns = [make_column(task) for task in tasks.values()]
    for column, task in zip(columns, tasks.values(), strict=True):
        for entry in _baseline_entries(task):
            column[f"No reservoir, {entry['readout']}"] = format_error(entry["baseline"])
    rows = [[title, *(column[title] for column in columns)] for title in columns[0]]
    return ReportTable(["Test error", *(TITLES[name] for name in tasks)], rows)


def _cell(entry: Record, *, with_size: bool = False) -> str:
    return format_error(entry["errors"]) + f" ({entry['layers']} x {entry['nodes']})" * with_size


def _size_column(most_layers: int, task: Record) -> dict[str, str]:
    nodes, entries = task["nodes"], task["entries"]
    column = {"1 layer": _cell(entries[size_name(1, nodes)])}
    for depth in range(2, most_layers + 1):
        column[f"{depth} layers"] = _cell(entries[size_name(depth, nodes)])
        column[f"Shallow, as large as {depth}"] = _cell(entries[size_name(1, depth * nodes)])
        if ours := entries.get(our_name(depth * nodes)):
            column[f"Ours, as large as {depth}"] = _cell(ours, with_size=True)
    return column


def _mask_column(task: Record) -> dict[str, str]:
    return {title: _cell(each, with_size=True) for title, each in _two_layer_entries(task).items()}


def _draw_sizes(most_layers: int, axes: Axes, name: str, task: Record) -> None:
    """Plot the test error against the total of nodes."""
    depths = range(1, most_layers + 1)
    nodes, entries = task["nodes"], task["entries"]
    totals = [depth * nodes for depth in depths]
    for label, colour, style, names in (
        ("Shallow, vote readout", panels.SHALLOW, "o-", [size_name(1, n) for n in totals]),
        ("Deep, vote readout", panels.DEEP, "s-", [size_name(n, nodes) for n in depths]),
        ("Ours, pooled readout", _OURS, "D", [our_name(n) for n in totals]),
    ):
        shown = [entries[each] for each in names if each in entries]
        sizes = [entry["layers"] * entry["nodes"] for entry in shown]
        means, spreads = panels.means_and_spreads(shown)
        axes.errorbar(sizes, means, spreads, label=label, capsize=3, ms=5, c=colour, fmt=style)
    if name == DIGITS and (total := int(np.prod(PAPERS_SIZE))) in totals:
        label = "The paper: deep, on TI-46 digits"
        axes.plot(total, 100 * PAPERS_ERROR, "kx", label=label, clip_on=False, zorder=4)
    _draw_baselines(axes, task)
    axes.set(xlabel="Nodes in all", xticks=totals)


def _draw_masks(axes: Axes, name: str, task: Record) -> None:
    entries = _two_layer_entries(task)
    means, spreads = panels.means_and_spreads(entries.values())
    titles = [title.replace(" ", "\n") for title in entries]
    colours = panels.SHALLOW, panels.DEEP, _CMA, "#cc79a7", _OURS
    axes.bar(titles, means, yerr=spreads, capsize=3, color=colours)
    axes.tick_params("x", labelsize=9)
    _draw_baselines(axes, task)
    axes.set_xlabel(f"{2 * task['nodes']} nodes in all")


def _draw_convergence(axes: Axes, name: str, task: Record) -> None:
    for losses in task["entries"]["cma"]["held_out_losses"]:
        axes.plot(losses, c=_CMA, alpha=0.6, lw=1, label="CMA-ES, one seed")
        axes.plot(np.argmin(losses), min(losses), "k*", label="The mask that is kept", zorder=3)
    axes.set_xlabel("Generation")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))


def _draw_baselines(axes: Axes, task: Record) -> None:
    for entry, colour in zip(_baseline_entries(task), ("0.35", _OURS), strict=True):
        panels.draw_baseline(axes, entry, f"No reservoir, {entry['readout']} readout", colour)
