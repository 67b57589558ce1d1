"""What a search minimises: the readout's cross-validated squared error, on training data."""

import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any

import numpy as np
from sklearn.base import clone

from luxloop.driver.clipping import ClippingWarning
from luxloop.host.learning.classifier import ReservoirClassifier
from luxloop.host.learning.estimator import readout_rows
from luxloop.host.learning.readout import (
    FOLDS,
    Readout,
    check_kind,
    gather,
    stratified_folds,
    strengths_to_try,
)
from luxloop.host.learning.reservoirs import CellularReservoir
from luxloop.physics.bench import Bench
from luxloop.physics.experiment import DelayExperiment, Experiment
from luxloop.spec.arrays import Floats, Indices
from luxloop.support.provenance import versions


@dataclass(frozen=True, eq=False)
class Candidate:
    """How a model differs from the start: in ``settings``, and in the ``masks`` of some layers."""

    settings: Mapping[str, Any] = field(default_factory=dict)
    masks: Mapping[int, Floats] = field(default_factory=dict)

    def applied_to(self, start: ReservoirClassifier) -> ReservoirClassifier:
        """An untrained copy of ``start``, with these changes."""
        model: ReservoirClassifier = clone(start)
        reservoir: Any = model.reservoir
        settings = dict(self.settings)
        if "sample_rate" in settings:
            model.bench = replace(model.bench or Bench(), sample_rate=settings.pop("sample_rate"))
        if self.masks:
            given = reservoir.masks
            sources = [given] * reservoir.size()[0] if isinstance(given, str) else given
            settings["masks"] = [self.masks.get(n, source) for n, source in enumerate(sources)]
        reservoir.set_params(**settings)
        return model


@dataclass(frozen=True, eq=False)
class Problem:
    """All that a worker needs to score a candidate.

    Attributes
    ----------
    start : the untrained model that candidates change.
    inputs, targets : scaled sequences and their class numbers.
    searched : how many of them steer the search. The rest are held out, to tell when to stop.
    first_layer : the first layer that candidates change.
    counts_errors : whether to record the cross-validated error rate too.
    fixed : the states of the layers before that one.
    """

    start: ReservoirClassifier
    inputs: list[Floats]
    targets: Indices
    searched: int
    first_layer: int = 0
    counts_errors: bool = False
    fixed: list[Floats] | None = None

    @property
    def readout(self) -> str:
        return check_kind(self.start.readout, self.targets)

    @property
    def folds(self) -> int:
        """Three for a cellular reservoir, as in its paper, whose searches are long."""
        return 3 if isinstance(self.start.reservoir, CellularReservoir) else FOLDS

    def experiment(self, model: ReservoirClassifier) -> Experiment:
        reservoir: Any = model.reservoir
        return reservoir.draw(self.inputs[0].shape[1], model.seed)  # type: ignore[no-any-return]


@dataclass(frozen=True, eq=False)
class Trial:
    candidate: Candidate
    noise_seed: int
    check: bool  # whether to score the held-out sequences too


def score(problem: Problem, trial: Trial) -> dict[str, Any]:
    """One run of the board. Every ridge strength is tried on its states, and the best counts."""
    model = trial.candidate.applied_to(problem.start)
    experiment, searched = problem.experiment(model), problem.searched
    inputs = problem.inputs if trial.check else problem.inputs[:searched]
    kind, targets = problem.readout, problem.targets[:searched]
    with noting_clipping() as clipping:
        states = _states(problem, model, experiment, len(inputs), trial.noise_seed)
        rows = readout_rows(experiment, kind, states, inputs)
        steering: Iterable[Floats] = islice(rows, searched)
        if problem.counts_errors:
            steering = list(steering)
        regression = gather(kind, steering, targets, problem.folds)
        held_out = list(rows)
    strengths = strengths_to_try(model.ridge)
    losses = regression.losses(strengths)
    ridge = float(strengths[losses.argmin()])
    result = {"loss": float(losses.min()), "ridge": ridge}
    if problem.counts_errors:
        folds = stratified_folds(targets, problem.folds)
        readouts = {n: Readout(kind, regression.fit_without(n, ridge)) for n in set(folds)}
        wrong = [
            readouts[fold].scores(frames).argmax(axis=-1) != target
            for frames, target, fold in zip(steering, targets, folds, strict=True)
        ]
        result["error"] = float(np.hstack(wrong).mean())
    if trial.check:
        readout = Readout(kind, regression.solve(np.array([ridge])))
        result["held_out_loss"] = readout.loss(held_out, problem.targets[searched:])
    return result | {"clipped": bool(clipping), "versions": versions()}


def run_fixed_layers(problem: Problem, noise_seed: int) -> list[Floats]:
    """The states of the layers that no candidate changes."""
    model, layers = problem.start, problem.first_layer
    whole = problem.experiment(model)
    part = replace(whole, masks=whole.masks[:layers], betas=whole.betas[:layers])
    if isinstance(part, DelayExperiment):
        part = replace(part, alpha=part.alphas[:layers], optical_alpha=part.attenuator_alpha)
    with model.opened_board() as board:
        return [s.astype(np.float32) for s in board.run(part, problem.inputs, seed=noise_seed)]


def _states(
    problem: Problem,
    model: ReservoirClassifier,
    experiment: Experiment,
    count: int,
    noise_seed: int,
) -> Iterator[Floats]:
    with model.opened_board() as board:
        if problem.fixed is None:
            yield from board.run(experiment, problem.inputs[:count], seed=noise_seed)
            return
        fixed = problem.fixed[:count]
        operands = [states[:, -experiment.nodes :] for states in fixed]
        later = board.run(experiment, operands, seed=noise_seed, first_layer=problem.first_layer)
        yield from map(np.hstack, zip(fixed, later, strict=True))


@contextmanager
def noting_clipping() -> Iterator[list[Any]]:
    """A search is meant to try too much drive. That goes in its record, not on the screen."""
    clipping: list[Any] = []
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", ClippingWarning)
        yield clipping
    for each in caught:
        if issubclass(each.category, ClippingWarning):
            clipping.append(each.message)
        else:
            warnings.warn(each.message, stacklevel=1)
