"""The delay reservoir's settings."""

import math
from collections.abc import Sequence
from numbers import Real
from typing import Any, Self

from numpy.typing import ArrayLike

from luxloop.host import defaults
from luxloop.host.learning.reservoirs.base import DrivenReservoir, for_each_layer
from luxloop.physics.experiment import DelayExperiment
from luxloop.spec.checks import finite_number, whole_number
from luxloop.spec.errors import InputError


class DelayReservoir(DrivenReservoir):
    """``layers`` layers of ``nodes`` nodes, which take turns in one optoelectronic delay loop.

    Parameters
    ----------
    alpha : the feedback gain, below 1 in size; one number, or one for each layer.
    beta : radians of phase for a unit of masked input; one number, or one for each layer.
    bias : the modulator's operating point, in radians from quadrature.
    masks : ``"random"`` (uniform on [-1, 1]), ``"binary"`` (-1 or 1), or a list with one of these
        words or an array for each layer: ``(nodes, channels)`` first, then ``(nodes, nodes)``.
    samples_per_node : how long the DAC holds each node.
    settle : samples dropped at the start of each node; by default a quarter of them.
    gap : seconds between passes; by default as long as the loop takes to empty. A shorter gap
        lets each sequence leak into the next.
    cancel : whether the FPGA cancels each pass's echoes, or waits for them to die away.
    optical_alpha : the feedback that the attenuator is set to; digital feedback makes up the rest.
        By default, the strongest ``alpha``.
    """

    kind, experiment_type = "delay", DelayExperiment

    def __init__(
        self,
        layers: int = defaults.LAYERS,
        nodes: int = defaults.NODES,
        *,
        alpha: float | Sequence[float] = defaults.ALPHA,
        beta: float | Sequence[float] = defaults.BETA,
        bias: float = defaults.BIAS,
        masks: str | Sequence[str | ArrayLike] = "random",
        samples_per_node: int = defaults.SAMPLES_PER_NODE,
        settle: int | None = None,
        gap: float | None = None,
        cancel: bool = True,
        optical_alpha: float | None = None,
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
        self.cancel = cancel
        self.optical_alpha = optical_alpha

    @classmethod
    def for_series(
        cls, task: str | None = None, *, dc_coupled: bool = False, **settings: Any
    ) -> Self:
        """One layer with the gains that suit a built-in series, or any other; then ``settings``.

        A ``dc_coupled`` loop feeds its resting light back too, so the bias makes room for that.
        """
        if task is not None and task not in defaults.TASKS:
            raise InputError(f"there is no task {task!r}: choose {', '.join(defaults.TASKS)}")
        suited = defaults.SERIES if task is None else defaults.TASKS[task]
        nodes = whole_number("nodes", settings.get("nodes", defaults.NODES), least=1)
        if task == "narma10" and nodes >= defaults.LARGE:
            suited = defaults.LARGE_NARMA10
        alpha, beta, bias = suited
        if dc_coupled and isinstance(fed_back := settings.get("alpha", alpha), Real):
            bias -= float(fed_back) * math.sin(bias)
        gains = {"alpha": alpha, "beta": beta, "bias": bias}
        return cls(**{"layers": defaults.SERIES_LAYERS, **gains, **settings})

    def draw(self, inputs: int, seed: int) -> DelayExperiment:
        alphas = tuple(
            _gain("alpha", a) for a in for_each_layer("alpha", self.alpha, self.size()[0])
        )
        optical = None if self.optical_alpha is None else _gain("optical_alpha", self.optical_alpha)
        slot = whole_number("samples_per_node", self.samples_per_node, least=1)
        settle = slot // 4 if self.settle is None else whole_number("settle", self.settle, least=0)
        if settle >= slot:
            raise InputError(f"settle = {settle} would drop all {slot} samples of a node")
        return DelayExperiment(
            **self._drive(inputs, seed),
            alpha=alphas[0] if len(set(alphas)) == 1 else alphas,
            cancel=bool(self.cancel),
            optical_alpha=optical,
            bias=finite_number("bias", self.bias),
            samples_per_node=slot,
            settle=settle,
            gap=None if self.gap is None else finite_number("gap", self.gap, least=0),
        )


def _gain(name: str, value: object) -> float:
    if abs(gain := finite_number(name, value)) >= 1:
        raise InputError(
            f"at {name} = {gain:g} the loop would never empty between sequences: "
            "it must lie strictly between -1 and 1"
        )
    return gain
