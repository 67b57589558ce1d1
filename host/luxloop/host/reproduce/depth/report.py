"""The report on depth in noise."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from luxloop.host.reproduce.depth.protocol import STAGES, Protocol
from luxloop.host.reproduce.panels import add_legend, draw_baseline
from luxloop.host.reproduce.photonic.plots import DEEP, SHALLOW
from luxloop.host.reproduce.photonic.protocol import size_name
from luxloop.host.reproduce.report import (
    Report,
    Section,
    Table,
    error_rows,
    in_words,
    mean_and_spread,
)
from luxloop.host.reproduce.tasks import NOISY_DIGITS
from luxloop.host.reproduce.verdicts import Claim, excess, judged
from luxloop.host.search.run_folder import Record

Pair = tuple[Record, Record]  # deep, and shallow


def depth_report(results: Record) -> Report:
    protocol, entries = Protocol(**results["protocol"]), results["tasks"][NOISY_DIGITS]["entries"]
    pairs = {
        depth: {
            title: (
                entries[f"{stage}-{size_name(depth, protocol.nodes)}"],
                entries[f"{stage}-{size_name(1, depth * protocol.nodes)}"],
            )
            for stage, title in STAGES.items()
        }
        for depth in protocol.depths
    }
    table = _table(pairs)
    return Report(
        title="Does depth help in noise?",
        paper="The main claim of Picco, Lupo and Massar, “Deep Photonic Reservoir Computer for "
        "Speech Recognition”, arXiv:2312.06558, with more freedom than its protocol gives.",
        method=_method(protocol),
        headline=table,
        sections=[
            Section(
                "Deep against shallow",
                "A shallow reservoir has as many nodes in one layer as a deep one has in all.",
                {"depth": _plot(pairs)},
                [table],
            )
        ],
        claims=judged(
            [_claim(title, pairs) for title in STAGES.values()], too_small=results["quick"]
        ),
        sheets={"errors": error_rows(results, lambda task, name: None)},
    )


def _claim(stage: str, pairs: dict[int, dict[str, Pair]]) -> Claim:
    return Claim(
        f"{stage}: deep beats shallow in babble, at equal nodes and equal search effort.",
        "At each depth, the shallow error less the deep one must be above 0.",
        [
            excess(f"{depth} layers", np.subtract(shallow["errors"], deep["errors"]))
            for depth, stages in pairs.items()
            for deep, shallow in [stages[stage]]
        ],
    )


def _table(pairs: dict[int, dict[str, Pair]]) -> Table:
    by_stage = {
        title: [e for each in pairs.values() for e in each[title]] for title in STAGES.values()
    }
    first = next(iter(by_stage.values()))
    rows = [[title, *(in_words(e["errors"]) for e in row)] for title, row in by_stage.items()]
    rows.append(["No reservoir", *(in_words(entry["baseline"]) for entry in first)])
    return Table(["Test error", *(f"{e['layers']} x {e['nodes']}" for e in first)], rows)


def _plot(pairs: dict[int, dict[str, Pair]]) -> Figure:
    figure = Figure(figsize=(11, 4.2), layout="constrained")
    panels: Any = figure.subplots(1, len(pairs), squeeze=False)[0]
    panels[0].set_ylabel("Test error in babble at 3 dB (%)")
    for axes, (depth, stages) in zip(panels, pairs.items(), strict=True):
        for side, (label, colour) in enumerate((("Deep", DEEP), ("Shallow", SHALLOW))):
            means, spreads = np.transpose(
                [mean_and_spread(p[side]["errors"]) for p in stages.values()]
            )
            places = np.arange(len(stages)) + 0.36 * (side - 0.5)
            axes.bar(places, means, 0.34, yerr=spreads, capsize=3, label=label, color=colour)
        deep = next(iter(stages.values()))[0]
        axes.set_title(f"{depth} x {deep['nodes']} against 1 x {depth * deep['nodes']}")
        axes.set_xticks(range(len(stages)), list(stages))
        axes.spines[["top", "right"]].set_visible(False)
        draw_baseline(axes, deep, "No reservoir")
    return add_legend(figure)


def _method(protocol: Protocol) -> list[str]:
    return [
        "Board, front end and vote readout are those of the paper's reproduction: the twin on the "
        "nominal bench, at quadrature, with no training copies and no noise suppression.",
        f"The paper's protocol has one alpha and one beta for all layers, from "
        f"{protocol.shared_budget} runs of a Bayesian search. Then {protocol.layers_budget} more "
        "runs are shared out among "
        "the layers, and search each one's alpha and beta in turn; a shallow reservoir spends them "
        "all on its one layer. Both searches use the first seed's masks, so the error bars leave "
        "out their luck.",
        f"Last, each of {protocol.seeds} seeds trains all its masks, each layer's beta and the "
        f"feedback by gradient descent, with up to {protocol.gradient_budget} runs of the board.",
        "Each seed is tested in a draw of the babble of its own, so that no one draw decides.",
    ]
