"""The sizes of the ULX3S build."""

from luxloop.spec.build import Build, Converters

# It takes three quarters of the block RAM. A build that takes nearly all is very slow to route.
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
    converters=Converters.DIGITAL_LOOP,
)
