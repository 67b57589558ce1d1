"""Measures a bench through `Board.record` alone. `docs/calibration.md` gives the method."""

import math
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from luxloop.driver.board import Board, Stimulus
from luxloop.driver.calibration import Calibration
from luxloop.driver.monitoring.probe import probe_codes
from luxloop.host.lab import fit_stages
from luxloop.host.lab.description import describe
from luxloop.host.lab.first_look import FITTED, SILENCE, FirstLook
from luxloop.host.lab.fit_stages import misfit
from luxloop.host.lab.loop_fit import EVERYTHING, FitRecord, LoopFit
from luxloop.host.lab.recorder import Recorder, Recording, state_rms
from luxloop.host.lab.ring_down import undescribed
from luxloop.host.lab.small_signal import AFTER
from luxloop.host.workers import one_thread
from luxloop.physics.bench import Bench
from luxloop.physics.loop import NOISE_SAMPLES
from luxloop.physics.loop_settings import can_cancel, digital_feedback
from luxloop.physics.responses import Response
from luxloop.spec.arrays import Floats
from luxloop.spec.errors import InputError, LuxloopWarning
from luxloop.support.provenance import provenance

WORST_MISFIT = 0.05
# The feedback is first fitted at one alpha. Then the dial is measured at several, and the last of
# those refines the fit and judges it.
_FIRST_ALPHAS, _ALPHAS = (0.35, 0.1), (0.1, 0.3, 0.55, 0.9, 0.8)
_NEAR_ENOUGH, _MAX_TRIES = 0.1, 3
_PROBED_ALPHAS = (0.8, 0.3)
_LONGEST_WARM_UP = 1 << 20


class PoorFitWarning(LuxloopWarning):
    """The bench can be trained on, but has no twin."""


class _PoorFitError(Exception):
    """``reason`` has a place for ``share``, the misfit."""

    def __init__(self, share: float, reason: str) -> None:
        self.share, self.reason = share, reason.format(f"{share:.0%}")


@dataclass(eq=False)
class Evidence:
    """For the plots: the small-signal response in codes, and a recording that was not fitted.

    ``held_out`` is the bench's answer and the model's. A poor fit has ``ring_downs`` instead.
    """

    direct: Response
    held_out: tuple[Floats, Floats] | None = None
    ring_downs: list[Recording] = field(default_factory=list)


def calibrate(board: Board, *, seed: int = 0) -> Calibration:
    """Measure the bench behind ``board``. Of ``board.bench``, only clock and DAC limit are used."""
    return measure(board, seed=seed)[0]


def measure(board: Board, *, seed: int = 0) -> tuple[Calibration, Evidence]:
    if board.bench is None or not board.longest_recording:
        raise InputError(f"the {board.name} board has no converters to calibrate: use the twin")
    if not board.bench.loop_gain and not board.bench.plant.is_measured:
        raise InputError(f"the loop of {board.name} is digital, and needs no calibration")
    board.require_dac_limit()
    recorder = Recorder(board, seed)
    with one_thread():
        look = FirstLook(recorder)
        evidence = Evidence(look.direct)
        try:
            bench = _Fitting(look, board.bench, evidence).bench()
        except _PoorFitError as poor:
            reason = poor.reason
            if not look.repeats_itself:
                reason = (
                    "its answer to the same drive changes within a recording: it drifts too fast"
                )
            bench, evidence.ring_downs = undescribed(look, board.bench, reason, poor.share)
            message = f"this bench can be trained on, but has no twin, since {reason}"
            warnings.warn(message, PoorFitWarning, stacklevel=3)
    gains = tuple((at, bench.alpha_at(at)) for at, _ in bench.plant.attenuator().excess)
    about = provenance() | {"board": board.name}
    return Calibration(bench, gains, about, recorder.scale, recorder.offset), evidence


