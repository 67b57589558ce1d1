"""The picture of a calibration, with the recordings behind it."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from luxloop.driver.calibration import Calibration
from luxloop.driver.calibration_plots import draw_gains, draw_model, draw_step
from luxloop.host.lab.calibration import Evidence
from luxloop.physics.bench import Bench
from luxloop.physics.plants.measured import Calibrated

_SHOWN = 400  # samples


def calibration_figure(calibration: Calibration, evidence: Evidence) -> Figure:
    """Responses, curve and residual; or, for a poor fit, what was measured without a model."""
    bench, title = calibration.bench, f"Calibration ({calibration.provenance['board']})"
    if evidence.held_out is None:
        figure = Figure(figsize=(13, 4), layout="constrained")
        figure.suptitle(f"{title}: no twin")
        step, memory, gains = figure.subplots(1, 3)
        draw_step(step, evidence.direct, bench.latency - 1)
        _draw_ring_downs(memory, evidence, bench)
        draw_gains(gains, bench, calibration.gains)
        return figure

    figure = Figure(figsize=(13, 7.5), layout="constrained")
    figure.suptitle(title)
    *model, trace, residual = figure.subplots(2, 3).ravel()
    draw_model(model, bench, calibration.gains)
    answer, expected = evidence.held_out
    shown = slice(middle := len(answer) // 2, middle + _SHOWN)
    trace.plot(answer[shown], ".", ms=3, label="Bench")
    trace.plot(expected[shown], linewidth=0.8, label="Model")
    trace.set(xlabel="Samples", ylabel="State", title="Closed loop, not fitted")
    trace.legend(loc="upper right")
    residual.plot(expected, answer - expected, ".", ms=1)
    reach = max(0.25 * float(answer.std()), float(np.abs(answer - expected).max()))
    share = bench.plant.misfit if isinstance(bench.plant, Calibrated) else 0
    misfit = f"Residual: {share:.1%} beyond the noise"
    residual.set(xlabel="Model", ylabel="Bench less model", ylim=(-reach, reach), title=misfit)
    return figure


def _draw_ring_downs(axes: Axes, evidence: Evidence, bench: Bench) -> None:
    width = max(round(bench.delay_samples), 64)
    for each in evidence.ring_downs:
        windows = each.answer[: len(each.answer) // width * width].reshape(-1, width)
        trips = np.arange(len(windows)) * width / bench.delay_samples
        sizes = np.maximum(windows.std(axis=1), 0.1) / bench.adc_codes_per_unit
        axes.semilogy(trips, sizes, label=f"{each.stimulus.decibels:g} dB")
    axes.set(xlabel="Round trips", ylabel="State, rms", title="After a burst")
    if evidence.ring_downs:
        axes.legend(loc="upper right")
