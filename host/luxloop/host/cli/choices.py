"""The objects that a command's options describe."""

from __future__ import annotations

import math
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

from luxloop.physics.bench import Bench
from luxloop.spec.errors import InputError
from luxloop.support.outputs import OutputKind

if TYPE_CHECKING:
    from luxloop.driver.calibration import Calibration
    from luxloop.host.audio.noise import Noise
    from luxloop.host.learning.classifier import ReservoirClassifier
    from luxloop.host.learning.clock import Model
    from luxloop.host.learning.estimator import ReservoirEstimator
    from luxloop.host.learning.regressor import ReservoirRegressor
    from luxloop.host.learning.reservoirs import Reservoir

Options = dict[str, Any]

# The options that each reservoir takes. Those that are left out keep the reservoir's own defaults.
_COMMON = ("layers", "nodes", "beta", "masks")
_HARDWARE = ("bench", "calibration", "sample_rate", "dac_limit")
TAKEN_BY = {
    "delay": (*_COMMON, "alpha", "bias", "samples_per_node", "cancel", "optical_alpha"),
    "cellular": (*_COMMON, "bias", "window", "template", "array"),
    "esn": (*_COMMON, "alpha"),
    "none": (),
}


def reservoir(options: Options, delay: Callable[..., Reservoir] | None = None) -> Reservoir:
    """``delay`` makes a delay reservoir with other defaults than its own."""
    from luxloop.host.learning.estimator import load_model
    from luxloop.host.learning.mask_file import is_model, read_masks
    from luxloop.host.learning.reservoirs import KINDS, NoReservoir

    kind = options["reservoir"]
    every = {name: options[name] for names in TAKEN_BY.values() for name in names}
    settings = {name: value for name, value in every.items() if value is not None}
    if unused := [name for name in settings if name not in TAKEN_BY[kind]]:
        raise InputError(f"--{unused[0].replace('_', '-')} has no effect with --reservoir {kind}")
    if options.get("match_clock") is not None and kind != "delay":
        raise InputError(f"--match-clock has no effect with --reservoir {kind}")
    if kind == "none":
        return NoReservoir()
    if kind == "cellular":
        settings = _with_window(settings)
    masks = settings.get("masks", "random")
    if masks not in ("random", "binary") and is_model(Path(masks)):
        # Masks that were tuned suit the settings that they were tuned with.
        saved: Any = load_model(Path(masks)).reservoir
        if getattr(saved, "kind", None) == kind:
            kept = saved.get_params()
            if settings.get("layers", saved.size()[0]) != saved.size()[0]:
                kept = {n: v for n, v in kept.items() if not isinstance(v, list | tuple)}
            if "samples_per_node" in settings:
                kept.pop("settle")
            settings = kept | settings
    chosen: Any = (delay if delay and kind == "delay" else KINDS[kind])(**settings)
    if chosen.masks not in ("random", "binary"):
        layers, drawn = chosen.size()[0], KINDS[kind]().masks
        chosen.masks = read_masks(Path(chosen.masks), layers=layers, otherwise=drawn)
    return chosen  # type: ignore[no-any-return]


