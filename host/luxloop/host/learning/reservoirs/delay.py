"""The delay reservoir's settings."""

from collections.abc import Sequence

from numpy.typing import ArrayLike

from luxloop.host.learning import defaults
from luxloop.host.learning.reservoirs.base import DrivenReservoir
from luxloop.spec.checks import finite_number, whole_number
from luxloop.spec.errors import InputError
from luxloop.spec.experiment import DelayExperiment


class DelayReservoir(DrivenReservoir):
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

    kind, experiment_type = "delay", DelayExperiment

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

    def draw(self, inputs: int, seed: int) -> DelayExperiment:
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
            **self._drive(inputs, seed),
            alpha=alpha,
            bias=finite_number("bias", self.bias),
            samples_per_node=slot,
            settle=settle,
            gap=None if self.gap is None else finite_number("gap", self.gap, least=0),
        )
