"""The report on the photonic paper."""

from luxloop.host.reproduce.photonic import plots
from luxloop.host.reproduce.photonic.claims import PAPERS_ERROR, PAPERS_SIZE, photonic_claims
from luxloop.host.reproduce.photonic.protocol import our_name, size_name
from luxloop.host.reproduce.report import Report, Section, Table, error_rows, in_words
from luxloop.host.reproduce.tasks import DIGITS, TITLES
from luxloop.host.reproduce.verdicts import judged
from luxloop.host.search.run_folder import Record


def photonic_report(results: Record) -> Report:
    protocol, tasks = results["protocol"], results["tasks"]
    by_size = _by_size(tasks, protocol["most_layers"])
    rows = error_rows(results, _papers_error)
    for row in rows:
        row |= tasks[row["task"]]["entries"][row["reservoir"]]["settings"][0]
    return Report(
        title="The deep photonic reservoir, in simulation",
        paper="After Picco, Lupo and Massar, “Deep Photonic Reservoir Computer for Speech "
        "Recognition”, arXiv:2312.06558.",
        method=_method(protocol),
        headline=by_size,
        sections=[
            Section(
                "Error against nodes",
                f"A layer has {protocol['digit_nodes']} nodes for digits and "
                f"{protocol['vowel_nodes']} for vowels; a shallow reservoir has as many in one "
                "layer as a deep one has in all. Both have the paper's vote readout. The paper's "
                f"text gives one error rate: {100 * PAPERS_ERROR:g} % on clean TI-46 at 6 x 100.",
                {"error-against-nodes": plots.error_against_nodes(results)},
                [by_size],
            ),
            Section(
                "Random and optimised masks",
                "Two layers, with the mask between them random, optimised by CMA-ES as in the "
                "paper, or optimised by our gradient descent. All but the last bar vote.",
                {"masks": plots.two_layers(results), "convergence": plots.convergence(results)},
                [_by_mask(tasks)],
            ),
        ],
        claims=judged(photonic_claims(results), too_small=results["quick"]),
        sheets={"errors": rows},
    )


def _papers_error(task: str, name: str) -> float | None:
    return PAPERS_ERROR if (task, name) == (DIGITS, size_name(*PAPERS_SIZE)) else None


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


def _table(tasks: Record, cells: list[dict[str, str]]) -> Table:
    """From each task's cells, by the titles of their rows. The baselines go at the foot."""
    for column, task in zip(cells, tasks.values(), strict=True):
        for entry in plots.with_each_readout(task):
            column[f"No reservoir, {entry['readout']}"] = in_words(entry["baseline"])
    rows = [[title, *(column[title] for column in cells)] for title in cells[0]]
    return Table(["Test error", *(TITLES[name] for name in tasks)], rows)


def _cell(entry: Record, *, shaped: bool = False) -> str:
    return in_words(entry["errors"]) + f" ({entry['layers']} x {entry['nodes']})" * shaped


def _by_size(tasks: Record, most_layers: int) -> Table:
    def cells(nodes: int, entries: Record) -> dict[str, str]:
        column = {"1 layer": _cell(entries[size_name(1, nodes)])}
        for depth in range(2, most_layers + 1):
            column[f"{depth} layers"] = _cell(entries[size_name(depth, nodes)])
            column[f"Shallow, as large as {depth}"] = _cell(entries[size_name(1, depth * nodes)])
            if ours := entries.get(our_name(depth * nodes)):
                column[f"Ours, as large as {depth}"] = _cell(ours, shaped=True)
        return column

    return _table(tasks, [cells(task["nodes"], task["entries"]) for task in tasks.values()])


def _by_mask(tasks: Record) -> Table:
    cells = [
        {
            title: _cell(task["entries"][name], shaped=True)
            for title, name in plots.two_layer_rivals(task["nodes"]).items()
        }
        for task in tasks.values()
    ]
    return _table(tasks, cells)
