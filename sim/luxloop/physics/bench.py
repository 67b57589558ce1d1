"""The bench and the cellular chip, in physical units.

Simulated boards take it as the truth; the driver takes it as what it knows of the bench.
"""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields
from pkgutil import resolve_name
from typing import Any

from luxloop.physics.loop import Loop
from luxloop.physics.plant import PlantModel
from luxloop.spec.checks import finite_number, positive_number, whole_number
from luxloop.spec.errors import InputError

# Each is imported when a bench first names it.
PLANTS = {
    "modulator": "luxloop.physics.plants.modulator.model:Modulator",
    "mackey-glass": "luxloop.physics.plants.mackey_glass:MackeyGlass",
    "laser": "luxloop.physics.plants.laser:Laser",
    "flawed-modulator": "luxloop.physics.plants.filtered.flawed:FlawedModulator",
}
# Only `calibrate` makes these.
MEASURED_PLANTS = {
    "measured": "luxloop.physics.plants.measured:Measured",
    "undescribed": "luxloop.physics.plants.measured:Undescribed",
}
_DEFAULT_PLANT = "modulator"
_OWN_PLANT = "luxloop.physics.plants.own:OwnPlant"


@dataclass(frozen=True)
class Chip:
    """The imperfections of a cellular chip. All are assumptions; a state spans -1 to 1.

    Attributes
    ----------
    serial : which chip this is. It seeds the mismatch, which is the same in every job.
    gain_mismatch : rms error of each multiplier of each cell, as a share of its weight.
    offset_mismatch : rms of each cell's offset.
    noise : rms, in each cell at each step.
    drift : rms of the thermal wander of all gains, as a share of them.
    drift_steps : about how many steps that wander takes to turn round.
    """

    serial: int = 0
    gain_mismatch: float = 0.01
    offset_mismatch: float = 0.008
    noise: float = 0.004
    drift: float = 0.005
    drift_steps: float = 10_000.0

    def __post_init__(self) -> None:
        whole_number("serial", self.serial, least=0)
        for name in ("gain_mismatch", "offset_mismatch", "noise", "drift"):
            finite_number(name, getattr(self, name), least=0)
        positive_number("drift_steps", self.drift_steps)


PERFECT_CHIP = Chip(gain_mismatch=0.0, offset_mismatch=0.0, noise=0.0, drift=0.0)


@dataclass(frozen=True, repr=False)
class Bench(Loop):
    """The defaults are the nominal bench; `docs/loop-model.md` says which are assumptions.

    Attributes
    ----------
    sample_rate : of both converters, in hertz.
    delay : of one round trip, in seconds. It need not be a whole number of samples.
    latency : samples from the FPGA's DAC port, through the modulator, to its ADC port.
    v_pi : volts that turn the modulator's phase by pi.
    dac_full_scale : volts at the modulator for the DAC's highest code.
    phase : of the modulator at 0 V, in radians from quadrature.
    extinction : of the modulator, in decibels; None for a perfect one.
    bandwidth : of the detectors, in hertz; None for no limit.
    coupling : corner of the detectors' AC coupling, in hertz; None for DC coupling.
    adc_full_scale : the ADC's highest code, where a state spans -1 to 1.
    noise : rms in state units, after averaging the default six samples.
    drift : of the modulator's phase, in radians a second.
    light : the laser's power, as a share of that for which a state spans -1 to 1.
    fade : the share of that power which is lost in a second.
    loop_gain : alpha with the attenuator at 0 dB. It is negative if the feedback inverts, and 0
        if there is no fibre, so that the FPGA's digital feedback alone closes the loop.
    cancel_error : the share of an echo that is taken to survive digital cancelling.
    dac_limit : the most of its full scale that the DAC may give. The gateware enforces it.
        A real board takes no default for it.
    chip : the cellular chip on the frame port.
    plant : the physics between the converters: a `PlantModel`, a name in `PLANTS`, or a mapping
        with that ``name`` and parameters. It brings its own defaults for the values above.
    """

    chip: Chip = field(default_factory=Chip)
    plant: PlantModel = _DEFAULT_PLANT  # type: ignore[assignment]

    def __post_init__(self) -> None:
        if not isinstance(self.chip, Chip):
            raise InputError(f"chip must be a Chip, not {self.chip!r}")
        object.__setattr__(self, "plant", plant := _plant_model(self.plant))
        for name, value in plant.nominal.items():
            if not self.is_stated(name):
                object.__setattr__(self, name, value)
        for name in plant.unused:
            if getattr(self, name) != self.nominal(name):
                raise InputError(f"{name} has no effect on the plant {plant.name}")
        super().__post_init__()

    def __repr__(self) -> str:
        changed = [n for n in _names(Loop) if getattr(self, n) != self.nominal(n)]
        changed += ["chip"] * (self.chip != Chip()) + ["plant"] * ("plant" in self.as_stored())
        return f"Bench({', '.join(f'{name}={getattr(self, name)!r}' for name in changed)})"

    def nominal(self, name: str) -> Any:
        """The default of a value, for this bench's plant."""
        return self.plant.nominal.get(name, getattr(Loop, name))

    def as_stored(self) -> dict[str, Any]:
        """Its values, for JSON. The modulator goes unnamed, as in files from before any other."""
        stored = {name: getattr(self, name) for name in _names(Loop)} | {"chip": asdict(self.chip)}
        plant = self.plant.as_stored()
        return stored if plant == {"name": _DEFAULT_PLANT} else stored | {"plant": plant}

    @classmethod
    def from_fields(cls, stored: Mapping[str, Any]) -> "Bench":
        """The inverse of `as_stored`. Any value that is left out is nominal."""
        values = {name: value for name, value in stored.items() if value != {}}
        return _made(cls, values | {"chip": _made(Chip, stored.get("chip", {}))})  # type: ignore[no-any-return]

    def attenuation(self, alpha: float) -> float:
        """What to set the attenuator's dial to, for a gain of the size of ``alpha``."""
        dial = self.plant.attenuator()
        return 0.0 if dial.is_fixed else dial.setting_for(super().attenuation(alpha))

    def alpha_at(self, decibels: float) -> float:
        return super().alpha_at(self.plant.attenuator().true_decibels(decibels))

    def emptying_time(self, alpha: float, bias: float = 0.0) -> float:
        """Seconds until nothing is left in the loop, for ``abs(alpha) < 1``."""
        return self.plant.emptying_time(self, alpha, bias)


def _plant_model(given: object) -> PlantModel:
    if isinstance(given, PlantModel):
        return given
    if not isinstance(given, str | Mapping):
        raise InputError(
            f"plant must be a name or a PlantModel, not a {type(given).__name__}: "
            "pass a plant of your own to open_board(..., plant=...)"
        )
    values = {"name": given} if isinstance(given, str) else dict(given)
    name = values.pop("name", None)
    if values.pop("own", False):
        return resolve_name(_OWN_PLANT)(name)  # type: ignore[no-any-return]
    if name not in (known := PLANTS | MEASURED_PLANTS):
        raise InputError(f"there is no plant named {name!r}: choose {', '.join(PLANTS)}")
    return _made(resolve_name(known[name]), values)  # type: ignore[no-any-return]


def _names(kind: Any) -> list[str]:
    return [each.name for each in fields(kind)]


def _made(kind: Any, values: Mapping[str, Any]) -> Any:
    if unknown := [name for name in values if name not in _names(kind)]:
        choice = ", ".join(_names(kind)) or "none for this plant"
        raise InputError(f"there is no value {unknown[0]!r}: choose {choice}")
    return kind(**values)
