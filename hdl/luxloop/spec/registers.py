"""The register map. The decoder, the twin, the host's accessors and the docs all come from it."""

import zlib
from dataclasses import asdict, dataclass
from enum import Enum, IntEnum

from luxloop.spec import card, cells, formats, messages
from luxloop.spec.build import LAYER_REGISTERS, RUN_BUFFERS, Build

IDENTITY = int.from_bytes(b"luxl", "little")
REGISTER_BITS = 32


class Access(Enum):
    CONSTANT = "constant"
    STATUS = "status"
    SETTING = "setting"


class PlantKind(IntEnum):
    """What the masked input drives."""

    LOOP = 0
    CHIP = 1
    FABRIC = 2


class ReadoutKind(IntEnum):
    """What a run is answered with."""

    STATES = 0
    MEAN = 1
    VOTE = 2
    POOLED = 3


@dataclass(frozen=True)
class Register:
    """One 32-bit register. A bound that is a string names an attribute of `Build`."""

    name: str
    access: Access
    meaning: str
    low: int | str = 0
    high: int | str = (1 << REGISTER_BITS) - 1
    reset: int | None = None

    def bounds(self, build: Build) -> tuple[int, int]:
        low, high = (getattr(build, b) if isinstance(b, str) else b for b in (self.low, self.high))
        return low, high

    def initial(self, build: Build) -> int:
        """The value of a setting after reset: unless stated, the allowed one nearest to zero."""
        return max(self.bounds(build)[0], 0) if self.reset is None else self.reset


def to_bits(value: int) -> int:
    """A register's value as it travels: 32 bits of two's complement."""
    return value % (1 << REGISTER_BITS)


def _constant(name: str, meaning: str) -> Register:
    return Register(name, Access.CONSTANT, meaning)


def _status(name: str, meaning: str, bits: int) -> Register:
    return Register(name, Access.STATUS, meaning, 0, (1 << bits) - 1)


def _setting(name: str, meaning: str, low: int | str, high: int | str) -> Register:
    return Register(name, Access.SETTING, meaning, low, high)


_GAINS = formats.signed_range(formats.GAIN_BITS)
_MAX_SHIFT = (1 << formats.SHIFT_BITS) - 1
_MAX_AVERAGE_SCALE = (1 << formats.AVERAGE_SCALE_BITS) - 1
_TAPS = formats.signed_range(formats.TAP_BITS)
_LARGEST = formats.signed_range(REGISTER_BITS)[1]
_WEIGHTS = formats.signed_range(cells.CODE_BITS)

