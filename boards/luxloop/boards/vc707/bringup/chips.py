"""Programs the card's clock chip, ADC, DAC and offset DAC, and verifies them by read-back.

The values are those of public drivers for the card; `docs/vc707.md` says which are in doubt.
"""

import math
from collections.abc import Mapping

from luxloop.boards.vc707.bringup.commands import CardError, Command, CommandQueue, i2c, pause, spi
from luxloop.boards.vc707.registers import DAC_PATTERN, DAC_SLEEP, SpiChip

# Whole words of the CDCE72010; the last digit is the address. Words 2, 4 and 7 give ADC, FPGA and
# DAC one rate, since the DAC does not interpolate.
_CLOCK_WORDS = (
    *(0x683C0250, 0x68000271, 0x83800002, 0x68000003, 0xE9800004, 0x68000005, 0x68000006),
    *(0x83800157, 0x680001D8, 0x68050C49, 0x05FC270A, 0x9000048B, 0x0000180C),
)
# What changes for each rate that the card's own 491.52 MHz oscillator gives.
_OWN_RATES = {245.76e6: (), 122.88e6: (0x83840002, 0xE9840004, 0x83840157)}
# Bit 8 of word 0 selects the oscillator's input as the reference, which is otherwise missing.
_EXTERNAL = (0x683C0310, 0x928004CB)
_CLOCK_READ = 0xE
_PLAIN_CLOCK_REGISTERS = 11  # the others hold flags too

_ADC_SETTINGS = {
    **dict.fromkeys((0x20, 0x3F, 0x44, 0x51, 0x52, 0x53, 0x57, 0x62, 0x63, 0x66, 0x6A), 0),
    **{0x40: 0x08, 0x41: 0x80, 0x50: 0x44, 0x55: 0xC0, 0x68: 0xC0, 0x75: 0, 0x76: 0},
}
_ADC_MODE, _ADC_RESET, _ADC_READOUT = 0x00, 0x80, 0x01
_ADC_PATTERNS = (0x62, 0x75)
LIVE, TOGGLE, RAMP = 0, 3, 4

DAC_MODE, DAC_ALARMS, DAC_BAD_LANES, DAC_EXPECTED, DAC_POWER = 0x01, 0x07, 0x08, 0x09, 0x18
# Interpolation, bit 5 of the mode, is off: it would ring on the steps between nodes.
DAC_PLAYING, DAC_CHECKING, DAC_AWAKE, DAC_COLLISION = 0x01, 0x05, 0x83, 0x20
SLEEP_COMMAND = spi(SpiChip.DAC, DAC_SLEEP)
_DAC_READ = 0x80
_DAC_SETTINGS = {
    **{DAC_POWER: DAC_SLEEP & 0xFF, 0x17: 0x04, 0x00: 0x70, DAC_MODE: DAC_PLAYING, 0x03: 0x10},
    **{0x04: 0xFF, 0x11: 0x24, 0x12: 0x02, 0x13: 0xC2, 0x1E: 0x24},
    **dict.fromkeys((0x02, 0x06, 0x14, 0x15, 0x16, *range(0x19, 0x1E)), 0),
    **dict(enumerate(DAC_PATTERN, DAC_EXPECTED)),
}

_SWITCH, _OFFSET_DAC = 0x74, 0x10
_SET_OFFSET, _MID_SCALE = 0x30, (0x80, 0x00)


def has_own_clock(rate: float) -> bool:
    """Whether the card gives this sample rate with no external clock."""
    return _own_rate(rate) is not None


def _own_rate(rate: float) -> float | None:
    """Return the rate of the on-card oscillator that matches ``rate``, if there is one."""
    return next((own for own in _OWN_RATES if math.isclose(own, rate)), None)


def set_clock_chip(queue: CommandQueue, rate: float) -> None:
    """Program the CDCE72010 for a sample rate, and verify it."""
    own = _own_rate(rate)
    changes = _EXTERNAL if own is None else _OWN_RATES[own]
    words = {word & 0xF: word for word in (*_CLOCK_WORDS, *changes)}
    commands = [half for word in words.values() for half in _clock_word(word)]
    checked = range(_PLAIN_CLOCK_REGISTERS)
    # Each read is answered during the next word.
    for place, address in enumerate([*checked, 0]):
        commands += _clock_word(address << 4 | _CLOCK_READ, keep=place > 0)
    halves = [_reverse_bits(half) for half in queue.run(commands)]
    # The address does not read back reliably, so only the data is compared.
    found = [(high << 16 | low) >> 4 for low, high in zip(halves[::2], halves[1::2], strict=True)]
    _verify(queue, "clock chip", {address: words[address] >> 4 for address in checked}, found)


