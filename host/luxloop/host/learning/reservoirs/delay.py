"""The delay reservoir's settings."""

import math
import warnings
from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any, Self

from numpy.typing import ArrayLike

from luxloop.host import defaults
from luxloop.host.lab.resonance import ResonanceWarning, advice
from luxloop.host.learning.reservoirs.axes import ALPHA, BETA, Axis, Searchable, one_or_each
from luxloop.host.learning.reservoirs.base import DrivenReservoir, for_each_layer
from luxloop.physics.bench import Bench
from luxloop.physics.experiment import DelayExperiment
from luxloop.spec.checks import finite_number, whole_number
from luxloop.spec.errors import InputError


class DelayReservoir(DrivenReservoir):
    """``layers`` layers of ``nodes`` nodes, which take turns in one delay loop.

    Settings that are left unset suit the estimator and the plant. On the optoelectronic loop, a
    classifier gets 6 x 50 with a short memory, and a regressor 1 x 50 with a long one.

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
    options = (
        *DrivenReservoir.options,
        *("alpha", "bias", "samples_per_node", "match_clock", "cancel", "optical_alpha"),
    )
    hardware_options = (
        "board",
        "bench",
        "calibration",
        "sample_rate",
        "dac_limit",
        "digital_delay",
    )

    def __init__(
        self,
        layers: int | None = None,
        nodes: int | None = None,
        *,
        alpha: float | Sequence[float] | None = None,
        beta: float | Sequence[float] | None = None,
        bias: float | None = None,
        masks: str | Sequence[str | ArrayLike] = "random",
        samples_per_node: int | None = None,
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

    def suited_to(self, usual: Mapping[str, Any]) -> Self:
        given = {name: value for name, value in self.get_params().items() if value is not None}
        return type(self)(**{**usual, **given})

    def size(self) -> tuple[int, int]:
        return DrivenReservoir.size(self.suited_to(defaults.FOR_LABELS))

    def open_loop(self) -> Self:
        return type(self)(**self.get_params() | {"alpha": 0.0, "optical_alpha": None})

    def searchable(self, experiment: DelayExperiment, bench: Bench) -> Searchable:
        rate, layers = bench.sample_rate, experiment.layers
        start = {
            "alpha": one_or_each(experiment.alphas),
            "beta": one_or_each(experiment.betas),
            "bias": experiment.bias,
            "samples_per_node": experiment.samples_per_node,
            "sample_rate": rate,
        }
        slot = Axis("samples_per_node", 4, 64, logarithmic=True, whole=True)
        axes = [ALPHA, BETA, Axis("bias", 0.0, 1.5), slot, Axis("sample_rate", rate / 2, rate)]
        groups = {"betas": BETA.for_each_layer(layers), "alphas": ALPHA.for_each_layer(layers)}
        return Searchable(start, axes, groups)

    def warn_of(self, experiment: DelayExperiment, bench: Bench | None) -> None:
        text = bench and advice(bench, experiment.samples_per_node, experiment.nodes)
        if text and any(experiment.alphas):
            warnings.warn(text, ResonanceWarning, stacklevel=4)

    def draw(self, inputs: int, seed: int) -> DelayExperiment:
        return self.suited_to(defaults.FOR_LABELS)._draw(inputs, seed)

    def _draw(self, inputs: int, seed: int) -> DelayExperiment:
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
