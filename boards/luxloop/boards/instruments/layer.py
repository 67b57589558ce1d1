"""One layer of a delay reservoir, as passes for a generator. The arithmetic is the gateware's."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from luxloop.boards.instruments.cutting import Result
from luxloop.boards.instruments.shot import SHORTEST_GAP, Setting
from luxloop.driver.clipping import Clipping
from luxloop.driver.passes import PassPlan
from luxloop.driver.program import compile_program
from luxloop.physics.bench import Bench
from luxloop.sim.twin.arithmetic import drive, multiply, narrowed
from luxloop.spec.arrays import Codes, Floats
from luxloop.spec.build import Build
from luxloop.spec.errors import LimitError, TooLongError

# The host has no multipliers to wait for, so it takes slots of any length.
_ANY_SLOT = Build(lanes=128, min_samples_per_node=1, max_samples_per_node=1 << 16)
_MARKER_RADIANS = 0.5
_MAX_WASHOUT = 0.9  # of a pass


class Layer:
    """Layer ``index`` of ``experiment``, for sequences of the lengths of ``sequences``.

    With no digital feedback, the attenuator gives each layer its own alpha, and echoes are waited
    for. A sequence that outlasts the generator's memory is played in passes that overlap.

    Attributes
    ----------
    cutting : a slot's samples, the first that is kept, and how many are.
    """

    def __init__(
        self, experiment: Any, index: int, bench: Bench, memory: int, sequences: Sequence[Floats]
    ) -> None:
        alone = replace(
            experiment, alpha=experiment.alphas[index], optical_alpha=None, cancel=False
        )
        self.index, self.nodes = index, alone.nodes
        self.program = compile_program(alone, bench, _ANY_SLOT)
        registers = self.program.settings
        slot, settle = registers["samples_per_node"], registers["settle"]
        self.cutting = slot, settle, slot - settle
        self.setting = Setting(
            float(bench.sample_rate),
            float(self.program.decibels or 0),
            registers["offset"],
            max(registers["gap"], SHORTEST_GAP),
            round(_MARKER_RADIANS * bench.dac_codes_per_radian),
            bench.dac_limit_code,
        )
        longest = self.setting.room(memory) // (self.nodes * slot)
        if longest < 1:
            raise LimitError(
                f"the generator's memory of {memory:,} samples cannot hold one frame of "
                f"{self.nodes * slot:,}, with two markers and three gaps of {self.setting.gap:,} "
                "for the loop to empty: lower alpha, or use a generator with more memory"
            )
        lengths = list(map(len, sequences))
        washout = alone.washout(bench, 1) if max(lengths, default=0) > longest else 0
        if washout > _MAX_WASHOUT * longest:
            why = f"passes cannot be joined, since {alone.slow_to_forget(bench, washout)}"
            raise TooLongError(int(np.argmax(lengths)), max(lengths), longest, why)
        self._plan = PassPlan(longest, int(washout))

    def drives(self, inputs: Sequence[Floats], clipping: Clipping) -> Iterator[Codes]:
        """For each pass, the DAC code of every slot."""
        program, setting = self.program, self.setting
        gain, shift = (program.settings[f"{name}{self.index}"] for name in ("gain", "shift"))
        for frames in self._plan.cut(inputs):
            operands, clipped = program.encode(frames, self.index)
            totals = narrowed(multiply(operands, program.masks[self.index]))
            codes, saturated = drive(totals, gain, shift, setting.rest)
            limited = codes.clip(-setting.limit, setting.limit)
            held = self.cutting[0] * int(np.count_nonzero(limited != codes))
            clipping.add(Clipping(clipped, saturated, 0, len(codes), held))
            yield limited

    def states(self, results: Sequence[Result], inputs: Sequence[Floats]) -> list[Floats]:
        """Each sequence's states, from the results of the passes that `drives` gave."""
        sign = np.sign(self.program.state_codes_per_unit)
        played: Any = (
            ((each.values - each.level) * (sign * each.gain)).reshape(-1, self.nodes)
            for each in results
        )
        joined: Any = self._plan.join(played, inputs)
        return list(joined)
