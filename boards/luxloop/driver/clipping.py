"""Counts of values that went past a range, and what the user is told of them."""

import warnings
from dataclasses import dataclass

from luxloop.driver.program import Program
from luxloop.spec.errors import AdcClippingError, LuxloopWarning

# A state that touches a rail now and then is a rare peak. Past this share, the light is too strong.
_MAX_AT_RAILS = 0.01


class ClippingWarning(LuxloopWarning):
    """Inputs or converters went past their range during a job."""


@dataclass(slots=True)
class Clipping:
    """Input values; node slots at each converter, and in all; and samples at the DAC's limit."""

    inputs: int = 0
    dac: int = 0
    adc: int = 0
    slots: int = 0
    limited: int = 0

    def add(self, other: "Clipping") -> None:
        self.inputs += other.inputs
        self.dac += other.dac
        self.adc += other.adc
        self.slots += other.slots
        self.limited += other.limited

    def check(self, program: Program) -> None:
        """Refuse one run's states if the ADC clipped too many. A scope shows what there is."""
        if self.adc > _MAX_AT_RAILS * self.slots + 1 and not program.is_scope:
            raise AdcClippingError(
                f"the ADC clipped in {self.adc:,} of {self.slots:,} slots: there is too much light"
            )

    def warn(self, program: Program) -> None:
        of_all = f"of {self.slots:,} slots"
        for count, message in (
            (self.inputs, "{:,} input values were clipped: they dwarf the training data"),
            (self.adc, f"the ADC clipped in {{:,}} {of_all}: there is too much light"),
            (
                self.dac if program.drive else 0,
                f"the {program.drive} clipped in {{:,}} {of_all}: if that is many, lower beta "
                "or any node biases",
            ),
            (
                self.limited if program.settings.get("dac_limit", 0) < 32767 or not self.dac else 0,
                "the DAC was held at its limit for {:,} samples: lower beta, or raise the limit",
            ),
        ):
            if count:
                warnings.warn(message.format(count), ClippingWarning, stacklevel=3)
