"""The models that a command's options describe."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

from luxloop.host import defaults
from luxloop.host.cli.hardware import Options, hardware
from luxloop.spec.errors import InputError

if TYPE_CHECKING:
    from luxloop.host.learning.estimator import ReservoirEstimator
    from luxloop.host.learning.reservoirs import Reservoir


def reservoir(options: Options, usual: Callable[[Reservoir], Any]) -> Reservoir:
    """Settings that were left out stay unset, for ``usual`` to fill in as the estimator will."""
    from luxloop.host.learning.mask_file import by_layer, read_masks
    from luxloop.host.learning.model_file import MODEL_FILE
    from luxloop.host.learning.reservoirs import KINDS

    kind: Any = KINDS[options["reservoir"]]
    every = {name for each in KINDS.values() for name in (*each.options, *each.hardware_options)}
    taken = {*kind.options, *kind.hardware_options}
    if kind().board_for(None) == options.get("board"):
        taken.add("board")
    if unused := given(*sorted(every - taken)):
        raise InputError(f"{unused[0]} has no effect with --reservoir {kind.kind}")
    if options["array"] == "fabric" and options.get("board") == "chip":
        raise InputError("--array fabric is in the FPGA, which --board chip leaves out")
    settings = {
        n: options[n] for n in kind.options if options[n] is not None and n != "match_clock"
    }
    settings = kind.parameters(settings)
    if (masks := settings.get("masks", "random")) in defaults.MASKS:
        return kind(**settings)  # type: ignore[no-any-return]
    path = Path(masks)
    found = read_masks(path)
    if MODEL_FILE.holds(path):
        saved: Any = load_model(path)
        kept = _saved_settings(saved.reservoir, kind, settings)
        # A slot that was matched to a simulated fibre does not suit a measured one.
        if options.get("calibration") and saved.calibration is None and hasattr(saved, "washout"):
            kept = {
                n: value for n, value in kept.items() if n not in ("samples_per_node", "settle")
            }
        settings = kept | settings
        if saved.draw_.taps.constant:
            found["mask0"] = found["mask0"][:, :-1]
            found["node_bias"] = saved.reservoir.node_biases(saved.seed)
    if (node_bias := found.pop("node_bias", None)) is not None and options["node_bias"] is None:
        if "node_bias" not in kind.options:
            raise InputError(f"{path}: node_bias has no effect with --reservoir {kind.kind}")
        settings["node_bias"] = node_bias
    chosen: Any = kind(**settings)
    chosen.masks = by_layer(path, found, usual(chosen).size()[0], kind().mask_sources()[0])
    return chosen  # type: ignore[no-any-return]


def as_options(reservoir: Reservoir, given: Reservoir | None) -> str:
    """The settings of ``reservoir`` that ``given`` left unset, as `luxloop train` takes them."""
    own = given.get_params() if given else {}
    settings = (reservoir.get_params() | {"task": None}).items()
    return flags({name: v for name, v in settings if v is not None and own.get(name) is None})


def flags(settings: Options) -> str:
    def text(value: Any) -> str:
        values = value if isinstance(value, list) else [value]
        return value if isinstance(value, str) else ",".join(f"{each:.12g}" for each in values)

    return " ".join(f"--{name.replace('_', '-')} {text(v)}" for name, v in settings.items())


def _saved_settings(saved: Any, kind: type[Reservoir], settings: Options) -> Options:
    """Masks that were tuned suit the settings that they were tuned with."""
    if not isinstance(saved, kind):
        return {}
    kept: Options = saved.get_params()
    if settings.get("layers", kept.get("layers")) != kept.get("layers"):
        kept = {name: value for name, value in kept.items() if not isinstance(value, list | tuple)}
    return kept | ({"settle": None} if "samples_per_node" in settings else {})


def estimator(options: Options, *, of_series: bool) -> Any:
    """An untrained regressor or classifier."""
    from luxloop.host.learning.classifier import ReservoirClassifier
    from luxloop.host.learning.regressor import ReservoirRegressor

    model: Any = ReservoirClassifier(
        readout=options.get("readout", "pooled"), copies=options.get("copies")
    )
    if of_series:
        own: Options = {name: options.get(name) for name in ("washout", "direct")}
        model = ReservoirRegressor(match_clock=options["match_clock"] is not False, **own)
    model.set_params(**{n: options.get(n) for n in ("ridge", "board", "seed")}, **hardware(options))
    chosen = reservoir(options, lambda given: model.set_params(reservoir=given).setup.reservoir)
    return model.set_params(reservoir=chosen)


def with_clock(model: Any, options: Options) -> Any:
    """``model``, with its clock matched around the rate and the slot that the user typed."""
    from luxloop.host.learning.clock import match_clock

    keep_rate, keep_slot = (options[n] is not None for n in ("sample_rate", "samples_per_node"))
    matches_itself = getattr(model, "match_clock", False)
    if (keep_rate or keep_slot) if matches_itself else options["match_clock"]:
        return match_clock(model, keep_rate=keep_rate, keep_slot=keep_slot)
    return model


def load_model(path: Path, board: str | None = None) -> ReservoirEstimator:
    """A saved classifier or regressor, whichever it is."""
    from luxloop.host.learning.classifier import ReservoirClassifier
    from luxloop.host.learning.model_file import read_model
    from luxloop.host.learning.regressor import ReservoirRegressor

    return read_model(path, [ReservoirClassifier, ReservoirRegressor], board)  # type: ignore[no-any-return]


def given(*names: str) -> list[str]:
    """The flags, among those of ``names``, that the user typed."""
    context = click.get_current_context()
    typed = (n for n in names if context.get_parameter_source(n) is ParameterSource.COMMANDLINE)
    return ["--" + name.replace("_", "-") for name in typed]
