"""The picture of a calibration, with the recordings behind it."""

import math

import numpy as np
from matplotlib.figure import Figure

from luxloop.driver.calibration import Calibration
from luxloop.driver.probe import through_detector
from luxloop.host.lab.calibration import Recording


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

    calibration.draw_gains(law)
    return figure
