"""The commands by which the host works a converter card. `docs/protocol.md` gives their rules."""

from collections.abc import Mapping
from enum import IntEnum

from luxloop.spec.checks import positive_number
from luxloop.spec.errors import InputError
from luxloop.spec.formats import ADC_BITS

LINK_RATE = 125e6  # in whose cycles commands count time
SLOWEST_RATE, FASTEST_RATE = 100e6, 250e6
QUEUE_DEPTH = 32
RESULTS = 8

ADC_LANES = ADC_BITS // 2
TAPS = 32
TAP_SECONDS = 1 / (64 * 200e6)

# The DAC's checker holds these bytes. They are two samples of both channels.
DAC_PATTERN = bytes.fromhex("7A B6 EA 45 1A 16 AA C6")
# Turns the DAC's outputs off. It needs no sample clock, unlike TXENABLE.
DAC_SLEEP = 0x188F


class Op(IntEnum):
    CONTROL = 0
    SPI = 1
    I2C = 2
    DELAY = 3
    COUNT = 4
    WATCH = 5


class SpiChip(IntEnum):
    CLOCK = 0
    ADC = 1
    DAC = 2


# Widths in bits, least significant field first.
COMMAND_FIELDS = {"operand": 24, "op": 3, "keep": 1, "turn": 1}
CONTROL_FIELDS = {
    **dict.fromkeys(("sample_clock", "dac_on", "dac_pattern", "dac_frame"), 1),
    **dict.fromkeys(("dac_second", "dac_invert", "adc_second", "adc_invert"), 1),
    **{"adc_reset": 1, "adc_ramp": 1, "padding": 4},
}
TRANSFER_FIELDS = {"bits": 16, "first": 1, "last": 1, "chip": 2}
DELAY_FIELDS = {"taps": 5, "slip": 2, "lanes": ADC_LANES}
WATCH_FIELDS = {"ones": ADC_BITS, "zeros": ADC_BITS}
STATE_FIELDS = {
    **CONTROL_FIELDS,
    **dict.fromkeys(("busy", "present", "powered", "pll_locked", "locked", "delays_ready"), 1),
    "connector": 2,
}
LAYOUTS = (COMMAND_FIELDS, STATE_FIELDS, TRANSFER_FIELDS, DELAY_FIELDS, WATCH_FIELDS)


def pack(fields: Mapping[str, int], **values: int) -> int:
    """A word with these values in its fields, and zeros in the others."""
    word = place = 0
    for name, width in fields.items():
        value = values.pop(name, 0)
        if not 0 <= value < 1 << width:
            raise ValueError(f"{name} has {width} bits, which cannot hold {value}")
        word, place = word | value << place, place + width
    if values:
        raise ValueError(f"there is no field {', '.join(values)}")
    return word


def unpack(fields: Mapping[str, int], word: int) -> dict[str, int]:
    values = {}
    for name, width in fields.items():
        word, values[name] = divmod(word, 1 << width)
    return values


def check_sample_rate(rate: float) -> None:
    if not SLOWEST_RATE <= positive_number("the sample rate", rate) <= FASTEST_RATE:
        raise InputError(
            f"the FMC151 runs at {SLOWEST_RATE / 1e6:g} to {FASTEST_RATE / 1e6:g} MHz, "
            f"not {rate / 1e6:g} MHz"
        )
