"""Does on the host what the gateware does, around a generator and an oscilloscope."""

import hashlib
import json
import math
import warnings
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache, partial

import numpy as np

from luxloop.boards.instruments.cutting import Result, cut, expected_answer
from luxloop.boards.instruments.layer import Layer
from luxloop.boards.instruments.shot import SHORTEST_GAP, Pass, Setting, pack
from luxloop.boards.instruments.source import TraceSource
from luxloop.driver.attenuator import ask_dac_limit
from luxloop.driver.board import Board, Stimulus
from luxloop.driver.calibration import Calibration
from luxloop.driver.clipping import Clipping
from luxloop.physics.bench import Bench
from luxloop.physics.experiment import Experiment
from luxloop.spec.arrays import Codes, Floats
from luxloop.spec.errors import InputError, LimitError, LuxloopWarning, SequenceError
from luxloop.support.progress import track

# The markers and gaps of raw recordings owe nothing to the bench, which they are there to measure.
_RAW_SWING, _RAW_GAP = 3072, 1 << 14
_NEARLY_SHUT = 20.0  # decibels

# A board is opened again after an error, and for another clock.
_ask_once = cache(ask_dac_limit)

Job = tuple[Experiment, Sequence[Floats]]
Wanted = list[tuple[Setting, list[Pass]]]


