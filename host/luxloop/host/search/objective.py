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
from luxloop.host.evaluation.task import DescentRecipe
from luxloop.host.learning.draw import Draw
from luxloop.host.learning.estimator import ReservoirEstimator
from luxloop.host.learning.readouts import Readout
from luxloop.host.learning.targets import UNUSED, Rows, Targets
from luxloop.host.learning.training import gather_training
from luxloop.physics.bench import Bench
from luxloop.physics.experiment import Experiment
from luxloop.spec.arrays import Floats
from luxloop.support.provenance import versions


@dataclass(frozen=True, eq=False)
class Candidate:
    """How a model differs from the start: in ``settings``, some layers' ``masks``, or biases."""

    settings: Mapping[str, Any] = field(default_factory=dict)
    masks: Mapping[int, Floats] = field(default_factory=dict)
    node_bias: Floats | None = None

    def applied_to(self, start: ReservoirEstimator) -> ReservoirEstimator:
        """An untrained copy of ``start``, with these changes."""
        model: ReservoirEstimator = clone(start)
        reservoir: Any = model.reservoir
        settings = dict(self.settings)
        if "sample_rate" in settings:
            model.bench = replace(
                model.setup.known_bench or Bench(), sample_rate=settings.pop("sample_rate")
            )
        if self.masks:
            sources = enumerate(reservoir.mask_sources())
            settings["masks"] = [self.masks.get(layer, source) for layer, source in sources]
        if self.node_bias is not None:
            settings["node_bias"] = self.node_bias
        reservoir.set_params(**settings)
        return model


@dataclass(frozen=True, eq=False)
class Problem:
    """All that a worker needs to score a candidate.

    Attributes
    ----------
    start : the untrained model that candidates change.
    inputs, readout, targets : scaled sequences, and what is trained on their states.
    searched : how many of them steer the search. The rest are held out, to tell when to stop.
    recipe : for gradient descent.
    first_layer : the first layer that candidates change.
    counts_errors : whether to record the cross-validated share of wrong labels too.
    fixed : the states of the layers before that one.
    """

    start: ReservoirEstimator
    inputs: list[Floats]
    readout: Readout
    targets: Targets
    searched: int
    recipe: DescentRecipe
    first_layer: int
    counts_errors: bool
    fixed: list[Floats] | None = None

    def experiment(self, model: ReservoirEstimator) -> Experiment:
        experiment = model.setup.reservoir.draw(self.inputs[0].shape[1], model.seed)
        assert experiment is not None
        return experiment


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
    readout, targets = problem.readout, problem.targets[:searched]
    with noting_clipping() as clipping:
        states = _states(problem, model, experiment, len(inputs), trial.noise_seed)
        rows = readout.rows(experiment, states, inputs)
        steering: Iterable[Rows] = islice(rows, searched)
        if problem.counts_errors:
            steering = list(steering)
        training = gather_training(readout, steering, targets)
        held_out = list(rows)
    fit = training.trained().fit
    result = {"loss": fit.loss, "ridge": fit.strength}
    if problem.counts_errors:
        fitted = {n: training.without(n, fit.strength) for n in set(targets.folds) - {UNUSED}}
        wrong = [
            fitted[fold].scores(given).argmax(axis=-1) != wanted.argmax(axis=-1)
            for given, wanted, fold in zip(steering, targets.rows, targets.folds, strict=True)
            if fold != UNUSED
        ]
        result["error"] = float(np.hstack(wrong).mean())
    if trial.check:
        result["held_out_loss"] = problem.targets[searched:].loss(fit, held_out)
    return result | {"clipped": bool(clipping), "versions": versions()}


def run_fixed_layers(problem: Problem, noise_seed: int) -> list[Floats]:
    """The states of the layers that no candidate changes."""
    part = problem.experiment(problem.start).up_to(problem.first_layer)
    with problem.start.opened_board() as board:
        states = Draw(problem.start.setup.reservoir, part).play(board, problem.inputs, noise_seed)
        return [each.astype(np.float32) for each in states]


def _states(
    problem: Problem,
    model: ReservoirEstimator,
    experiment: Experiment,
    count: int,
    noise_seed: int,
) -> Iterator[Floats]:
    with model.opened_board() as board:
        if problem.fixed is None:
            draw = Draw(model.setup.reservoir, experiment)
            yield from draw.play(board, problem.inputs[:count], noise_seed)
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
