"""Measures a bench through the board's protocol alone. `docs/bench.md` gives the method."""

import math
import warnings
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from luxloop.boards.opening import Board
from luxloop.driver.calibration import Calibration
from luxloop.driver.clipping import ClippingWarning
from luxloop.driver.driver import Driver
from luxloop.host.lab.loop_fit import LoopModel, fit_echo, fit_open_loop
from luxloop.physics.bench import PLANTS, Bench
from luxloop.physics.loop import NOISE_SAMPLES
from luxloop.physics.loop_settings import resting
from luxloop.spec.arrays import Floats
from luxloop.spec.errors import AdcClippingError, BoardError, InputError
from luxloop.spec.formats import ADC_BITS, DAC_BITS
from luxloop.support.progress import track
from luxloop.support.provenance import provenance

_SAMPLES = 32_768
_FIRST_DECIBELS = (10.0, 20.0, 30.0)
_ALPHAS = (0.3, 0.6, 0.9)
_LEAST_REACH = 0.8  # radians
_WORST_MISFIT = 0.15
# Below this corner, in units of the sample rate, a recording cannot tell AC coupling from DC.
_LOWEST_CORNER = 1e-6
_LEAST_CANCEL_ERROR = 0.01


@dataclass(frozen=True, eq=False)
class Recording:
    """Codes at the two ports, and the model that was fitted to them."""

    decibels: float
    dac: Floats
    adc: Floats
    model: LoopModel


def calibrate(board: Board, *, seed: int = 0) -> Calibration:
    """Measure the bench behind ``board``. Of ``board.bench``, only clock and DAC limit are used."""
    return measure(board, seed=seed)[0]


def measure(board: Board, *, seed: int = 0) -> tuple[Calibration, list[Recording]]:
    """The calibration, and the recordings behind it: first the open loop, then the closed."""
    if not isinstance(board, Driver):
        raise InputError(f"the {board.name} board has no converters to calibrate: use the twin")
    if not board.bench.loop_gain:
        raise InputError(f"the loop of {board.name} is digital, and needs no calibration")
    if (plant := board.bench.plant).name in PLANTS and plant != Bench().plant:
        raise InputError(f"calibrate fits a modulator, and cannot describe the plant {plant.name}")
    board.require_dac_limit()
    random, limit = np.random.default_rng(seed), board.bench.dac_limit_code
    count = min(_SAMPLES, board.link.build.longest_capture)

    # Single samples show the latency and the bandwidth, and long holds show the coupling.
    codes = random.uniform(-limit, limit, count)
    codes[count // 2 :] = np.repeat(codes[: count // 512], 256)[: count - count // 2]
    dac, adc = _record(board, codes, math.inf, random)
    model = fit_open_loop(dac, adc)
    recordings = [Recording(math.inf, dac, adc, model)]
    _check_fit(recordings[0])
    if model.turn * limit < _LEAST_REACH:
        raise InputError(
            f"the DAC turns the phase by only about ±{model.turn * limit:.1f} rad, too little to "
            "find V-pi: raise its limit, or amplify it"
        )

    # Half a radian about quadrature, or as near to it as the DAC's limit lets.
    centre = -math.remainder(model.phase, math.pi) / model.turn
    wiggle = np.clip(centre + random.uniform(-0.5, 0.5, count) / model.turn, -limit, limit)
    for first in _FIRST_DECIBELS:
        dac, adc = _record(board, wiggle, first, random)
        with suppress(BoardError):
            model = fit_echo(recordings[0].model, dac, adc, longest=count // 2)
            _check_fit(Recording(first, dac, adc, model))
            break
        # A loop that is unstable makes the detector swing further than the drive does.
        if adc.std() < 0.45 * model.swing:
            model = fit_echo(recordings[0].model, dac, adc, longest=count // 2)
            break
    rough_gain = abs(model.feedback * model.swing) * 10 ** (first / 10)
    settings = sorted({max(round(10 * math.log10(rough_gain / a), 1), 0.0) for a in _ALPHAS})
    for decibels in track(settings[::-1], "Measuring the loop", len(settings)):
        dac, adc = _record(board, wiggle, decibels, random)
        scaled = replace(model, feedback=model.feedback * 10 ** ((first - decibels) / 10))
        fitted = scaled.refined(dac, adc, "delay", "feedback", "phase")
        recordings.append(Recording(decibels, dac, adc, fitted))
        _check_fit(recordings[-1])

    gains = tuple((r.decibels, r.model.feedback * r.model.swing) for r in recordings[1:])
    about = provenance() | {"board": board.name}
    return Calibration(_bench(board.bench, recordings), gains, about), recordings


def _record(
    board: Driver, codes: Floats, decibels: float, random: np.random.Generator
) -> tuple[Floats, Floats]:
    """With the least latency that the gateware takes, which is then put back."""
    blind = Bench(latency=1, dac_limit=board.bench.dac_limit)
    dac, seed = np.rint(codes).astype(np.int16), int(random.integers(1 << 32))
    with warnings.catch_warnings(action="ignore", category=ClippingWarning):
        adc = board.capture(dac, resting(blind, 0.0)[1], decibels=decibels, seed=seed)
    if board.clipping.adc > 0.01 * len(adc):
        raise AdcClippingError(
            f"the ADC clipped in {board.clipping.adc:,} of {len(adc):,} samples: lower the light"
        )
    return dac.astype(np.float64), np.concatenate([adc[:1], adc[:-1]], dtype=np.float64)


def _check_fit(recording: Recording) -> None:
    misfit = recording.model.errors(recording.dac, recording.adc).std() / recording.adc.std()
    if misfit > _WORST_MISFIT:
        raise BoardError(
            f"the bench does not answer as a modulator in a delay loop would: {misfit:.0%} of its "
            "signal is noise, or unexplained. Look at it with `luxloop scope`"
        )


def _bench(given: Bench, recordings: list[Recording]) -> Bench:
    """In units in which the light's swing is 1, so that extinction is part of the ADC's scale."""
    opened, *closed = recordings
    model, last, rate = opened.model, closed[-1], given.sample_rate
    gains = np.array([r.model.feedback * model.swing * 10 ** (r.decibels / 10) for r in closed])
    noise = float(model.errors(opened.dac, opened.adc)[: len(opened.dac) // 4].std())
    # Whatever the closed loop's fit misses beyond the noise, cancelling will miss too.
    excess = math.sqrt(max(last.model.errors(last.dac, last.adc).var() - 1.1 * noise**2, 0))
    unexplained = excess / abs(last.model.feedback * model.swing * last.adc.std())
    corner = -math.log1p(-model.leak) / (2 * math.pi)
    bandwidth = -math.log(max(model.smoothing, 1e-3)) / (2 * math.pi)
    return replace(
        given,
        latency=model.latency,
        delay=last.model.delay / rate,
        v_pi=math.pi / model.turn * given.dac_full_scale / 2 ** (DAC_BITS - 1),
        phase=math.remainder(last.model.phase, 2 * math.pi),
        extinction=None,
        bandwidth=bandwidth * rate,
        coupling=corner * rate if corner > _LOWEST_CORNER else None,
        adc_full_scale=2 ** (ADC_BITS - 1) / model.swing,
        noise=noise / model.swing / math.sqrt(NOISE_SAMPLES),
        loop_gain=float(gains.mean()),
        cancel_error=min(
            max(np.ptp(gains) / abs(gains.mean()) + unexplained, _LEAST_CANCEL_ERROR), 1
        ),
        drift=0.0,
        light=1.0,
        fade=0.0,
        chip=Bench().chip,
        plant=Bench().plant,
    )
