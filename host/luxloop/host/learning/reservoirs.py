"""The reservoirs that an estimator can use. They hold settings; the estimator holds the draw."""

from collections.abc import Sequence
from numbers import Real

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from luxloop.host.learning import defaults
from luxloop.spec.arrays import Floats
from luxloop.spec.checks import finite_number, whole_number
from luxloop.spec.errors import InputError
from luxloop.spec.experiment import DelayExperiment


class DelayReservoir(BaseEstimator):
    """``layers`` layers of ``nodes`` nodes, which take turns in one optoelectronic delay loop.

    Parameters
    ----------
    alpha : the feedback gain. Its size must be below 1, or the loop never empties.
    beta : radians of phase for a unit of masked input; one number, or one for each layer.
    bias : the modulator's operating point, in radians from quadrature.
    masks : ``"random"`` (uniform on [-1, 1]), ``"binary"`` (-1 or 1), or a list with one of these
        words or an array for each layer: ``(nodes, channels)`` first, then ``(nodes, nodes)``.
    samples_per_node : how long the DAC holds each node.
    settle : samples dropped at the start of each node; by default a quarter of them.
    gap : seconds between passes; by default as long as the loop takes to empty. A shorter gap
        lets each utterance leak into the next.
    """

    def __init__(
        self,
        layers: int = defaults.LAYERS,
        nodes: int = defaults.NODES,
        *,
        alpha: float = defaults.ALPHA,
        beta: float | Sequence[float] = defaults.BETA,
        bias: float = defaults.BIAS,
        masks: str | Sequence[str | ArrayLike] = "random",
        samples_per_node: int = defaults.SAMPLES_PER_NODE,
        settle: int | None = None,
        gap: float | None = None,
    ) -> None:
        self.layers = layers
        self.nodes = nodes
        self.alpha = alpha
        self.beta = beta
        self.bias = bias
        self.masks = masks
        self.samples_per_node = samples_per_node
        self.settle = settle
        self.gap = gap

    def size(self) -> tuple[int, int]:
        """The layers and the nodes a layer."""
        return whole_number("layers", self.layers, least=1), whole_number(
            "nodes", self.nodes, least=1
        )

    def draw(self, inputs: int, seed: int) -> DelayExperiment:
        """Check the settings and draw the masks. A layer's draw does not depend on the others."""
        layers, nodes = self.size()
        alpha = finite_number("alpha", self.alpha)
        if abs(alpha) >= 1:
            raise InputError(
                f"at alpha = {alpha:g} the loop would never empty between utterances: "
                "it must lie strictly between -1 and 1"
            )
        slot = whole_number("samples_per_node", self.samples_per_node, least=1)
        settle = slot // 4 if self.settle is None else whole_number("settle", self.settle, least=0)
        if settle >= slot:
            raise InputError(f"settle = {settle} would drop all {slot} samples of a node")
        return DelayExperiment(
            masks=tuple(
                _mask(source, (nodes, nodes if layer else inputs), seed, layer)
                for layer, source in enumerate(_for_each_layer("masks", self.masks, layers))
            ),
            betas=tuple(
                finite_number("beta", beta) for beta in _for_each_layer("beta", self.beta, layers)
            ),
            alpha=alpha,
            bias=finite_number("bias", self.bias),
            samples_per_node=slot,
            settle=settle,
            gap=None if self.gap is None else finite_number("gap", self.gap, least=0),
        )


class NoReservoir(BaseEstimator):
    """The readout sees the scaled input itself: the baseline, or states recorded elsewhere."""


Reservoir = DelayReservoir | NoReservoir


def _for_each_layer(name: str, value: object, layers: int) -> list[object]:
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
    name = f"the mask of layer {layer + 1}"
    try:
        mask = np.asarray(source).astype(np.float64, casting="same_kind")
    except (TypeError, ValueError):
        raise InputError(f"{name} is not a rectangular array of real numbers") from None
    if mask.shape != shape:
        raise InputError(f"{name} must have shape {shape}, not {mask.shape}")
    if not np.isfinite(mask).all():
        raise InputError(f"{name} holds NaN or infinity")
    return mask
