"""The rates of a VC707 with an FMC151."""

from luxloop.spec.checks import positive_number
from luxloop.spec.errors import InputError

LINK_RATE = 125e6  # the card's commands count time in these cycles
SLOWEST_RATE, FASTEST_RATE = 100e6, 250e6
# The usual rates of the board's CP2103. Linux silently maps a rate that it lacks to another.
_BAUDS = (9600, 14_400, 19_200, 38_400, 57_600, 115_200, 230_400, 460_800, 500_000, 921_600)


def check_sample_rate(rate: float) -> None:
    if not SLOWEST_RATE <= positive_number("the sample rate", rate) <= FASTEST_RATE:
        raise InputError(
            f"the FMC151 runs at {SLOWEST_RATE / 1e6:g} to {FASTEST_RATE / 1e6:g} MHz, "
            f"not {rate / 1e6:g} MHz"
        )


def check_baud(baud: int) -> None:
    if baud not in _BAUDS:
        raise InputError(
            f"the VC707's USB bridge cannot give {baud:,} baud: "
            f"choose one of {', '.join(map(str, _BAUDS))}"
        )