def set_adc(queue: CommandQueue) -> None:
    """Reset, program and verify the ADC."""
    settings = dict(sorted(_ADC_SETTINGS.items()))
    found = queue.run(
        [
            *(queue.control(adc_reset=1), pause(1e-6), queue.control(adc_reset=0), pause(1e-6)),
            _write(SpiChip.ADC, _ADC_MODE, _ADC_RESET),
            *(_write(SpiChip.ADC, *each) for each in settings.items()),
            _write(SpiChip.ADC, _ADC_MODE, _ADC_READOUT),
            *(spi(SpiChip.ADC, address << 8, keep=True) for address in settings),
            _write(SpiChip.ADC, _ADC_MODE, 0),
        ]
    )
    _verify(queue, "ADC", settings, [word & 0xFF for word in found])


def adc_pattern(pattern: int) -> list[Command]:
    """Return the commands that select a test pattern, or `LIVE`, on both ADC channels."""
    return [*(_write(SpiChip.ADC, address, pattern) for address in _ADC_PATTERNS), pause(1e-6)]


def set_dac(queue: CommandQueue) -> None:
    """Program and verify the DAC. Its outputs are left asleep."""
    writes = [dac_write(*each) for each in _DAC_SETTINGS.items()]
    found = queue.run([*writes, *map(dac_read, _DAC_SETTINGS)])
    _verify(queue, "DAC", _DAC_SETTINGS, [word & 0xFF for word in found])


def dac_write(address: int, value: int) -> Command:
    return _write(SpiChip.DAC, address, value)


def dac_read(address: int) -> Command:
    """Return a command that reads a DAC register into the low byte of its result."""
    return spi(SpiChip.DAC, (_DAC_READ | address) << 8, keep=True)


def centre_offsets(queue: CommandQueue) -> None:
    """Put the offset DAC's four channels at mid-scale. It acknowledges, but cannot be read."""
    connector = queue.state["connector"]
    *answers, channels = queue.run(
        [*i2c(_SWITCH << 1, 1 << connector), *i2c(_SWITCH << 1 | 1, listen=True)]
    )
    if any(answer & 1 for answer in answers) or channels >> 1 != 1 << connector:
        raise CardError(
            f"the board's I2C switch does not answer at {_SWITCH:#x}: "
            "switch the board off and on, and unplug any other I2C master"
        )
    writes = (i2c(_OFFSET_DAC << 1, _SET_OFFSET + channel, *_MID_SCALE) for channel in range(4))
    if any(answer & 1 for answer in queue.run(each for write in writes for each in write)):
        raise CardError(
            f"the card's offset DAC does not answer at I2C address {_OFFSET_DAC:#x}: "
            "check that the card is an FMC151, not an FMC150"
        )


def _write(chip: SpiChip, address: int, value: int) -> Command:
    return spi(chip, address << 8 | value)


def _clock_word(word: int, keep: bool = False) -> list[Command]:
    """Return the two SPI transfers of a clock chip's word: 32 bits, LSB first."""
    return [
        spi(SpiChip.CLOCK, _reverse_bits(word & 0xFFFF), last=False, keep=keep),
        spi(SpiChip.CLOCK, _reverse_bits(word >> 16), first=False, keep=keep),
    ]


def _reverse_bits(half: int) -> int:
    return int(f"{half:016b}"[::-1], 2)


def _verify(queue: CommandQueue, chip: str, written: Mapping[int, int], found: list[int]) -> None:
    """Raise `CardError`, with the likely cause, if a register reads back wrongly."""
    state = queue.state
    for (address, value), read in zip(written.items(), found, strict=True):
        if read == value:
            continue
        advice = "check that the card is an FMC151, and is pressed fully home"
        if not state["present"]:
            advice = (
                f"FMC{state['connector']} seems empty, so move the card there, or build the "
                "bitstream for the other connector"
            )
        elif not state["powered"]:
            advice = "the card does not report good power, so check that VADJ is on, at 1.8 V"
        raise CardError(
            f"register {address:#04x} of the card's {chip} reads {read:#x}, not {value:#x}: "
            + advice
        )
