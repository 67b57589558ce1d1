"""A delay reservoir with every value decided, in physical units: what a board is asked to run."""

from dataclasses import dataclass

from luxloop.spec.arrays import Floats


@dataclass(frozen=True, eq=False)
class DelayExperiment:
    """Layer ``l`` drives the modulator with ``bias + betas[l] * masks[l] @ u``, in radians.

    ``u`` is the input frame for layer 0, and the previous layer's states after that.

    Attributes
    ----------
    masks : ``(nodes, inputs)`` for layer 0, then ``(nodes, nodes)`` for each later layer.
    betas : the input gain of each layer.
    alpha : the feedback gain.
    bias : the modulator's operating point, in radians from quadrature.
    samples_per_node : the length of a node's slot.
    settle : samples dropped at the start of each slot.
    gap : seconds between passes; None for as long as the loop takes to empty.
    """

    masks: tuple[Floats, ...]
    betas: tuple[float, ...]
    alpha: float
    bias: float
    samples_per_node: int
    settle: int
    gap: float | None = None

    @property
    def layers(self) -> int:
        return len(self.masks)

    @property
    def nodes(self) -> int:
        return int(self.masks[0].shape[0])

    @property
    def inputs(self) -> int:
        return int(self.masks[0].shape[1])