# A register's address is its place here. The first two never move, so any host can read them.
REGISTERS = (
    _constant("identity", "The bytes `luxl`"),
    _constant("map_hash", "Hash of this map, the message layouts and the number formats"),
    _constant("run_buffers", "RUN requests that may await their reply at once"),
    _constant("lanes", "Multipliers in the array, and values in a memory row"),
    _constant("min_samples_per_node", "Shortest node slot in which any mask can be multiplied"),
    _constant("max_samples_per_node", "Longest node slot"),
    _constant("max_inputs", "Most input channels"),
    _constant("max_layers", "Most layers"),
    _constant("max_nodes", "Most nodes in all"),
    _constant("max_deep_nodes", "Most nodes a layer, with more than one layer"),
    _constant("operand_rows", "Rows in an input buffer; a frame takes whole rows"),
    _constant("state_words", "Words of 8 states in a state buffer"),
    _constant("feedback_depth", "Samples in the digital feedback's delay line"),
    _constant("max_classes", "Most classes of a readout on the FPGA"),
    _constant("converters", "1 simulated, 2 an FMC151 card, 3 a modulator in the fabric"),
    _status("running", "1 from START until STOP or a fault", 1),
    _status("clock_alive", "1 while the sample clock ticks", 1),
    _status("fault", "The first fault since the last START", 8),
    _status("underruns", "Runs ended by an underrun since reset, modulo 2^16", 16),
    _status("overruns", "Runs ended by an overrun since reset, modulo 2^16", 16),
    _setting("inputs", "Input channels", 1, "max_inputs"),
    _setting("layers", "Layers", 1, "max_layers"),
    _setting("nodes", "Nodes a layer", 1, "max_nodes"),
    _setting("samples_per_node", "Slot length", 1, "max_samples_per_node"),
    _setting("settle", "Samples dropped at the start of each slot", 0, "max_samples_per_node"),
    _setting("average_scale", "2^16 over the samples kept", 0, _MAX_AVERAGE_SCALE),
    _setting("latency", "Samples from DAC port to ADC port", 1, (1 << formats.LATENCY_BITS) - 1),
    _setting("gap", "Samples in which the loop empties", 0, (1 << formats.GAP_BITS) - 1),
    _setting("offset", "DAC code that sets the bias", *formats.signed_range(formats.DAC_BITS)),
    *(_setting(f"gain{n}", f"Gain of layer {n}", *_GAINS) for n in range(LAYER_REGISTERS)),
    *(_setting(f"shift{n}", f"Shift of layer {n}", 0, _MAX_SHIFT) for n in range(LAYER_REGISTERS)),
    _setting(
        "plant", "0 the loop, 1 the cellular chip, 2 the fabric's array", 0, len(PlantKind) - 1
    ),
    _setting("window_top", "The window's first row", 0, cells.CHIP_SIDE - 1),
    _setting("window_left", "The window's first column", 0, cells.CHIP_SIDE - 1),
    _setting("window_rows", "Rows in the window", 1, cells.CHIP_SIDE),
    _setting("window_columns", "Columns in the window", 1, cells.CHIP_SIDE),
    *(_setting(f"weight{n}", f"Weight {n} of the template", *_WEIGHTS) for n in range(cells.TAPS)),
    _setting("weight_shift", "Range of the weights", 0, (1 << cells.WEIGHT_SHIFT_BITS) - 1),
    _setting("image_shift", "Range of the pixels", 0, (1 << cells.IMAGE_SHIFT_BITS) - 1),
    _setting("chip_timeout", "Samples to wait for the chip", 1, (1 << cells.TIMEOUT_BITS) - 1),
    _setting("session_id", "Any number; if it is gone, the board was reset", 0, _LARGEST),
    Register("timeout", Access.SETTING, "Link cycles to wait for the host", 64, _LARGEST, 1 << 28),
    _setting(
        "dac_limit", "Largest size of a DAC code", 0, formats.signed_range(formats.DAC_BITS)[1]
    ),
    _setting(
        "feedback_delay",
        "Samples from ADC port to DAC port",
        formats.SHORTEST_FEEDBACK,
        "longest_feedback",
    ),
    *(_setting(f"tap{n}", f"Tap {n} of the feedback's filter", *_TAPS) for n in range(2)),
    _setting("cancel", "Feedback gain for echoes from outside the pass", *_GAINS),
    *(
        _setting(f"feedback{n}", f"Feedback gain of layer {n}", *_GAINS)
        for n in range(LAYER_REGISTERS)
    ),
    _setting("readout", "0 states; or scores by 1 mean, 2 vote, 3 pooled", 0, len(ReadoutKind) - 1),
    _setting("classes", "Classes of the readout", 1, "max_classes"),
    _setting("readout_inputs", "1 if the readout sees the input too", 0, 1),
    # These stay at 0 unless a build has a converter card to drive them.
    _status("card_rate", "Sample rate that the bitstream was built for, in hertz", 28),
    _status("card_state", "The card's controls and flags", sum(card.STATE_FIELDS.values())),
    *(
        _status(f"card_result{n}", f"Kept result {n}, the latest being 0", 2 * formats.ADC_BITS)
        for n in range(card.RESULTS)
    ),
    _setting(
        "card_command",
        "Queued whenever its top bit changes",
        0,
        (1 << sum(card.COMMAND_FIELDS.values())) - 1,
    ),
    _setting("card_setup", "The host's note of how it set the card up", 0, _LARGEST),
)
ADDRESSES = {register.name: address for address, register in enumerate(REGISTERS)}


def _map_hash() -> int:
    contract = (
        [(each.name, each.access.value, each.low, each.high) for each in REGISTERS],
        [(member.name, member.value) for member in (*messages.Kind, *messages.Fault, *cells.Op)],
        messages.HEADER_FIELDS,
        messages.STATUS_WORD_FIELDS,
        card.LAYOUTS,
        [(member.name, member.value) for member in (*card.Op, *card.SpiChip)],
        sorted((name, value) for name, value in vars(formats).items() if name.isupper()),
    )
    return zlib.crc32(repr(contract).encode())


MAP_HASH = _map_hash()


def constants(build: Build) -> dict[str, int]:
    """The value of each constant register."""
    return {"identity": IDENTITY, "map_hash": MAP_HASH, "run_buffers": RUN_BUFFERS, **asdict(build)}