def _with_window(settings: Options) -> Options:
    """A cellular reservoir's parameters. A count of nodes means the squarest window of them."""
    from luxloop.spec.cells import CHIP_SIDE

    if settings.pop("layers", 1) != 1:
        raise InputError("a cellular reservoir has one layer")
    window, nodes = settings.pop("window", {}), settings.pop("nodes", None)
    if nodes is not None and window and nodes != window["rows"] * window["columns"]:
        raise InputError("--nodes and --window disagree: give one")
    if nodes is not None and not window:
        if not 1 <= nodes <= CHIP_SIDE**2:
            raise InputError(f"nodes must be from 1 to {CHIP_SIDE**2:,}, not {nodes:,}")
        rows = max(n for n in range(1, math.isqrt(nodes) + 1) if nodes % n == 0)
        if nodes // rows > CHIP_SIDE:
            raise InputError(f"no window of just {nodes} cells fits on the chip: try {nodes + 1}")
        window = {"rows": rows, "columns": nodes // rows}
    return settings | window  # type: ignore[no-any-return]


def classifier(options: Options) -> ReservoirClassifier:
    from luxloop.host.learning.classifier import ReservoirClassifier

    model = ReservoirClassifier(reservoir(options), readout=options["readout"], **_shared(options))
    return with_clock(model, options)


def regressor(options: Options, task: str | None) -> ReservoirRegressor:
    from luxloop.host.learning.regressor import ReservoirRegressor
    from luxloop.host.learning.reservoirs import DelayReservoir

    match = options["match_clock"] is not False
    model = ReservoirRegressor(washout=options["washout"], **_shared(options), match_clock=False)
    delay = partial(DelayReservoir.for_series, task, dc_coupled=model.setup.is_dc_coupled)
    model.set_params(reservoir=reservoir(options, delay), match_clock=match)
    is_held = options["sample_rate"] is not None or options["samples_per_node"] is not None
    return with_clock(model, options | {"match_clock": match}) if is_held else model


def with_clock(model: Model, options: Options) -> Model:
    """``model``, with its clock matched if that was asked for. What the user typed stays."""
    if not options.get("match_clock"):
        return model
    from luxloop.host.learning.clock import match_clock

    keep_rate, keep_slot = (options[n] is not None for n in ("sample_rate", "samples_per_node"))
    return match_clock(model, keep_rate=keep_rate, keep_slot=keep_slot)


def _shared(options: Options) -> Options:
    """The parameters that both estimators have, but for the reservoir."""
    kind = options["reservoir"]
    idle = {"none": ("board", *_HARDWARE), "esn": _HARDWARE, "cellular": _HARDWARE[1:]}.get(
        kind, ()
    )
    if unused := given(*idle, *["board"] * (kind == "esn" and options["board"] != "ideal")):
        raise InputError(f"{unused[0]} has no effect with --reservoir {kind}")
    if options["array"] == "fabric" and options["board"] == "chip":
        raise InputError("--array fabric is in the FPGA, which --board chip leaves out")
    return {name: options[name] for name in ("ridge", "board", "seed")} | hardware(options)


def describe(model: ReservoirEstimator) -> tuple[str, str]:
    """A model's reservoir and its board, for a table."""
    chosen: Any = model.reservoir
    kind = getattr(chosen, "kind", None)
    if kind is None:
        return "none", "none"
    if kind == "cellular":
        where = " in fabric" if chosen.array == "fabric" else ""
        return f"{chosen.rows} x {chosen.columns} cells{where}", str(model.board_in_use)
    name = f"{chosen.layers} x {chosen.nodes}{' esn' if kind == 'esn' else ''}"
    return name, str(model.board_in_use)


def clock(model: ReservoirEstimator) -> Options:
    """How a delay reservoir's loop is clocked. All are None for any other, and with no bench."""
    chosen: Any = model.setup.reservoir
    known, slot = model.known_bench, getattr(chosen, "samples_per_node", None)
    values = (known.sample_rate, slot, known.delay_samples / slot) if known and slot else [None] * 3
    return dict(zip(("sample_rate", "samples_per_node", "delay_slots"), values, strict=True))


def clock_notes(model: ReservoirEstimator) -> list[str]:
    rate, slot, delay = clock(model).values()
    if rate is None:
        return []
    return [f"Clock: {rate / 1e6:.4f} MHz, {slot} samples a node, a delay of {delay:.2f} slots"]


def hardware(options: Options) -> Options:
    """``bench`` and ``calibration``, as the estimators and `open_board` take them."""
    from luxloop.driver.calibration import Calibration, read_bench

    path, changes = options.get("calibration"), bench_changes(options)
    measured = None if path is None else Calibration.load(path)
    check_dac_limit(changes, measured)
    if options["bench"] is not None:
        bench: Bench | None = replace(read_bench(options["bench"]), **changes)
    else:
        bench = replace(measured.bench if measured else Bench(), **changes) if changes else None
    return {"bench": bench, "calibration": measured}


def check_dac_limit(changes: Options, measured: Calibration | None) -> None:
    if measured and changes.get("dac_limit", 0) > measured.bench.dac_limit:
        raise InputError(
            f"the calibration was made with a DAC limit of {measured.bench.dac_limit:g}: "
            "calibrate again to raise it"
        )


def bench_changes(options: Options) -> Options:
    return {n: options[n] for n in ("sample_rate", "dac_limit") if options[n] is not None}


def file_and_picture(options: Options, kind: OutputKind, suffix: str) -> tuple[Path, Path]:
    """``--out``, or else a name that holds the time; and a picture's name beside it."""
    out = options["out"] or Path(time.strftime(f"{kind.name.split()[0]}-%Y%m%d-%H%M%S{suffix}"))
    if out.suffix.casefold() != suffix:
        raise InputError(f"{out}: the name must end in {suffix}")
    kind.check(out, reading=map(options.get, ("bench", "calibration", "waveform")))
    return out, out.with_suffix(".png")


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
