"""The clock rates of a VC707 with an FMC151."""

from luxloop.spec.checks import positive_number
from luxloop.spec.errors import InputError

LINK_RATE = 125e6  # the card's commands count time in these cycles
SLOWEST_RATE, FASTEST_RATE = 100e6, 250e6


def check_sample_rate(rate: float) -> None:
    if not SLOWEST_RATE <= positive_number("the sample rate", rate) <= FASTEST_RATE:
        raise InputError(
            f"the FMC151 runs at {SLOWEST_RATE / 1e6:g} to {FASTEST_RATE / 1e6:g} MHz, "
            f"not {rate / 1e6:g} MHz"
        )
