"""What gradient descent trains, as one vector: masks, and then node biases, alpha and beta."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from luxloop.host.learning.reservoirs import DelayReservoir
from luxloop.host.learning.reservoirs.axes import four_digits, one_or_each
from luxloop.host.search.differentiation.backpropagation import Gradient
from luxloop.host.search.masks import MaskSpace
from luxloop.host.search.objective import Candidate
from luxloop.physics.experiment import DelayExperiment
from luxloop.spec.arrays import Floats

NODE_BIAS, ALPHA, BETA = GAINS = ("node-bias", "alpha", "beta")

# What one unit of the vector stands for, as a mask's rms weight does for a mask: radians, alpha,
# and the logarithm of beta.
_UNITS = {NODE_BIAS: 0.3, ALPHA: 0.02, BETA: 0.1}
# Of the DAC's room: what the training data may use, so that other data has some to spare.
_HEADROOM = 0.8


class ParameterVector:
    """The masks of ``layers``, and those of `GAINS` that are in ``gains``.

    All layers' alphas move together, since an attenuator holds only one.
    """

    def __init__(
        self,
        reservoir: DelayReservoir,
        channels: int,
        seed: int,
        layers: Sequence[int],
        gains: Collection[str],
        most_alpha: float,
    ) -> None:
        taps, drawn = reservoir.input_taps(), reservoir.draw(channels, seed)
        self.taps = replace(taps, constant=taps.constant or NODE_BIAS in gains)
        first = drawn.masks[0][:, : len(taps.lags) * taps.bins(channels)]
        self._bare = replace(drawn, masks=(first, *drawn.masks[1:]))
        self._masks, self._node_bias = MaskSpace(self._bare, layers), reservoir.node_biases(seed)
        self._layers = layers
        sizes = {NODE_BIAS: drawn.nodes, ALPHA: 1, BETA: drawn.layers}
        self._places, end = {}, len(self._masks.start)
        for name in (each for each in GAINS if each in gains):
            self._places[name], end = slice(end, end + sizes[name]), end + sizes[name]
        self.start = np.pad(self._masks.start, (0, end - len(self._masks.start)))
        # The loop keeps its sign, and stays weak enough to forget.
        self._sign, sizes_now = -1 if drawn.attenuator_alpha < 0 else 1, np.abs(drawn.alphas)
        self._alpha_range = -sizes_now.min(), max(most_alpha - sizes_now.max(), 0)

    def experiment(self, vector: Floats) -> DelayExperiment:
        changed = self._masks.masks(vector[: len(self._masks.start)])
        masks = [changed.get(layer, mask) for layer, mask in enumerate(self._bare.masks)]
        betas = np.exp(self._change(vector, BETA)) * self._bare.betas
        if self.taps.constant:
            masks[0] = np.column_stack([masks[0], self._biases(vector) / betas[0]])
        alphas = self._sign * self._change(vector, ALPHA) + self._bare.alphas
        gains = {"betas": tuple(betas.tolist()), "alpha": tuple(alphas.tolist())}
        return replace(self._bare, masks=tuple(masks), **gains)  # type: ignore[arg-type]

    def gradient(self, experiment: DelayExperiment, given: Gradient) -> Floats:
        bare = [by[:, : m.shape[1]] for by, m in zip(given.weights, self._bare.masks, strict=True)]
        by_masks = {n: beta * bare[n] for n, beta in enumerate(experiment.betas)}
        by_betas = [
            np.vdot(by, experiment.masks[n][:, : by.shape[1]]) for n, by in by_masks.items()
        ]
        by_gains: dict[str, Any] = {
            NODE_BIAS: given.weights[0][:, -1],
            ALPHA: [self._sign * sum(given.alphas)],
            BETA: by_betas,
        }
        gains = (np.multiply(by_gains[name], _UNITS[name]) for name in self._places)
        return np.concatenate([self._masks.gradient(by_masks), *gains])

    def within_limits(self, vector: Floats, operands: Sequence[Floats], room: float) -> Floats:
        """``vector``, with alpha in its range, and each node's drive within the DAC's ``room``."""
        vector, experiment, end = vector.copy(), self.experiment(vector), 0
        if place := self._places.get(ALPHA):
            vector[place] = np.clip(vector[place], *np.divide(self._alpha_range, _UNITS[ALPHA]))
        for layer, (weights, operand) in enumerate(zip(experiment.weights, operands, strict=True)):
            peaks = np.abs(operand @ weights).max(axis=0)
            shrink = np.minimum(_HEADROOM * room / (peaks + 1e-12), 1)
            if layer in self._layers:
                start, end = end, end + self._bare.masks[layer].size
                vector[start:end] *= np.repeat(shrink, (end - start) // len(shrink))
            elif place := self._places.get(BETA):
                vector[place][layer] += np.log(shrink.min()) / _UNITS[BETA]
            if not layer and (place := self._places.get(NODE_BIAS)):
                vector[place] = (shrink * self._biases(vector) - self._node_bias) / _UNITS[
                    NODE_BIAS
                ]
        return vector

    def candidate(self, vector: Floats) -> Candidate:
        experiment = self.experiment(vector)
        gains = {ALPHA: experiment.alphas, BETA: experiment.betas}
        return Candidate(
            {
                n: one_or_each(list(map(four_digits, v)))
                for n, v in gains.items()
                if n in self._places
            },
            self._masks.candidate(vector[: len(self._masks.start)]).masks,
            self._biases(vector) if NODE_BIAS in self._places else None,
        )

    def held(self, name: str) -> Floats:
        """0 for the entries of the gain ``name``, and 1 for all others."""
        factors = np.ones_like(self.start)
        factors[self._places.get(name, slice(0))] = 0
        return factors

    def _biases(self, vector: Floats) -> Floats:
        return self._node_bias + self._change(vector, NODE_BIAS)

    def _change(self, vector: Floats, name: str) -> Floats:
        return vector[self._places[name]] * _UNITS[name] if name in self._places else np.zeros(1)
