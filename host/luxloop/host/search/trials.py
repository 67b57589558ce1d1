"""Schedules a search method's evaluations on the workers, and logs them.

A method is a generator. It yields calls and does not run them, so that the searches of several
seeds can share the workers. Whatever the run folder already holds is not run again.
"""

from collections.abc import Callable, Generator, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, TypeVar

import numpy as np

from luxloop.host.data.inputs import fingerprint
from luxloop.host.search.objective import Candidate, Problem, run_fixed_layers, score
from luxloop.host.search.run_folder import Arrays, Record, RunFolder
from luxloop.host.workers import Workers
from luxloop.physics.experiment import Experiment
from luxloop.spec.arrays import Floats
from luxloop.spec.errors import InputError

Result = TypeVar("Result")
# A method yields batches of calls, each paired with a callback for its result.
Steps = Generator[list[tuple[Callable[[], object], Callable[[Any], None]]], None, Result]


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
        """The starting experiment, without the input mask's column of node biases.

        The masks that a search changes must not hold that column, since drawing adds it again.
        """
        drawn = self.problem.experiment(self.problem.start)
        has_bias_column = self.problem.start.reservoir.input_taps().constant
        if not has_bias_column:
            return drawn
        return replace(drawn, masks=(drawn.masks[0][:, :-1], *drawn.masks[1:]))

    def random(self, *key: int) -> np.random.Generator:
        """Return a generator for ``key``, independent of the masks, the noise and other keys."""
        return np.random.default_rng(np.random.SeedSequence(self.seed, spawn_key=(0, *key)))

    def logged_candidates(self, count: int) -> dict[int, Candidate]:
        """Return those of the next ``count`` candidates that the log holds, by their offset."""
        records = {n: self._folder.find(self.seed, self.count + n) for n in range(count)}
        return {n: Candidate(record["settings"]) for n, record in records.items() if record}

    def evaluate(
        self, candidates: Sequence[Candidate], *, to_validate: Sequence[Candidate] = ()
    ) -> Steps[list[Record]]:
        """Score each candidate on the board, and return the records in order.

        Those ``to_validate`` come first, and are also scored on the held-out sequences.
        """
        first, work = self.count, []
        for candidate in [*to_validate, *candidates]:
            identity = self._identify(candidate)
            if record := self._folder.find(self.seed, self.count):
                self._check_replay(record, identity)
                self._report(record)
            else:
                arguments = candidate, identity["noise_seed"], candidate in to_validate
                work.append((arguments, partial(self._log, identity)))
            self.count += 1
        if work:
            yield from self._cache_fixed_layers()
            yield [(partial(score, self.problem, *arguments), log) for arguments, log in work]
        return [self._folder.find(self.seed, n) or {} for n in range(first, self.count)]

    def compute(self, function: Callable[[Problem], Arrays]) -> Steps[Arrays]:
        """Run ``function`` on a worker and checkpoint its result, or load that checkpoint."""
        name = f"seed{self.seed}-before{self.count}"
        if (checkpoint := self._folder.load_arrays(name)) is not None:
            return checkpoint
        arrays: Arrays = {}
        yield from self._cache_fixed_layers()
        yield [(partial(function, self.problem), arrays.update)]
        self._folder.save_arrays(name, arrays)
        return arrays

    def _cache_fixed_layers(self) -> Steps[None]:
        """Play the layers before the first searched one once, and keep their states."""
        if self.problem.first_layer and self.problem.fixed is None:
            states: list[Floats] = []
            yield [(partial(run_fixed_layers, self.problem, self._noise_seed(0)), states.extend)]
            self.problem = replace(self.problem, fixed=states)

    def _noise_seed(self, number: int) -> int:
        return int(np.random.SeedSequence(self.seed, spawn_key=(1, number)).generate_state(1)[0])

    def _identify(self, candidate: Candidate) -> Record:
        """Return the fields of the next record that are known before it is scored."""
        noise_seed = self._noise_seed(self.count)
        record: Record = {"seed": self.seed, "number": self.count, "noise_seed": noise_seed}
        record["settings"] = dict(candidate.settings)
        if changed := candidate.masks:
            start = self.start.masks
            moved = np.concatenate([(mask - start[n]).ravel() for n, mask in changed.items()])
            record["masks_sha256"] = fingerprint(list(changed.values()))
            record["mask_change"] = float(np.sqrt(np.mean(moved**2)))
        return record | {"data_sha256": self._data_hash}

    def _log(self, identity: Record, scores: Record) -> None:
        self._folder.append(identity | scores)
        self._report(identity | scores)

    def _check_replay(self, record: Record, identity: Record) -> None:
        """Raise `InputError` if a resumed search proposes another candidate than it logged."""
        if any(record.get(key) != identity.get(key) for key in ("settings", "masks_sha256")):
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
        for (_, callback), result in zip(work, workers([call for call, _ in work]), strict=True):
            callback(result)
    return [results[index] for index in range(len(searches))]
