"""The sizes that are fixed when gateware is built. All others are registers."""

from dataclasses import asdict, dataclass
from enum import IntEnum

from luxloop.spec.errors import LimitError
from luxloop.spec.formats import MAX_TERMS, POOLS, SHORTEST_FEEDBACK, VALUES_PER_WORD, ceil_div

LAYER_REGISTERS = 8
RUN_BUFFERS = 2

TOP_NAME = "luxloop"  # the top module of all generated Verilog


class Converters(IntEnum):
    """What a bitstream has behind the core's DAC port and ADC port."""

    SIMULATED = 1
    FMC151 = 2
    DIGITAL_LOOP = 3


@dataclass(frozen=True)
class Build:
    """Limits of one bitstream; the defaults are those of the Virtex-7 build.

    Each field is also a read-only register, which is how the host learns it.
    """

    lanes: int = 32
    min_samples_per_node: int = 4
    max_samples_per_node: int = 64
    max_inputs: int = 128
    max_layers: int = 8
    max_nodes: int = 600
    max_deep_nodes: int = 128
    operand_rows: int = 2048
    state_words: int = 256 * 600 // VALUES_PER_WORD
    feedback_depth: int = 4096
    max_classes: int = 32
    converters: int = Converters.SIMULATED
    streams: int = 1

    def __post_init__(self) -> None:
        for name, value in asdict(self).items():
            if value < 1 and name != "streams":
                raise ValueError(f"{name} must be at least 1, not {value}")
        if self.streams not in (0, 1):
            raise ValueError(f"streams must be 0 or 1, not {self.streams}")
        if self.lanes < VALUES_PER_WORD or self.lanes.bit_count() != 1:
            raise ValueError(f"lanes must be 8, 16, 32 and so on, not {self.lanes}")
        if self.feedback_depth <= SHORTEST_FEEDBACK or self.feedback_depth.bit_count() != 1:
            raise ValueError(f"feedback_depth must be 32, 64 and so on, not {self.feedback_depth}")
        if self.max_layers > LAYER_REGISTERS:
            raise ValueError(f"max_layers must be at most {LAYER_REGISTERS}, not {self.max_layers}")
        if self.max_terms > MAX_TERMS:
            raise ValueError(f"a node can sum at most {MAX_TERMS} inputs, not {self.max_terms}")
        if self.rows(self.max_terms) > self.min_samples_per_node:
            raise ValueError(
                f"{self.lanes} lanes cannot multiply {self.max_terms} inputs "
                f"in {self.min_samples_per_node} samples"
            )

    @property
    def max_terms(self) -> int:
        """The most products in one node's sum."""
        return max(self.max_inputs, self.max_deep_nodes)

    @property
    def mask_stride(self) -> int:
        """Rows of mask memory from the start of one layer to the start of the next."""
        return self.max_deep_nodes * self.rows(self.max_terms)

    @property
    def mask_rows(self) -> int:
        """Rows in the mask memory."""
        shallow = self.max_nodes * self.rows(self.max_inputs)
        return max(self.max_layers * self.mask_stride, shallow)

    @property
    def state_values(self) -> int:
        return self.state_words * VALUES_PER_WORD

    @property
    def longest_feedback(self) -> int:
        """The longest delay of the digital feedback, in samples."""
        return self.feedback_depth - 1

    @property
    def capture_width(self) -> int:
        """Samples in one frame of a raw recording, which an identity mask plays one a cycle."""
        return min(self.lanes, self.max_inputs, self.max_nodes)

    @property
    def longest_capture(self) -> int:
        """The most samples in one raw recording."""
        width = self.capture_width
        return width * self.max_frames(width=width, layers=1, nodes=width)

    @property
    def input_words(self) -> int:
        return self.operand_rows * self.lanes // VALUES_PER_WORD

    @property
    def max_features(self) -> int:
        """The most readout features in one frame: states, inputs and the bias."""
        return self.max_nodes + self.max_inputs + 1

    @property
    def weight_words(self) -> int:
        return POOLS * ceil_div(self.max_classes, VALUES_PER_WORD) * self.max_features

    @property
    def last_readout(self) -> int:
        """The highest `ReadoutKind`. That of streams comes after the scorer's three."""
        return 3 + self.streams

    def rows(self, values: int) -> int:
        """Return the memory rows, and so the multiplier cycles, that a vector takes."""
        return ceil_div(values, self.lanes)

    def max_frames(self, *, width: int, layers: int, nodes: int) -> int:
        """The longest sequence of ``width`` channels that can run through ``layers`` layers."""
        widest = max(width, nodes) if layers > 1 else width
        return min(self.operand_rows // self.rows(widest), self.state_values // (layers * nodes))

    def check_size(self, *, inputs: int, layers: int, nodes: int) -> None:
        """Raise `LimitError`, naming the limit, if this build cannot run such a reservoir."""
        limits = [
            (inputs, self.max_inputs, "input channels"),
            (layers, self.max_layers, "layers"),
            (nodes if layers > 1 else 0, self.max_deep_nodes, "nodes a layer, unless layers is 1"),
            (layers * nodes, self.max_nodes, "nodes in all"),
        ]
        for value, limit, what in limits:
            if value > limit:
                raise LimitError(f"the gateware takes at most {limit} {what}, not {value}")
