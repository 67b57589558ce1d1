"""Between a search method and the workers.

A method is a generator. It yields calls and does not run them, so that the searches of several
seeds can share the workers. Whatever the run folder already holds is not run again.
"""

from collections.abc import Callable, Generator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, TypeVar

import numpy as np

from luxloop.host.data.inputs import fingerprint
from luxloop.host.search.objective import Candidate, Problem, Trial, run_fixed_layers, score
from luxloop.host.search.run_folder import Record, RunFolder
from luxloop.host.workers import Workers
from luxloop.physics.experiment import Experiment
from luxloop.spec.arrays import Floats
from luxloop.spec.errors import InputError

Result = TypeVar("Result")
# Each call comes with a function that takes its result as soon as there is one.
Steps = Generator[list[tuple[Callable[[], object], Callable[[Any], None]]], None, Result]


def check_budget(budget: int, least: int, reason: str) -> None:
    if budget < least:
        raise InputError(f"the budget must be at least {least}: {reason}")


class Trials:
    """The evaluations of one seed's search, numbered in the order in which it asks for them."""

    def __init__(
        self, problem: Problem, folder: RunFolder, data_hash: str, report: Callable[[Record], None]
    ) -> None:
        self.problem = problem
        self.seed = problem.start.seed
        self.count = 0
        self._folder = folder
        self._data_hash = data_hash
        self._report = report

    @cached_property
    def start(self) -> Experiment:
        """What the search starts from, less the input mask's column for the nodes' biases."""
        drawn = self.problem.experiment(self.problem.start)
        if not self.problem.start.reservoir.input_taps().constant:
            return drawn
        return replace(drawn, masks=(drawn.masks[0][:, :-1], *drawn.masks[1:]))

    def random(self, *key: int) -> np.random.Generator:
        """A generator for ``key``, apart from those of the masks, the noise and other keys."""
        return np.random.default_rng(np.random.SeedSequence(self.seed, spawn_key=(0, *key)))

    def recorded(self, count: int) -> list[Candidate | None]:
        """The settings of those of the next ``count`` evaluations that the folder holds."""
        records = [self._folder.find(self.seed, self.count + n) for n in range(count)]
        return [Candidate(record["settings"]) if record else None for record in records]

    def evaluate(
        self, candidates: Sequence[Candidate], *, checked: Sequence[Candidate] = ()
    ) -> Steps[list[Record]]:
        """The record of each of ``checked``, with its held-out loss, and then of each candidate."""
        first, work = self.count, []
        for candidate in [*checked, *candidates]:
            trial = Trial(candidate, self._noise_seed(self.count), candidate in checked)
            heading = self._heading(trial)
            if record := self._folder.find(self.seed, self.count):
                self._check_replay(record, heading)
                self._report(record)
            else:
                work.append((trial, self._recorder(heading)))
            self.count += 1
        if work:
            yield from self._fix_layers()
            yield [(partial(score, self.problem, trial), record) for trial, record in work]
        return [self._folder.find(self.seed, n) or {} for n in range(first, self.count)]

    def compute(
        self, function: Callable[[Problem, Any], Mapping[str, Any]], item: Any
    ) -> Steps[dict[str, Any]]:
        """Arrays that a worker computes with no board, and that the folder then keeps."""
        name = f"seed{self.seed}-before{self.count}"
        if (kept := self._folder.load_arrays(name)) is not None:
            return kept
        arrays: dict[str, Any] = {}
        yield from self._fix_layers()
        yield [(partial(function, self.problem, item), arrays.update)]
        self._folder.save_arrays(name, arrays)
        return arrays

    def _fix_layers(self) -> Steps[None]:
        if self.problem.first_layer and self.problem.fixed is None:
            states: list[Floats] = []
            yield [(partial(run_fixed_layers, self.problem, self._noise_seed(0)), states.extend)]
            self.problem = replace(self.problem, fixed=states)

    def _noise_seed(self, number: int) -> int:
        return int(np.random.SeedSequence(self.seed, spawn_key=(1, number)).generate_state(1)[0])

    def _heading(self, trial: Trial) -> Record:
        heading = {"seed": self.seed, "number": self.count, "noise_seed": trial.noise_seed}
        changed = trial.candidate.masks
        record: Record = heading | {"settings": dict(trial.candidate.settings)}
        if changed:
            start = self.start.masks
            moved = np.concatenate([(mask - start[n]).ravel() for n, mask in changed.items()])
            record["masks_sha256"] = fingerprint(list(changed.values()))
            record["mask_change"] = float(np.sqrt(np.mean(moved**2)))
        return record | {"data_sha256": self._data_hash}

    def _recorder(self, heading: Record) -> Callable[[Record], None]:
        def record(scores: Record) -> None:
            self._folder.append(heading | scores)
            self._report(heading | scores)

        return record

    def _check_replay(self, record: Record, heading: Record) -> None:
        if any(record.get(key) != heading.get(key) for key in ("settings", "masks_sha256")):
            raise InputError(
                f"{self._folder.path}: cannot be resumed here, since evaluation {self.count} was "
                f"of another candidate; go back to the machine and the versions that began it "
                f"({record.get('versions')}), or use another folder"
            )


def run_together(searches: Sequence[Steps[Result]], workers: Workers) -> list[Result]:
    """Advance the searches in step, with the calls of all in one batch, until each has ended."""
    results: dict[int, Result] = {}
    while len(results) < len(searches):
        work = []
        for index, search in enumerate(searches):
            if index not in results:
                try:
                    work += next(search)
                except StopIteration as end:
                    results[index] = end.value
        for (_, take), result in zip(work, workers([call for call, _ in work]), strict=True):
            take(result)
    return [results[index] for index in range(len(searches))]
