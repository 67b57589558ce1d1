"""Former names of `luxloop.spec.sine_table` and `luxloop.boards.ulx3s.limits`."""

from luxloop.spec.build import Build, Converters
from luxloop.spec.sine_table import LATENCY, SWING, TURN, modulate

__all__ = ["LATENCY", "SWING", "TURN", "ULX3S", "modulate"]

ULX3S = Build(
    lanes=16,
    min_samples_per_node=6,
    max_inputs=96,
    max_layers=6,
    max_nodes=336,
    max_deep_nodes=56,
    operand_rows=512,
    state_words=2048,
    max_classes=16,
    converters=Converters.FABRIC,
)
