"""The searches and tests of the cellular paper. No choice here depends on a test error."""

from dataclasses import dataclass, replace

from luxloop.host.data.load import DataSource
from luxloop.host.learning.reservoirs import CellularReservoir, EchoStateReservoir
from luxloop.host.learning.settings.resolve import resolve_for_labels
from luxloop.host.learning.settings.setup import Parameters
from luxloop.host.reproduce.study import Study
from luxloop.host.reproduce.tasks import WAVEFORM, Benchmark, built_in, spoken_digits
from luxloop.host.search.run_folder import Record
from luxloop.physics.bench import Bench, Chip

IDEAL, CHIP, QUIET_CHIP, ORDINARY = "ideal", "chip", "quiet-chip", "ordinary"

_FOLDS = 5
PROBES = 5
_CELLS = Parameters(reservoir=CellularReservoir(), readout="mean", copies=0)
_MODELS = {
    IDEAL: replace(_CELLS, board="ideal"),
    CHIP: replace(_CELLS, board="chip"),
    # It keeps the 8 bits and the mismatch, so it separates noise from the chip's other faults.
    QUIET_CHIP: replace(_CELLS, board="chip", bench=Bench(chip=Chip(noise=0.0, drift=0.0))),
}


@dataclass(frozen=True)
class CellularProtocol:
    """A sweep takes ``steps`` values of each weight; annealing runs for ``iterations``."""

    steps: int = 9
    sweep_seeds: int = 4
    iterations: int = 1000
    annealing_seeds: int = 3
    ordinary_seeds: int = 10

    def benchmarks(self, data: DataSource | None) -> list[Benchmark]:
        source = "digits-200" if data is None else data
        return [built_in(WAVEFORM), *spoken_digits(source, speakers=2, folds=_FOLDS, noisy=False)]

    def check(self, benchmark: Benchmark) -> None:
        benchmark.check(resolve_for_labels(_MODELS[CHIP]))

    def measure(self, study: Study) -> Record:
        cells = {name: resolve_for_labels(model) for name, model in _MODELS.items()}
        sweep = {"budget": 1 + self.steps**3, "repeats": self.sweep_seeds}
        plans = {f"sweep-{name}": study.plan("sweep", cells[name], **sweep) for name in cells}
        swept = study.search("sweeping templates", plans)
        annealing = {"budget": PROBES * self.iterations, "repeats": self.annealing_seeds}
        plans = {name: study.plan("csa", cells[name], **annealing) for name in (IDEAL, CHIP)}
        annealed = study.search("annealing", plans)
        ordinary = resolve_for_labels(replace(_CELLS, reservoir=EchoStateReservoir()))
        models = {name: found.models for name, found in annealed.items()}
        tests = study.test(models | {ORDINARY: ordinary.seeded(self.ordinary_seeds)})
        entries = {name: {"board": name} | annealed[name].summary() for name in annealed}
        entries[ORDINARY] = {"board": "ideal"}
        return {
            "entries": {name: entry | tests[name] for name, entry in entries.items()},
            # A sweep's first evaluation is of its start, which is no point of the grid.
            "sweeps": {
                name: [errors[1:] for errors in swept[f"sweep-{name}"].series("error")]
                for name in cells
            },
        }


FULL = CellularProtocol()
QUICK = CellularProtocol(
    steps=5, sweep_seeds=3, iterations=100, annealing_seeds=2, ordinary_seeds=3
)
