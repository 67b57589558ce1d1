"""Options that several commands share, and the objects that they describe."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

from luxloop.host.learning import defaults
from luxloop.spec.bench import Bench
from luxloop.spec.errors import InputError

if TYPE_CHECKING:
    from luxloop.host.audio.noise import Noise
    from luxloop.host.learning.classifier import ReservoirClassifier
    from luxloop.host.learning.reservoirs import DelayReservoir

Command = Callable[..., Any]
Options = dict[str, Any]
FILE = click.Path(dir_okay=False, path_type=Path)


def _group(*options: Callable[[Command], Command]) -> Callable[[Command], Command]:
    def decorate(command: Command) -> Command:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


def _betas(context: click.Context, parameter: click.Parameter, text: str) -> float | list[float]:
    betas = [click.FLOAT(part, parameter, context) for part in text.split(",")]
    return betas[0] if len(betas) == 1 else betas


def _folds(context: click.Context, parameter: click.Parameter, text: str | None) -> Any:
    if text is None or text == "speaker":
        return text
    if not text.isdecimal():
        raise click.BadParameter(f"{text!r} is neither a number of folds nor 'speaker'")
    return int(text)


json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")

_DELAY_SETTINGS = ("layers", "nodes", "alpha", "beta", "bias", "samples_per_node", "masks")
reservoir_options = _group(
    click.option("--layers", default=defaults.LAYERS, help="Layers of the reservoir."),
    click.option("--nodes", default=defaults.NODES, help="Nodes a layer."),
    click.option("--alpha", default=defaults.ALPHA, help="Feedback gain, below 1."),
    click.option(
        "--beta",
        default=str(defaults.BETA),
        callback=_betas,
        metavar="B[,B...]",
        help="Input gain in radians; one for all layers, or one for each.",
    ),
    click.option("--bias", default=defaults.BIAS, help="Radians from quadrature."),
    click.option("--samples-per-node", default=defaults.SAMPLES_PER_NODE, help="Slot length."),
    click.option("--sample-rate", type=float, metavar="HZ", help="The clock.  [default: 205e6]"),
    click.option(
        "--masks",
        default="random",
        metavar="random|binary|FILE",
        help="A FILE is an .npz with mask0, mask1, ...; layers that it lacks are random.",
    ),
    click.option("--seed", default=0, type=click.IntRange(0), help="Of masks and noise."),
)

model_options = _group(
    click.option("--reservoir", type=click.Choice(["delay", "none"]), default="delay"),
    reservoir_options,
    click.option("--readout", type=click.Choice(defaults.READOUTS), default="pooled"),
    click.option("--ridge", type=float, help="Ridge strength.  [default: cross-validated]"),
    click.option("--board", default="twin", metavar="twin|rtl|ideal", help="What runs it."),
)

data_options = _group(
    click.option("--test", metavar="DATA", help="Test on this data."),
    click.option(
        "--folds",
        callback=_folds,
        metavar="K|speaker",
        help="Cross-validate all the data in K folds, or leave one speaker out at a time.",
    ),
    click.option("--snr", type=float, metavar="DB", help="Add babble at this SNR."),
    click.option("--noise", type=FILE, help="Add this recording in place of babble."),
)

repeat_options = _group(
    click.option("--repeats", default=1, type=click.IntRange(1), help="Seeds to average over."),
    click.option("--workers", type=int, help="Local processes.  [default: one a core]"),
    click.option("--scheduler", metavar="ADDRESS", help="Use this Dask cluster in their place."),
)

output_options = _group(
    click.option("--out", type=FILE, help="Save the model here."),
    click.option("--export-states", type=FILE, help="Save all states as .npz or .mat."),
)


def delay_reservoir(options: Options) -> DelayReservoir:
    from luxloop.host.learning.mask_file import read_masks
    from luxloop.host.learning.reservoirs import DelayReservoir

    reservoir = DelayReservoir(**{name: options[name] for name in _DELAY_SETTINGS})
    if options["masks"] not in ("random", "binary"):
        reservoir.masks = read_masks(Path(options["masks"]), layers=reservoir.size()[0])
    return reservoir


def classifier(options: Options) -> ReservoirClassifier:
    from luxloop.host.learning.classifier import ReservoirClassifier
    from luxloop.host.learning.reservoirs import NoReservoir

    plain = options["reservoir"] == "none"
    if plain and (unused := given(*_DELAY_SETTINGS, "sample_rate", "board")):
        raise InputError(f"{unused[0]} has no effect with --reservoir none")
    reservoir = NoReservoir() if plain else delay_reservoir(options)
    settings = {name: options[name] for name in ("readout", "ridge", "board", "seed")}
    return ReservoirClassifier(reservoir, bench=bench(options), **settings)


def bench(options: Options) -> Bench | None:
    return None if options["sample_rate"] is None else Bench(sample_rate=options["sample_rate"])


def noise(options: Options) -> Noise | None:
    from luxloop.host.audio.noise import Noise

    if options["snr"] is None and options["noise"] is not None:
        raise InputError("--noise needs --snr, which says how loud to make it")
    if options["snr"] is None:
        return None
    return Noise(options["snr"], options["noise"], options["seed"])


def given(*names: str) -> list[str]:
    """The flags, among those of ``names``, that the user typed."""
    context = click.get_current_context()
    typed = (n for n in names if context.get_parameter_source(n) is ParameterSource.COMMANDLINE)
    return ["--" + name.replace("_", "-") for name in typed]
