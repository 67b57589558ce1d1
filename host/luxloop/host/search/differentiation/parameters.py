"""The trainable parameters as one vector: masks, then node biases, alpha and beta."""

from collections.abc import Collection, Sequence
from dataclasses import replace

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
# The share of the DAC's range that training data may use, which leaves a margin for other data.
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
        max_alpha: float,
    ) -> None:
        taps, drawn = reservoir.input_taps(), reservoir.draw(channels, seed)
        self.taps = replace(taps, constant=taps.constant or NODE_BIAS in gains)
        first = drawn.masks[0][:, : len(taps.lags) * taps.bins(channels)]
        self._initial = replace(drawn, masks=(first, *drawn.masks[1:]))
        self._masks, self._node_bias = MaskSpace(self._initial, layers), reservoir.node_biases(seed)
        self._layers = layers
        sizes = {NODE_BIAS: drawn.nodes, ALPHA: 1, BETA: drawn.layers}
        self._slices, end = {}, len(self._masks.start)
        for name in (each for each in GAINS if each in gains):
            self._slices[name], end = slice(end, end + sizes[name]), end + sizes[name]
        self.start = np.pad(self._masks.start, (0, end - len(self._masks.start)))
        # The loop keeps its sign, and stays weak enough to have fading memory.
        self._sign = -1 if drawn.attenuator_alpha < 0 else 1
        magnitudes = np.abs(drawn.alphas)
        self._alpha_range = -magnitudes.min(), max(max_alpha - magnitudes.max(), 0)

    def experiment(self, vector: Floats) -> DelayExperiment:
        """Return the experiment that ``vector`` stands for, unquantised."""
        changed = self._masks.masks(vector[: len(self._masks.start)])
        masks = [changed.get(layer, mask) for layer, mask in enumerate(self._initial.masks)]
        betas = np.exp(self._change(vector, BETA)) * self._initial.betas
        if self.taps.constant:
            masks[0] = np.column_stack([masks[0], self._biases(vector) / betas[0]])
        alphas = self._sign * self._change(vector, ALPHA) + self._initial.alphas
        scaled = replace(self._initial, masks=tuple(masks), betas=tuple(betas.tolist()))
        return replace(scaled, alpha=tuple(alphas.tolist()))

    def gradient(self, experiment: DelayExperiment, given: Gradient) -> Floats:
        """Convert the layers' gradients to the gradient with respect to the vector."""
        by_masks, by_betas = {}, []
        for layer, beta in enumerate(experiment.betas):
            columns = self._initial.masks[layer].shape[1]  # without that of the node biases
            by_masks[layer] = beta * given.weights[layer][:, :columns]
            by_betas.append(np.vdot(by_masks[layer], experiment.masks[layer][:, :columns]))
        by_gains: dict[str, Floats | Sequence[float]] = {
            NODE_BIAS: given.weights[0][:, -1],
            ALPHA: [self._sign * sum(given.alphas)],
            BETA: by_betas,
        }
        gains = (np.multiply(by_gains[name], _UNITS[name]) for name in self._slices)
        return np.concatenate([self._masks.gradient(by_masks), *gains])

    def project(self, vector: Floats, operands: Sequence[Floats], drive_limit: float) -> Floats:
        """Clip alpha to its range, and scale each node's drive to within ``drive_limit``."""
        vector, experiment, end = vector.copy(), self.experiment(vector), 0
        if part := self._slices.get(ALPHA):
            vector[part] = np.clip(vector[part], *np.divide(self._alpha_range, _UNITS[ALPHA]))
        for layer, (weights, operand) in enumerate(zip(experiment.weights, operands, strict=True)):
            peaks = np.abs(operand @ weights).max(axis=0)
            shrink = np.minimum(_HEADROOM * drive_limit / (peaks + 1e-12), 1)
            if layer in self._layers:
                start, end = end, end + self._initial.masks[layer].size
                vector[start:end] *= np.repeat(shrink, (end - start) // len(shrink))
            elif part := self._slices.get(BETA):
                vector[part][layer] += np.log(shrink.min()) / _UNITS[BETA]
            if not layer and (part := self._slices.get(NODE_BIAS)):
                change = shrink * self._biases(vector) - self._node_bias
                vector[part] = change / _UNITS[NODE_BIAS]
        return vector

    def candidate(self, vector: Floats) -> Candidate:
        """Return ``vector`` as a candidate, with quantised masks and rounded gains."""
        experiment = self.experiment(vector)
        gains = {ALPHA: experiment.alphas, BETA: experiment.betas}
        trained = [name for name in gains if name in self._slices]
        settings = {name: one_or_each(list(map(four_digits, gains[name]))) for name in trained}
        masks = self._masks.candidate(vector[: len(self._masks.start)]).masks
        biases = self._biases(vector) if NODE_BIAS in self._slices else None
        return Candidate(settings, masks, biases)

    def rate_factors(self, frozen: str) -> Floats:
        """Return 0 for the entries of the gain ``frozen``, and 1 for all others."""
        factors = np.ones_like(self.start)
        factors[self._slices.get(frozen, slice(0))] = 0
        return factors

    def _biases(self, vector: Floats) -> Floats:
        return self._node_bias + self._change(vector, NODE_BIAS)

    def _change(self, vector: Floats, name: str) -> Floats:
        """Return the offset of the gain ``name`` from its start; 0 if it is not trained."""
        return vector[self._slices[name]] * _UNITS[name] if name in self._slices else np.zeros(1)
