"""What all reservoirs share: layers of nodes, each with a mask and a gain."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import fields
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator

from luxloop.physics.experiment import Experiment
from luxloop.spec.arrays import Floats
from luxloop.spec.checks import finite_number, whole_number
from luxloop.spec.errors import InputError


class NoReservoir(BaseEstimator):
    """The readout sees the scaled input itself: the baseline, or states recorded elsewhere."""


class DrivenReservoir(BaseEstimator, ABC):
    """A subclass has the parameters ``beta`` and ``masks``, and its experiment's other fields."""

    kind: ClassVar[str]
    experiment_type: ClassVar[type[Experiment]]

    def size(self) -> tuple[int, int]:
        """The layers and the nodes a layer."""
        layers = whole_number("layers", self.layers, least=1)
        return layers, whole_number("nodes", self.nodes, least=1)

    @abstractmethod
    def draw(self, inputs: int, seed: int) -> Experiment:
        """Check the settings and draw the masks. A layer's draw does not depend on the others."""

    @classmethod
    def restore(cls, experiment: Experiment, masks: str | None) -> Self:
        """The settings behind a saved ``experiment``, whose masks were drawn or else given."""
        betas = experiment.betas
        known = {field.name: getattr(experiment, field.name) for field in fields(experiment)} | {
            "layers": experiment.layers,
            "nodes": experiment.nodes,
            "beta": betas[0] if len(set(betas)) == 1 else list(betas),
            "masks": masks or list(experiment.masks),
        }
        return cls(**{name: known[name] for name in cls().get_params()})

    def _drive(self, inputs: int, seed: int) -> dict[str, Any]:
        layers, nodes = self.size()
        sources = enumerate(for_each_layer("masks", self.masks, layers))
        betas = for_each_layer("beta", self.beta, layers)
        return {
            "masks": tuple(_mask(s, (nodes, nodes if n else inputs), seed, n) for n, s in sources),
            "betas": tuple(finite_number("beta", beta) for beta in betas),
        }


def for_each_layer(name: str, value: object, layers: int) -> list[object]:
    if isinstance(value, str | Real):
        return [value] * layers
    if not isinstance(value, Sequence | np.ndarray) or len(value) != layers:
        raise InputError(f"{name} must be one value, or a list of {layers}: one for each layer")
    return list(value)


def _mask(source: object, shape: tuple[int, int], seed: int, layer: int) -> Floats:
    if isinstance(source, str):
        random = np.random.default_rng([seed, layer])
        if source == "random":
            return random.uniform(-1, 1, shape)
        if source == "binary":
            return random.choice([-1.0, 1.0], shape)
        raise InputError(f"a mask is 'random', 'binary' or an array, not {source!r}")
    name = f"mask{layer}"
    try:
        mask = np.asarray(source).astype(np.float64, casting="same_kind")
    except (TypeError, ValueError):
        raise InputError(f"{name} is not a rectangular array of real numbers") from None
    if mask.shape != shape:
        raise InputError(f"{name} must have shape {shape}, not {mask.shape}: rows are nodes")
    if not np.isfinite(mask).all():
        raise InputError(f"{name} holds NaN or infinity")
    return mask
