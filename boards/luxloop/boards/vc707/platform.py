"""The VC707 as an Amaranth platform, in the manner of amaranth-boards. It needs no luxloop."""

import os
import subprocess
from typing import Any

from amaranth.build import Attrs, Clock, Connector, DiffPairs, Pins, PinsN, Resource, Subsignal
from amaranth.vendor import XilinxPlatform
from amaranth_boards.resources import (
    ButtonResources,
    I2CResource,
    LEDResources,
    SwitchResources,
    UARTResource,
)

# The device has only high-performance banks, which take nothing above 1.8 V.
CMOS, LVDS = Attrs(IOSTANDARD="LVCMOS18"), Attrs(IOSTANDARD="LVDS")
CONFIGURATION = (
    "set_property CFGBVS GND [current_design]\nset_property CONFIG_VOLTAGE 1.8 [current_design]\n"
)


def _fmc(number: int, *, la: str, clocks: str, present: str, powered: str) -> Any:
    """Return an FMC connector. Pairs are written ``P/N``, in the order of their numbers."""
    pins = {"PRSNT_M2C_L": present, "PG_M2C": powered}
    for name, pairs in (("LA{:02}", la), ("CLK{}_M2C", clocks)):
        for index, pair in enumerate(pairs.split()):
            pins[f"{name.format(index)}_P"], pins[f"{name.format(index)}_N"] = pair.split("/")
    return Connector("fmc", number, pins)


def _pcie(lanes: int) -> Any:
    """Return the PCIe resource. The transceivers' pins have no I/O standard."""

    def pairs(positive: str, negative: str, direction: str) -> Any:
        legs = (" ".join(leg.split()[:lanes]) for leg in (positive, negative))
        return DiffPairs(*legs, dir=direction)

    rx = pairs("Y4 AA6 AB4 AC6 AD4 AE6 AF4 AG6", "Y3 AA5 AB3 AC5 AD3 AE5 AF3 AG5", "i")
    tx = pairs("W2 AA2 AC2 AE2 AG2 AH4 AJ2 AK4", "W1 AA1 AC1 AE1 AG1 AH3 AJ1 AK3", "o")
    return Resource(
        f"pcie_x{lanes}",
        0,
        Subsignal("rst", PinsN("AV35", dir="i"), CMOS, Attrs(PULLUP="TRUE")),
        Subsignal("clk", DiffPairs("AB8", "AB7", dir="i"), Clock(100e6)),
        Subsignal("rx", rx),
        Subsignal("tx", tx),
    )


class VC707Platform(XilinxPlatform):
    device = "xc7vx485t"
    package = "ffg1761"
    speed = "2"
    default_clk = "clk200"
    default_rst = "rst"

    resources = (
        Resource("clk200", 0, DiffPairs("E19", "E18", dir="i"), Clock(200e6), LVDS),
        Resource("si570", 0, DiffPairs("AK34", "AL34", dir="i"), Clock(156.25e6), LVDS),
        Resource("sma_clock", 0, DiffPairs("AJ32", "AK32"), LVDS),
        Resource("sma_gpio", 0, Pins("AN31"), CMOS),
        Resource("sma_gpio", 1, Pins("AP31"), CMOS),
        Resource("rst", 0, Pins("AV40", dir="i"), CMOS),
        *LEDResources(pins="AM39 AN39 AR37 AT37 AR35 AP41 AP42 AU39", attrs=CMOS),
        *SwitchResources(pins="AV30 AY33 BA31 BA32 AW30 AY30 BA30 BB31", attrs=CMOS),
        *ButtonResources(pins="AV39 AR40 AU38 AP40 AW40", attrs=CMOS),  # centre, N, E, S, W
        UARTResource(0, rx="AU33", tx="AU36", attrs=CMOS),
        I2CResource(0, scl="AT35", sda="AU32", attrs=CMOS),
        Resource("i2c_switch_rst", 0, PinsN("AY42", dir="o"), CMOS),
        Resource("fmc_power_good", 0, Pins("AL32", dir="o"), CMOS),  # PG_C2M of both connectors
        _pcie(4),
        _pcie(8),
    )
    connectors = (
        _fmc(
            1,
            la="K39/K40 J40/J41 P41/N41 M42/L42 H40/H41 M41/L41 K42/J42 G41/G42 M37/M38 "
            "R42/P42 N38/M39 F40/F41 R40/P40 H39/G39 N39/N40 M36/L37 K37/K38 L31/K32 "
            "M32/L32 W30/W31 Y29/Y30 N28/N29 R28/P28 P30/N31 R30/P31 K29/K30 J30/H30 "
            "J31/H31 L29/L30 T29/T30 V30/V31 M28/M29 V29/U29 U31/T31",
            clocks="L39/L40 N30/M31",
            present="AM31",
            powered="AN34",
        ),
        _fmc(
            2,
            la="AD40/AD41 AF41/AG41 AK39/AL39 AJ42/AK42 AL41/AL42 AF42/AG42 AD38/AE38 "
            "AC40/AC41 AD42/AE42 AJ38/AK38 AB41/AB42 Y42/AA42 Y39/AA39 W40/Y40 AB38/AB39 "
            "AC38/AC39 AJ40/AJ41 U37/U38 U36/T37 U32/U33 V33/V34 P35/P36 W32/W33 R38/R39 "
            "U34/T35 R33/R34 N33/N34 P32/P33 V35/V36 W36/W37 T32/R32 V39/V40 P37/P38 "
            "T36/R37",
            clocks="AF39/AF40 U39/T39",
            present="AG32",
            powered="AF29",
        ),
    )

    def toolchain_prepare(self, fragment: Any, name: str, **overrides: Any) -> Any:
        overrides["add_constraints"] = CONFIGURATION + overrides.get("add_constraints", "")
        return super().toolchain_prepare(fragment, name, **overrides)

    def toolchain_program(self, products: Any, name: str) -> None:
        loader = os.environ.get("OPENFPGALOADER", "openFPGALoader")
        with products.extract(f"{name}.bit") as bitstream:
            subprocess.check_call([loader, "--cable", "digilent", bitstream])