class _Fitting:
    """Closes the loop step by step, as far as the model keeps up with it."""

    def __init__(self, look: FirstLook, given: Bench, evidence: Evidence) -> None:
        self.look, self.given, self.evidence = look, given, evidence
        self.recorder, self.scales = look.recorder, look.scales
        self.noise, self.silence = (
            look.noise / look.scales.adc,
            min(SILENCE, self.recorder.longest // 2),
        )

    def bench(self) -> Bench:
        look, fit = self.look, self._open_fit()
        if look.echo and look.decibels is not None:
            fit = self._closed_fit(fit, look.decibels, look.echo.gain)
        weaker, last, held_out = self._dialled(fit)
        fit = fit.with_runs(*fit.runs, last).refined(EVERYTHING, 4)
        fit = fit_stages.pruned(fit).refined(EVERYTHING, 2)
        *earlier, last = fit.runs
        fit = fit.with_runs(*earlier, *self._placed(fit, weaker), last)
        bench = self._judged(fit, fit.placed(replace(held_out, gain=last.gain, shift=last.shift)))
        return self._with_own_answers(fit, bench) if self.recorder.board.gateware else bench

    def _open_fit(self) -> LoopFit:
        """With no attenuator, the loop is closed even here."""
        look = self.look
        gain = look.sign * look.echo.gain if look.echo and look.decibels is None else 0.0
        usual = self.scales.run(look.usual, gain=gain)
        fit = fit_stages.first_fit(look.direct, look.echo, usual, look.after)
        how = "" if gain else "even with the loop open, "
        self._require(fit, fit.runs[0], how + "filters around one curve miss {} of its answer")
        # Far from the slope, the curve matters less, and an amplifier is less linear.
        return fit_stages.widened(fit, self.scales.run(look.wide, 0.25, fit.runs[0].gain))

    def _closed_fit(self, fit: LoopFit, decibels: float, alpha: float) -> LoopFit:
        """The small-signal ``alpha`` at ``decibels`` sets the attenuator.

        It may be several times too low, and the loop unstable, so a poor fit gets a weaker try.
        """
        rough = replace(fit.runs[0], decibels=decibels, gain=alpha / float(fit.curve.slope(0.0)))
        for wanted in _FIRST_ALPHAS:
            (run,) = self._runs(fit.with_runs(*fit.runs, rough), [wanted])
            closed = fit_stages.closed(fit, run)
            if misfit(closed, closed.runs[-1], 1.5 * self.noise) < WORST_MISFIT:
                break
        self._require(closed, closed.runs[-1], "its echo does not add to the drive: that misses {}")
        return closed

    def _dialled(self, fit: LoopFit) -> tuple[list[FitRecord], FitRecord, FitRecord]:
        """Runs at `_ALPHAS`, the last one placed, and one to hold out.

        They are made again if the attenuator is far from the law that it was set by.
        """
        known = fit
        for tries_left in reversed(range(_MAX_TRIES)):
            *weaker, aimed, held_out = self._runs(fit_stages.plain(known), _ALPHAS, held_out=True)
            last = fit.placed(aimed, "gain")
            if not (tries_left and weaker) or abs(last.gain / aimed.gain - 1) < _NEAR_ENOUGH:
                break
            known = fit.with_runs(*known.runs, *self._placed(fit, [*weaker, last]))
        return weaker, last, held_out

    def _placed(self, fit: LoopFit, runs: Sequence[FitRecord]) -> list[FitRecord]:
        """With their gains fitted; but for any that a dial which is far off made unstable."""
        placed = (fit.placed(run, "gain") for run in runs)
        return [run for run in placed if misfit(fit, run, self.noise) < 2 * WORST_MISFIT]

    def _require(self, fit: LoopFit, run: FitRecord, reason: str) -> None:
        if not (share := misfit(fit, run, 1.5 * self.noise)) <= 2 * WORST_MISFIT:
            raise _PoorFitError(share, reason)

    def _describe(self, fit: LoopFit) -> Bench:
        is_fixed = self.look.decibels is None and self.look.echo is not None
        return describe(fit, self.scales, self.given, is_fixed=is_fixed, noise=self.look.noise)

    def _runs(
        self, fit: LoopFit, alphas: Sequence[float], *, held_out: bool = False
    ) -> list[FitRecord]:
        """The loop at each of ``alphas`` that it can give; then, after silence, the last again."""
        bench, known = self._describe(fit), fit.runs[-1]
        count, settings = max(FITTED, 3 * bench.whole_delay), _settings(bench, alphas)
        stimuli = [self._stimulus(bench, at, self.recorder.usual(count)) for at in settings]
        if held_out:
            drive = np.pad(self.recorder.usual(count), (self.silence, 0))
            stimuli.append(self._stimulus(bench, settings[-1], drive))
        runs = []
        for recording in self.recorder.record(stimuli):
            alpha = bench.alpha_at(recording.stimulus.decibels)
            gain = alpha and known.gain * alpha / bench.alpha_at(known.decibels)
            runs.append(self._run(bench, recording, gain))
        return runs

    def _run(self, bench: Bench, recording: Recording, gain: float) -> FitRecord:
        """The DAC has taken off any DC in the feedback, so the loop rests at mid-slope."""
        plant: Any = bench.plant
        run, codes = self.scales.run(recording, gain=gain), bench.dac_codes_per_radian
        middle = (plant.mid_slope(bench) * codes - self.scales.middle) / self.scales.dac
        return replace(run, shift=middle - run.rest)

    def _stimulus(self, bench: Bench, decibels: float, drive: Floats) -> Stimulus:
        """``drive`` about the operating point, once the loop has settled there."""
        settling = bench.emptying_time(min(abs(bench.alpha_at(decibels)), 0.9)) * bench.sample_rate
        rest, codes = probe_codes(bench, decibels)[0], bench.dac_codes_per_radian * drive
        warm_up = math.ceil(min(settling, _LONGEST_WARM_UP))
        return self.recorder.stimulus(rest, codes, decibels)._replace(warm_up=warm_up)

    def _judged(self, fit: LoopFit, held_out: FitRecord) -> Bench:
        """The bench, with its misfit, and with the noise that closing the loop adds."""
        bench, driven = self._describe(fit), slice(self.silence, len(held_out.answer) - AFTER)
        noise = state_rms(held_out.answer[: self.silence - AFTER])
        answer, residual = held_out.answer[driven], fit.residual(held_out)[driven]
        if noise > max(20 * self.noise, 0.1):
            raise _PoorFitError(1.0, "it oscillates by itself where the model comes to rest")
        share = math.sqrt(max(state_rms(residual) ** 2 - noise**2, 0)) / state_rms(answer)
        if not share <= WORST_MISFIT:
            raise _PoorFitError(share, "with the loop closed, the model misses {} of its answer")
        to_states = self.scales.adc / bench.adc_codes_per_unit
        self.evidence.held_out = to_states * answer, to_states * (answer - residual)

        plant: Any = bench.plant
        extra = _feedback_noise(bench, bench.alpha_at(held_out.decibels), noise * to_states)
        fitted = replace(plant.fitted, feedback_noise=extra)
        return replace(bench, plant=replace(plant, fitted=fitted, misfit=share))

    def _with_own_answers(self, fit: LoopFit, bench: Bench) -> Bench:
        """With its answers to the drift probe, and the share of an echo that cancelling leaves."""
        stimuli, settings, build = (
            [],
            _settings(bench, _PROBED_ALPHAS),
            self.recorder.board.gateware,
        )
        for decibels in settings:
            codes = probe_codes(bench, decibels)[1][: self.recorder.longest]
            quiet = self._stimulus(bench, decibels, np.zeros(1))
            stimuli.append(quiet._replace(codes=codes, latency=bench.latency))
        gain = bench.alpha_at(settings[0])
        if cancels := bool(build and gain and can_cancel(bench, build, abs(gain))):
            assert build is not None
            driven = self._stimulus(bench, settings[0], self.recorder.usual(2 * FITTED))
            feedback = digital_feedback(bench, build, 1, [-gain], outside=-gain)
            stimuli.insert(0, driven._replace(feedback=feedback))
        recordings = self.recorder.record(stimuli)
        if cancels:
            run = fit.placed(self._run(bench, recordings.pop(0), 0.0))
            echoes = fit.residual(replace(run, gain=fit.runs[-1].gain)) - fit.residual(run)
            left = max(state_rms(fit.residual(run)) ** 2 - 2 * self.noise**2, 0)
            error = math.sqrt(left) / state_rms(echoes)
            bench = replace(bench, cancel_error=min(max(error, bench.cancel_error), 1.0))
        probes = tuple(zip(settings, (each.answer for each in recordings), strict=True))
        return replace(bench, plant=replace(bench.plant, probes=probes))  # type: ignore[call-arg]


def _settings(bench: Bench, alphas: Sequence[float]) -> list[float]:
    """The attenuator's for ``alphas``, each once, with the last one last."""
    most = abs(bench.loop_gain)
    wanted = [round(bench.attenuation(min(alpha, most)), 2) if most else 0.0 for alpha in alphas]
    return list(dict.fromkeys(wanted[::-1]))[::-1]


def _feedback_noise(bench: Bench, gain: float, closed_noise: float) -> float:
    """What the second detector must add, for the twin's closed loop to be as noisy as the bench."""
    responses = bench.plant.responses(bench)
    assert responses is not None
    frequencies = np.linspace(0, 0.5, 500)[1:]
    node = Response((1 / NOISE_SAMPLES,) * NOISE_SAMPLES).then(responses.detector)
    around = np.abs(gain * responses.feedback.spectrum(frequencies)) ** 2
    passed = np.mean(np.abs(gain * node.spectrum(frequencies)) ** 2 / np.maximum(1 - around, 0.01))
    added = max(closed_noise**2 - bench.noise**2, 0)
    return math.sqrt(added / (NOISE_SAMPLES * passed)) if gain else 0.0