class InstrumentBoard(Board):
    """Runs delay reservoirs through ``source``, one layer after another.

    Parameters
    ----------
    bench : what is known or assumed of the bench.
    needs_dac_limit : whether nothing may be played until the user has given that limit.
    caveat : a note for every run.

    Attributes
    ----------
    clipping : the counts of the latest job.
    """

    bench: Bench
    plays_in_shots = True
    records_codes = False

    def __init__(
        self,
        name: str,
        source: TraceSource,
        bench: Bench,
        calibration: Calibration | None,
        *,
        needs_dac_limit: bool = False,
        caveat: str | None = None,
    ) -> None:
        self.name, self.source, self.bench, self.calibration = name, source, bench, calibration
        self.has_attenuator = source.has_attenuator
        self.clipping = Clipping()
        self._needs_dac_limit, self._caveat = needs_dac_limit, caveat
        self._scale, self._open_loop_gain = Result(np.empty(0), 1.0, 0.0, ()), 0.0

    @property
    def limit_cut_in(self) -> bool:
        return self.clipping.limited > 0

    @property
    def longest_recording(self) -> int:
        """Half of a shot's room is left for the warm-up."""
        return max(self._raw_setting(math.inf).room(self.source.memory) // 2, 1)

    def resume(self) -> bool:
        self.source.refresh()
        return True

    def require_dac_limit(self) -> None:
        if self._needs_dac_limit:
            self.bench = replace(self.bench, dac_limit=_ask_once(self.name))
            self._needs_dac_limit = False

    def check(
        self, experiment: Experiment, sequences: Sequence[Floats], *, first_layer: int = 0
    ) -> None:
        self._layers(experiment, sequences, first_layer)

    def expect(self, jobs: Sequence[Job]) -> None:
        self.source.keep({}, Counter())
        results: dict[str, Result] = {}
        uses: Counter[str] = Counter()
        self._play(jobs, 0, results, uses)
        self.source.keep(results, uses)

    def run(
        self,
        experiment: Experiment,
        sequences: Sequence[Floats],
        *,
        seed: int,
        first_layer: int = 0,
    ) -> Iterator[Floats]:
        """The bench brings its own noise, so ``seed`` has no effect."""
        (layers,) = self._play([(experiment, sequences)], first_layer, {}, Counter())
        return map(np.hstack, zip(*layers, strict=True))

    def record(self, stimuli: Sequence[Stimulus], *, seed: int) -> list[Floats]:
        self.require_dac_limit()
        seen: Counter[str] = Counter()
        wanted = [self._raw_pass(each, seen) for each in stimuli]
        found: dict[str, Result] = {}
        self._obtain(wanted, found, is_raw=True)
        results = [found[each.key] for _, (each,) in wanted]
        if results:  # the weakest feedback disturbs the markers least
            weakest = int(np.argmax([each.decibels for each in stimuli]))
            self._scale = results[weakest]
        for stimulus, result in zip(stimuli, results, strict=True):
            if stimulus.decibels >= _NEARLY_SHUT:
                self._check_same_gain(result.gain)
        return [each.values for each in results]

    def to_codes(self, answer: Floats) -> Floats:
        """By the calibration, or else by the markers of the latest recording."""
        if self.calibration is not None:
            return self.calibration.to_codes(answer)
        return (answer - self._scale.level) * (self._scale.gain * self.bench.adc_codes_per_unit)

    def _check_same_gain(self, gain: float) -> None:
        """Raw recordings are not scaled by their markers, which a closed loop would change."""
        if self._open_loop_gain and not 0.8 < gain / self._open_loop_gain < 1.25:
            message = (
                "the size or the sign of the markers changed between two raw recordings: keep the "
                "oscilloscope's gain and polarity, the light and the bias steady while calibrating"
            )
            warnings.warn(message, LuxloopWarning, stacklevel=4)
        self._open_loop_gain = gain

    def _raw_setting(self, decibels: float) -> Setting:
        gap = max(min(_RAW_GAP, self.source.memory // 32), SHORTEST_GAP)
        rate, limit = float(self.bench.sample_rate), self.bench.dac_limit_code
        return Setting(rate, float(decibels), 0, gap, min(_RAW_SWING, limit), limit)

    def _raw_pass(self, stimulus: Stimulus, seen: Counter[str]) -> tuple[Setting, list[Pass]]:
        setting, count = self._raw_setting(stimulus.decibels), len(stimulus.codes)
        if count > (room := setting.room(self.source.memory)):
            raise LimitError(f"a shot has room for {max(room, 0):,} samples, not {count:,}")
        if (warm_up := min(stimulus.warm_up, room - count)) < stimulus.warm_up:
            message = "the generator's memory cut a warm-up short: the loop may not have settled"
            warnings.warn(message, LuxloopWarning, stacklevel=4)
        codes = np.pad(stimulus.codes, (warm_up, 0), constant_values=stimulus.rest)
        codes = codes.clip(-setting.limit, setting.limit).astype(np.int16)
        # Alignment takes out the real latency. The bench's is put in, as if it had converters.
        latency = self.bench.latency + round(self.bench.plant.arrival(self.bench))
        cutting = 1, warm_up + stimulus.latency - latency, 1, count
        return setting, [Pass(_key(seen, codes, setting, cutting), codes, *cutting)]

    def _layers(
        self, experiment: Experiment, sequences: Sequence[Floats], first_layer: int
    ) -> list[Layer]:
        if not experiment.uses_loop:
            raise InputError(f"the {self.name} board runs only a delay reservoir")
        if not self.bench.loop_gain:
            raise InputError(f"the {self.name} board has no digital delay: it needs a real loop")
        if not 0 <= first_layer < experiment.layers:
            raise InputError(
                f"first_layer must be from 0 to {experiment.layers - 1}, not {first_layer}"
            )
        self.require_dac_limit()
        width = experiment.masks[first_layer].shape[1]
        for index, frames in enumerate(sequences):
            if frames.shape[1:] != (width,):
                raise SequenceError(index, f"has shape {frames.shape}, not (frames, {width})")
        return [
            Layer(experiment, index, self.bench, self.source.memory, sequences)
            for index in range(first_layer, experiment.layers)
        ]

    def _play(
        self, jobs: Sequence[Job], first_layer: int, found: dict[str, Result], uses: Counter[str]
    ) -> list[list[list[Floats]]]:
        """States by job, layer and sequence. The same layer of all the jobs is played together."""
        plans = [self._layers(*job, first_layer) for job in jobs]
        if self._caveat:
            warnings.warn(self._caveat, LuxloopWarning, stacklevel=3)
        states = [[list(sequences)] for _, sequences in jobs]
        # Results are scaled by the bench's twin, so they depend on all of its values.
        bench = hashlib.sha256(json.dumps(self.bench.as_stored()).encode()).hexdigest()
        self.clipping = Clipping()
        for depth in range(max(map(len, plans), default=0)):
            active = [(p[depth], s) for p, s in zip(plans, states, strict=True) if depth < len(p)]
            wanted: Wanted = []
            for layer, known in active:
                seen: Counter[str] = Counter()
                passes = [
                    Pass(
                        _key(seen, c, bench, layer.setting, layer.cutting),
                        c,
                        *layer.cutting,
                        len(c),
                    )
                    for c in layer.drives(known[-1], self.clipping)
                ]
                wanted.append((layer.setting, passes))
                uses.update(each.key for each in passes)
            self._obtain(wanted, found)
            for (layer, known), (_, passes) in zip(active, wanted, strict=True):
                known.append(layer.states([found[each.key] for each in passes], known[-1]))
        if plans:
            self.clipping.warn(plans[0][0].program)
        return [each[1:] for each in states]

    def _obtain(self, wanted: Wanted, found: dict[str, Result], *, is_raw: bool = False) -> None:
        """Add the passes' results to ``found``. Only those that nobody has yet are played."""
        missing: dict[Setting, dict[str, Pass]] = defaultdict(dict)
        for setting, passes in wanted:
            for each in passes:
                if result := found.get(each.key) or self.source.recall(each.key):
                    found[each.key] = result
                else:
                    missing[setting][each.key] = each
        for setting, waiting in missing.items():
            is_calibrated = self.calibration is not None
            expected = expected_answer(self.bench, setting, is_calibrated=is_calibrated)
            shots = list(pack(setting, waiting.values(), self.source.memory))
            for shot in track(shots, f"Shots on {self.name}", len(shots)):
                found |= self.source.take(
                    shot, partial(cut, shot, expected=expected, is_raw=is_raw)
                )
        notes = (note for _, passes in wanted for each in passes for note in found[each.key].notes)
        for note in dict.fromkeys(notes):
            warnings.warn(note, LuxloopWarning, stacklevel=4)


def _key(seen: Counter[str], codes: Codes, *context: object) -> str:
    """A pass that is repeated within a job is played again, and so meets noise of its own."""
    content = hashlib.sha256(repr(context).encode() + codes.tobytes()).hexdigest()
    seen[content] += 1
    return hashlib.sha256(f"{content} {seen[content]}".encode()).hexdigest()[:32]
