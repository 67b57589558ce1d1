"""What is run for the cellular paper. Nothing here looks at a test error."""

from dataclasses import dataclass
from typing import Any

from luxloop.host.data.load import DataSource
from luxloop.host.learning.reservoirs import CellularReservoir, EchoStateReservoir
from luxloop.host.learning.settings.resolve import resolve_for_labels
from luxloop.host.learning.settings.setup import Parameters, Setup
from luxloop.host.reproduce.study import Study
from luxloop.host.reproduce.tasks import WAVEFORM, Benchmark, built_in, spoken_digits
from luxloop.host.search.run_folder import Record
from luxloop.physics.bench import Bench, Chip

IDEAL, CHIP, QUIET_CHIP, ORDINARY = "ideal", "chip", "quiet-chip", "ordinary"

_FOLDS = 5
PROBES = 5
_BOARDS: dict[str, dict[str, Any]] = {
    IDEAL: {"board": "ideal"},
    CHIP: {"board": "chip"},
    # It keeps the 8 bits and the mismatch, so it parts the noise from the chip's other faults.
    QUIET_CHIP: {"board": "chip", "bench": Bench(chip=Chip(noise=0.0, drift=0.0))},
}


@dataclass(frozen=True)
class Protocol:
    """``steps`` values of each weight in a sweep, and ``iterations`` of annealing."""

    steps: int = 9
    sweep_seeds: int = 4
    iterations: int = 1000
    annealing_seeds: int = 3
    ordinary_seeds: int = 10

    def benchmarks(self, data: DataSource | None) -> list[Benchmark]:
        source = "digits-200" if data is None else data
        return [built_in(WAVEFORM), *spoken_digits(source, speakers=2, folds=_FOLDS, noisy=False)]

    def check(self, benchmark: Benchmark) -> None:
        benchmark.check(_cells(CHIP))

    def measure(self, study: Study) -> Record:
        sweep = {"budget": 1 + self.steps**3, "repeats": self.sweep_seeds}
        swept = study.search(
            "sweeping templates",
            {f"sweep-{name}": study.plan("sweep", _cells(name), **sweep) for name in _BOARDS},
        )
        annealing = {"budget": PROBES * self.iterations, "repeats": self.annealing_seeds}
        annealed = study.search(
            "annealing",
            {name: study.plan("csa", _cells(name), **annealing) for name in (IDEAL, CHIP)},
        )
        ordinary = resolve_for_labels(
            Parameters(reservoir=EchoStateReservoir(), readout="mean", copies=0)
        )
        tests = study.test(
            {name: found.models for name, found in annealed.items()}
            | {ORDINARY: ordinary.seeded(self.ordinary_seeds)}
        )
        entries = {name: {"board": name} | annealed[name].summary() for name in annealed}
        entries[ORDINARY] = {"board": "ideal"}
        return {
            "entries": {name: entry | tests[name] for name, entry in entries.items()},
            # A sweep's first evaluation is of its start, which is no point of the grid.
            "sweeps": {
                name: [errors[1:] for errors in swept[f"sweep-{name}"].series("error")]
                for name in _BOARDS
            },
        }


FULL = Protocol()
QUICK = Protocol(steps=5, sweep_seeds=3, iterations=100, annealing_seeds=2, ordinary_seeds=3)


def _cells(board: str) -> Setup:
    return resolve_for_labels(
        Parameters(reservoir=CellularReservoir(), readout="mean", copies=0, **_BOARDS[board])
    )
