"""`partial_fit`: recursive least squares on every linear map of a regressor."""

from dataclasses import replace

import numpy as np

from luxloop.host.learning.fitted.generator import Generator
from luxloop.host.learning.fitted.regressor import MAX_RECURSIVE, FittedRegressor
from luxloop.host.learning.inputs.duplicates import Stretches
from luxloop.host.learning.inputs.layouts import as_rows, read_series
from luxloop.host.learning.linear.adaptive import recursive_least_squares, updated_gram
from luxloop.host.learning.running.feature_map import warn
from luxloop.host.learning.running.runner import Runner
from luxloop.host.workers import one_thread
from luxloop.spec.arrays import Floats
from luxloop.spec.errors import InputError


def learn_more(
    model: FittedRegressor, runner: Runner, X: object, y: object, forgetting: float
) -> FittedRegressor:
    """The record that has also learned these rows, which carry on from its training data."""
    if model.gram is None:
        raise InputError(
            f"partial_fit needs a model of at most {MAX_RECURSIVE:,} features that was "
            "trained by luxloop 0.3.0 or later"
        )
    if y is None:
        raise InputError("partial_fit needs the targets y")
    inputs, targets = model.read_continuation(model.last_inputs, X, y, warn)
    is_new = ~np.isnan(targets[:, 0])
    seen = model.feature_map.input_range.grown_by(inputs[is_new], model.feature_map.margins)
    mapped = replace(model.feature_map, input_range=seen)
    # An outlier would outweigh all other rows, for as long as the model remembers it.
    is_outlier = seen.widened(mapped.margins).outside(inputs).any(axis=1)
    is_disturbed = np.convolve(is_outlier, np.ones(model.memory + 1))[: len(inputs)] > 0
    learned = is_new & ~is_disturbed & (np.arange(len(inputs)) >= model.warm_up)
    with one_thread():
        runner.check_bench(model, [inputs])
        (states,) = runner.states(mapped, [inputs], "Training")
        (rows,) = model.readout.rows(mapped.experiment, [states], [inputs])
        model = _with_readouts(model, rows[:][learned], targets[learned], forgetting)
        following = (targets[learned] - mapped.scaler.mean) / mapped.scaler.spread
        generator = _generator(
            model.generator, states[learned], inputs[learned], following, forgetting
        )
    (raw,), _ = read_series(as_rows(X, mapped.columns), mapped.columns, several=False)
    model = replace(
        model,
        feature_map=mapped,
        generator=generator,
        trained_on=np.union1d(model.trained_on, Stretches.of(raw, targets[is_new]).keys),
        target_range=model.target_range.including(targets[is_new]),
        last_inputs=model.recent(inputs),
    )
    if model.direct is not None and model.extrapolates:
        errors = np.where(learned[:, None], targets - model.direct.predict(inputs), np.nan)
        model = model.with_margins_for(inputs, errors)
    return runner.with_reference(model)


def _with_readouts(
    model: FittedRegressor, rows: Floats, targets: Floats, forgetting: float
) -> FittedRegressor:
    """The direct path learns the targets, and the reservoir's readout what that path leaves."""
    assert model.gram is not None
    gram, fit, direct = updated_gram(model.gram, rows, forgetting), model.readout.fit, model.direct
    moved = np.zeros((len(gram), len(fit.bias)))
    if direct is not None:
        # The direct path's inputs are the last of the readout's features.
        own = slice(len(fit.weights) - len(direct.fit.weights), None)
        line = recursive_least_squares(
            direct.fit, gram[own, own], rows[:, own], targets, forgetting
        )
        moved[own] = np.vstack([line.weights - direct.fit.weights, line.bias - direct.fit.bias])
        targets, direct = targets - direct.fit.outputs(rows[:, own]), replace(direct, fit=line)
    fit = recursive_least_squares(fit, gram, rows, targets, forgetting, moved)
    return replace(model, gram=gram, direct=direct, readout=model.readout.with_fit(fit))


def _generator(
    generator: Generator | None,
    states: Floats,
    inputs: Floats,
    following: Floats,
    forgetting: float,
) -> Generator | None:
    """A generator that cannot learn is dropped, since it would go on giving the old series."""
    if generator is None or generator.gram is None:
        return None
    rows = np.hstack([states[:, : generator.nodes], inputs])
    gram = updated_gram(generator.gram, rows, forgetting)
    return Generator(
        recursive_least_squares(generator.fit, gram, rows, following, forgetting), gram
    )
