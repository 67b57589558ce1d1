"""Pictures from the bench."""

import math

import numpy as np
from matplotlib.figure import Figure

from luxloop.driver.calibration import Calibration
from luxloop.driver.probe import through_detector
from luxloop.host.lab.calibration import Recording
from luxloop.host.lab.scope import Trace


def trace_figure(trace: Trace) -> Figure:
    """Drive and detector in time; or, for several alphas, a bifurcation diagram."""
    figure = Figure(figsize=(9, 5), layout="constrained")
    figure.suptitle(f"Bias {trace.bias:g} rad ({trace.board})")
    if len(trace.alphas) > 1:
        axes = figure.subplots()
        reach = 1.02 * np.abs(trace.detector).max() + 1e-6
        counts = np.array([np.histogram(row, 300, (-reach, reach))[0] for row in trace.detector])
        shade = np.log1p(counts) / np.log1p(counts.max(axis=1, keepdims=True))
        axes.pcolormesh(trace.alphas, np.linspace(-reach, reach, 300), shade.T, cmap="Greys")
        axes.set(xlabel="Alpha", ylabel="Detector, in state units; darker is commoner")
        return figure
    top, bottom = figure.subplots(2, sharex=True, height_ratios=[1, 2])
    top.plot(1e6 * trace.time, trace.drive, linewidth=0.8)
    top.set_ylabel("Drive, rad")
    bottom.plot(1e6 * trace.time, trace.detector[0], "C1", linewidth=0.8)
    bottom.set(xlabel="Time, µs", ylabel=f"Detector at alpha {trace.alphas[0]:g}")
    return figure


def calibration_figure(calibration: Calibration, recordings: list[Recording]) -> Figure:
    bench, opened, closed = calibration.bench, recordings[0], recordings[-1]
    figure = Figure(figsize=(11, 7.5), layout="constrained")
    figure.suptitle(f"Calibration ({calibration.provenance['board']})")
    (curve, steps), (echoes, law) = figure.subplots(2, 2)
    latency, half = bench.latency, len(opened.dac) // 2

    codes, seen = opened.dac[half - 3000 : half], opened.adc[half - 3000 + latency : half + latency]
    grid = np.linspace(codes.min(), codes.max(), 500)
    light = opened.model.swing * np.sin(opened.model.phase + opened.model.turn * grid)
    curve.plot(codes, seen - seen.mean(), ".", ms=2, label="Measured")
    curve.plot(grid, light - light.mean(), label="Fitted")
    curve.set(xlabel="DAC code", ylabel="ADC code", title=f"Modulator, {latency} samples later")
    curve.legend(loc="upper right")

    shown = slice(half, half + 2048)
    swing = opened.model.swing * np.sin(opened.model.phase + opened.model.turn * opened.dac)
    time = 1e6 * np.arange(len(swing[shown])) / bench.sample_rate
    steps.plot(time, opened.adc[latency:][shown])
    steps.plot(time, through_detector(swing, bench)[shown], "--")
    corner = "DC coupled" if bench.coupling is None else f"corner {bench.coupling / 1e3:.4g} kHz"
    steps.set(xlabel="Time, µs", ylabel="ADC code", title=f"Steps: {corner}")

    drive, answer = (each - each.mean() for each in (closed.dac, closed.adc))
    response = np.fft.irfft(np.fft.rfft(answer) * np.fft.rfft(drive).conj())[latency:]
    count = min(math.ceil(3.3 * bench.delay_samples), len(response))
    echoes.plot(response[:count] / np.abs(response).max(), linewidth=0.8)
    title = f"Echoes at {closed.decibels:g} dB: every {bench.delay_samples:.2f} samples"
    echoes.set(xlabel="Samples", ylabel="Impulse response", title=title)

    decibels, alphas = np.array(calibration.gains).T
    span = np.linspace(max(decibels.min() - 1, 0), decibels.max() + 3, 50)
    law.plot(decibels, alphas, "o")
    law.plot(span, [bench.alpha_at(each) for each in span])
    law.set(xlabel="Attenuator, dB", ylabel="Alpha", title=f"Gain {bench.loop_gain:.3g} at 0 dB")
    return figure
