"""The models that a command's options describe."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import click
from click.core import ParameterSource

from luxloop.host.cli.hardware import Options, hardware
from luxloop.spec.errors import InputError

if TYPE_CHECKING:
    from luxloop.host.learning.files.parameters import Fitted
    from luxloop.host.learning.reservoirs import Reservoir
    from luxloop.host.learning.reservoirs.base import Settings
    from luxloop.host.learning.settings.setup import Parameters, Setup


def parameters(options: Options, *, of_series: bool) -> Parameters:
    """What the options ask of a regressor or a classifier. The rest stays unset."""
    from luxloop.host.learning.files.parameters import read_masks
    from luxloop.host.learning.settings.resolve import resolve_for_labels, resolve_for_series
    from luxloop.host.learning.settings.setup import Parameters

    names = (
        "board",
        "seed",
        "ridge",
        *(("washout", "direct") if of_series else ("readout", "copies")),
    )
    kind, settings = _reservoir_settings(options)
    asked = Parameters(
        reservoir=kind(**settings),
        **{name: options[name] for name in names if name in options},
        **hardware(options),
        match_clock=of_series if options["match_clock"] is None else options["match_clock"],
        keep_rate=options["sample_rate"] is not None,
        keep_slot=options["samples_per_node"] is not None,
    )
    return read_masks(asked, settings, resolve_for_series if of_series else resolve_for_labels)


def load_model(path: Path, options: Options) -> tuple[Fitted, Setup]:
    """A saved model, and its setup on the board and the bench that the options name."""
    from luxloop.host.learning.files.parameters import load_fitted
    from luxloop.host.learning.settings.resolve import resolve_elsewhere
    from luxloop.host.learning.settings.setup import Parameters

    model = load_fitted(path)
    setup, site = model.setup, model.setup.site
    placed = Parameters(
        reservoir=setup.reservoir,
        board=options["board"] or site.board,
        **hardware(options, {"bench": site.bench, "calibration": site.calibration}),
        seed=setup.seed,
        match_clock=setup.match_clock,
    )
    return model, resolve_elsewhere(setup, placed)


def board_used(model: Fitted, setup: Setup) -> str:
    return setup.site.name if model.feature_map.experiment else "none"


def _reservoir_settings(options: Options) -> tuple[type[Reservoir], Settings]:
    """The kind of reservoir and its arguments. Options of other kinds are refused."""
    from luxloop.host.learning.reservoirs import KINDS

    kind = KINDS[options["reservoir"]]
    every = {name for each in KINDS.values() for name in (*each.options, *each.hardware_options)}
    taken = {*kind.options, *kind.hardware_options}
    if kind().board_for("") == options.get("board"):
        taken.add("board")
    if unused := given(*sorted(every - taken)):
        raise InputError(f"{unused[0]} has no effect with --reservoir {kind.kind}")
    if options["array"] == "fabric" and options.get("board") == "chip":
        raise InputError("--array fabric is in the FPGA, which --board chip leaves out")
    typed = {n: options[n] for n in kind.options if options[n] is not None and n != "match_clock"}
    return kind, kind.settings_from_options(typed)


def flags(settings: Settings) -> str:
    """A reservoir's settings, as `luxloop train` takes them."""

    def text(value: str | float | list[float]) -> str:
        values = value if isinstance(value, list) else [value]
        return value if isinstance(value, str) else ",".join(f"{each:.12g}" for each in values)

    return " ".join(f"--{name.replace('_', '-')} {text(v)}" for name, v in settings.items())


def given(*names: str) -> list[str]:
    """The flags, among those of ``names``, that the user typed."""
    context = click.get_current_context()
    typed = (n for n in names if context.get_parameter_source(n) is ParameterSource.COMMANDLINE)
    return ["--" + name.replace("_", "-") for name in typed]
