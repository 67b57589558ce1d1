"""Reads the TOML file that describes the instruments on VISA."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from luxloop.boards.instruments.settings import check_names, reading_settings
from luxloop.boards.instruments.visa.device import DeviceConfig
from luxloop.boards.instruments.visa.generators import GENERATORS
from luxloop.boards.instruments.visa.oscilloscopes import OSCILLOSCOPES
from luxloop.spec.checks import finite_number, positive_number, whole_number
from luxloop.spec.errors import InputError

_TABLES = ("generator", "oscilloscope")
# For each table: the settings that it needs, and those that it may have.
_SETTINGS = {
    "generator": (("model", "address", "volts"), ("channel", "timeout")),
    "oscilloscope": (("model", "address"), ("channel", "trigger", "trigger_level", "timeout")),
    "attenuator": (("address", "command", "shut"), ("timeout",)),
}
_MAX_CHANNELS = {"generator": 2, "oscilloscope": 8}


@dataclass(frozen=True)
class VisaConfig:
    """The file's contents. ``attenuator`` is True for a manual one, and False for none."""

    generator: DeviceConfig
    oscilloscope: DeviceConfig
    attenuator: DeviceConfig | bool
    memory: int
    library: str


def read_config(path: Path) -> VisaConfig:
    with reading_settings(path) as given:
        check_names(given, (*_SETTINGS, "max_samples", "visa_library"), _TABLES)
        generator = _read_device("generator", given, GENERATORS)
        scope = _read_device("oscilloscope", given, OSCILLOSCOPES)
        if "red-pitaya" in (generator.model, scope.model) and (
            generator.model != scope.model or generator.address != scope.address
        ):
            raise InputError("a Red Pitaya is both generator and oscilloscope, at one address")
        attenuator = given.get("attenuator", True)
        if not isinstance(attenuator, bool):
            attenuator = _read_device("attenuator", given, ())
        usual = min(GENERATORS[generator.model].memory, OSCILLOSCOPES[scope.model].memory)
        memory = int(positive_number("max_samples", given.get("max_samples", usual)))
        if generator.model == "red-pitaya" and memory > usual:
            raise InputError(f"a Red Pitaya holds {usual:,} samples, not {memory:,}")
        return VisaConfig(generator, scope, attenuator, memory, str(given.get("visa_library", "")))


def _read_device(role: str, given: dict[str, Any], models: Collection[str]) -> DeviceConfig:
    """Validate the table ``role``, whose model must be one of ``models``."""
    needed, optional = _SETTINGS[role]
    try:
        check_names(given[role], (*needed, *optional), needed)
        port = DeviceConfig(**{"model": role} | given[role])
        for name in ("model", "address", "command", "shut"):
            if not isinstance(getattr(port, name), str):
                raise InputError(f"{name} must be text in quotes")
        if models and port.model not in models:
            raise InputError(f"there is no model {port.model!r}: choose {', '.join(models)}")
        if whole_number("channel", port.channel, least=1) > _MAX_CHANNELS.get(role, 1):
            raise InputError(f"there is no channel {port.channel}")
        if port.trigger != "external":
            whole_number('trigger, unless it is "external",', port.trigger, least=1)
        if "volts" in needed:
            positive_number("volts", port.volts)
        if "command" in needed and "{decibels}" not in port.command:
            raise InputError("command must hold {decibels}")
        finite_number("trigger_level", port.trigger_level)
        positive_number("timeout", port.timeout)
    except InputError as error:
        raise InputError(f"[{role}]: {error}") from None
    return port
