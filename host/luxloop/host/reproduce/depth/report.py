"""The report on deep and shallow reservoirs in babble."""

import numpy as np
from matplotlib.figure import Figure

from luxloop.host.reproduce import panels
from luxloop.host.reproduce.depth.protocol import STAGES, DepthProtocol
from luxloop.host.reproduce.photonic.protocol import deep_and_shallow
from luxloop.host.reproduce.report import Report, ReportTable, Section, error_rows, format_error
from luxloop.host.reproduce.tasks import NOISY_DIGITS
from luxloop.host.reproduce.verdicts import Claim, judge_positive
from luxloop.host.search.run_folder import Record


def depth_report(results: Record) -> Report:
    protocol = DepthProtocol(**results["protocol"])
    entries = results["tasks"][NOISY_DIGITS]["entries"]
    return Report(
        title="Does depth help in noise?",
        paper="The main claim of Picco, Lupo and Massar, “Deep Photonic Reservoir Computer for "
        "Speech Recognition”, arXiv:2312.06558, with more freedom than its protocol gives.",
        method=_method(protocol),
        sections=[
            Section(
                "Deep against shallow",
                "A shallow reservoir has as many nodes in one layer as a deep one has in all.",
                {"depth": _plot(protocol, entries)},
                [_table(protocol, entries)],
            )
        ],
        claims=[_claim(protocol, entries, stage) for stage in STAGES],
        sheets={"errors": error_rows(results, {})},
    )


def _claim(protocol: DepthProtocol, entries: Record, stage: str) -> Claim:
    findings = []
    for depth in protocol.depths:
        sizes = deep_and_shallow([depth], protocol.nodes)
        deep, shallow = (entries[f"{stage}-{size}"]["errors"] for size in sizes)
        findings.append(judge_positive(f"{depth} layers", np.subtract(shallow, deep)))
    return Claim(
        f"{STAGES[stage]}: deep beats shallow in babble, at equal nodes and equal search effort.",
        "At each depth, the shallow error less the deep one must be above 0.",
        findings,
    )


def _table(protocol: DepthProtocol, entries: Record) -> ReportTable:
    sizes = deep_and_shallow(protocol.depths, protocol.nodes)
    rows = [
        [title, *(format_error(entries[f"{stage}-{size}"]["errors"]) for size in sizes)]
        for stage, title in STAGES.items()
    ]
    rows.append(["No reservoir", *(format_error(entries[f"paper-{s}"]["baseline"]) for s in sizes)])
    return ReportTable(
        ["Test error", *(f"{layers} x {nodes}" for layers, nodes in sizes.values())], rows
    )


def _plot(protocol: DepthProtocol, entries: Record) -> Figure:
    figure = panels.new_panels(len(protocol.depths), "Test error in babble at 3 dB (%)")
    for axes, depth in zip(figure.axes, protocol.depths, strict=True):
        deep, shallow = deep_and_shallow([depth], protocol.nodes)
        bars = ("Deep", deep, panels.DEEP, -0.18), ("Shallow", shallow, panels.SHALLOW, 0.18)
        for label, size, colour, offset in bars:
            means, spreads = panels.means_and_spreads(entries[f"{s}-{size}"] for s in STAGES)
            places = np.arange(len(STAGES)) + offset
            axes.bar(places, means, 0.34, yerr=spreads, capsize=3, label=label, color=colour)
        axes.set_title(f"{depth} x {protocol.nodes} against 1 x {depth * protocol.nodes}")
        axes.set_xticks(range(len(STAGES)), list(STAGES.values()))
        panels.draw_baseline(axes, entries[f"paper-{deep}"], "No reservoir")
    return panels.add_legend(figure)


def _method(protocol: DepthProtocol) -> list[str]:
    return [
        "Board, front end and vote readout are those of the paper's reproduction: the twin on the "
        "nominal bench, at quadrature, with no training copies and no noise suppression.",
        f"The paper's protocol has one alpha and one beta for all layers, from "
        f"{protocol.shared_budget} runs of a Bayesian search. Then {protocol.layers_budget} more "
        "runs are shared out among the layers, and search each one's alpha and beta in turn; a "
        "shallow reservoir spends them all on its one layer. Both searches use the first seed's "
        "masks, so the error bars leave out their luck.",
        f"Last, each of {protocol.seeds} seeds trains all its masks, each layer's beta and the "
        f"feedback by gradient descent, with up to {protocol.gradient_budget} runs of the board.",
        "Each seed is tested in a draw of the babble of its own, so that no one draw decides.",
    ]
