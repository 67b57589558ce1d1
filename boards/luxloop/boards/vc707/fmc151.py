"""The pins of an FMC151 card, as an extension for either of the VC707's connectors."""

from typing import Any

from amaranth.build import Attrs, DiffPairs, Pins, PinsN, Resource, Subsignal

from luxloop.boards.vc707.platform import CMOS, LVDS


def fmc151_resource(connector: int) -> Any:
    """Return the card's pins, for ``platform.add_resources``.

    The bits of ``cs`` and ``sdo`` belong to the clock chip, ADC, DAC and monitor, in that order.
    """
    on = ("fmc", connector)

    def pairs(name: str, numbers: Any, direction: str) -> Any:
        legs = (" ".join(f"LA{number:02}_{leg}" for number in numbers) for leg in "PN")
        termination = Attrs(DIFF_TERM="TRUE") if direction == "i" else Attrs()
        return Subsignal(name, DiffPairs(*legs, dir=direction, conn=on), LVDS, termination)

    def single(name: str, pins: str, direction: str, kind: Any = Pins) -> Any:
        return Subsignal(name, kind(pins, dir=direction, conn=on), CMOS)

    return Resource(
        "fmc151",
        0,
        pairs("adc_clk", [0], "i"),
        pairs("adc_a", range(1, 8), "i"),
        pairs("adc_b", range(8, 15), "i"),
        pairs("dac_data", [26, 25, 24, 23, 20, 19, 18, 17], "o"),
        pairs("dac_clk", [21], "o"),
        pairs("dac_frame", [22], "o"),
        single("dac_enable", "LA16_N", "o"),
        single("adc_rst", "LA15_N", "o"),
        single("sclk", "LA29_P", "o"),
        single("sdi", "LA29_N", "o"),
        single("cs", "LA30_P LA16_P LA28_P LA27_P", "o", PinsN),
        single("sdo", "LA30_N LA15_P LA28_N LA32_P", "i"),
        single("clock_rst", "LA31_P", "o", PinsN),
        single("clock_off", "LA31_N", "o", PinsN),
        single("reference_on", "LA33_P", "o"),
        single("pll_locked", "LA33_N", "i"),
        single("monitor_rst", "LA27_N", "o", PinsN),
        single("present", "PRSNT_M2C_L", "i", PinsN),
        single("powered", "PG_M2C", "i"),
    )
