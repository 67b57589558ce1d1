"""The model file: a NumPy archive of plain arrays and one JSON header. See `docs/python.md`."""

import json
import zipfile
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from luxloop.driver.calibration import Calibration
from luxloop.host.learning.input_range import InputRange
from luxloop.host.learning.layouts import Columns
from luxloop.host.learning.reservoirs import KINDS
from luxloop.host.learning.ridge import RidgeFit
from luxloop.host.learning.scaling import Scaler
from luxloop.host.learning.witness import Witness
from luxloop.physics.bench import Bench
from luxloop.spec.checks import check_array
from luxloop.spec.errors import InputError
from luxloop.support.outputs import OutputKind, npz_with

CLASSIFIER, REGRESSOR = "luxloop-model", "luxloop-regressor"
_OWNERS = {CLASSIFIER: "ReservoirClassifier", REGRESSOR: "ReservoirRegressor"}
# Earlier versions lack the entries that are read with a default.
VERSION = 3
MODEL_FILE = OutputKind("model", npz_with("header", "weights", "spread"))

# The fields of an experiment that hold a matrix for each layer, and their entries in the file.
_MATRICES = {"masks": "mask", "recurrent": "recurrent"}
_MAY_BE_INFINITE = ("spread", "range", "target_range")
_POSITIVE = ("spread", "target_spread", "margins", "confidence_temperature", "confidence_threshold")
_DAMAGE = (
    IndexError,
    zipfile.BadZipFile,
    zlib.error,
    EOFError,
    KeyError,
    OSError,
    RuntimeError,
    SyntaxError,
)


@dataclass(frozen=True, eq=False)
class Stored:
    """A file's readout, and all of its entries."""

    fit: RidgeFit
    header: Mapping[str, Any]
    arrays: Mapping[str, Any]


def write_model(path: Path, model: Any, own: Mapping[str, Any], arrays: dict[str, Any]) -> None:
    """``own`` and ``arrays`` are the entries that only this kind of estimator has."""
    fit, experiment, setup = model.readout_.fit, model.experiment_, model.setup
    reservoir = model.reservoir_
    # The nominal bench is spelled out, so that the model keeps it if the defaults ever change.
    bench = setup.bench if setup.calibration else model.bench_
    arrays = arrays | {
        "mean": model.scaler_.mean,
        "spread": model.scaler_.spread,
        "range": np.array([model.range_.low, model.range_.high]),
        "weights": fit.weights,
        "bias": fit.bias,
        "trained_on": model.trained_on_,
        **(model.witness_.as_stored() if model.witness_ else {}),
    }
    header: dict[str, Any] = {
        "format": model.file_format,
        "version": VERSION,
        "seed": model.seed,
        "bench": bench and _without_default_limit(bench.as_stored(), bench.is_stated("dac_limit")),
        "calibration": setup.calibration and setup.calibration.as_stored(),
        "plant": model.plant_,
        **own,
        "channels": model.channels_,
        "table": asdict(model.columns_) if model.columns_.are_frames else None,
        "readout": {
            "kind": model.readout_.kind,
            "ridge": fit.strength,
            "ridge_was_given": model.ridge is not None,
            "loss": fit.loss,
        },
        "reservoir": {"kind": reservoir.kind, "inputs": _input_settings(reservoir)},
        "provenance": model.provenance_,
    }
    if experiment is not None:
        settings = dict(vars(experiment))
        for field, entry in _MATRICES.items():
            arrays |= {f"{entry}{n}": matrix for n, matrix in enumerate(settings.pop(field, ()))}
        masks = "random" if reservoir.masks is None else reservoir.masks
        drawn = masks if isinstance(masks, str) else "given"
        header["reservoir"] |= {"masks": drawn, "settings": settings}
    text = json.dumps(header, default=lambda number: number.item())
    with MODEL_FILE.writing(path) as file:
        np.savez(file, allow_pickle=False, header=text, entries=sorted(arrays), **arrays)


def _without_default_limit(bench: Mapping[str, Any], is_stated: bool) -> dict[str, Any]:
    """A simulation's default must not pass, on a real board, for a limit that the user gave."""
    return {name: value for name, value in bench.items() if name != "dac_limit" or is_stated}


def _input_settings(reservoir: Any) -> dict[str, Any]:
    """Those that an experiment does not tell: it sees taps and the constant as plain channels."""
    given = reservoir.get_params()
    names = "taps", "tap_spacing", "binning", "node_bias"
    return {name: np.asarray(given[name]).tolist() for name in names if given.get(name) is not None}


def read_model(path: Path, estimators: Sequence[Any], board: Any = None) -> Any:
    """The trained model that ``path`` holds, which must be one of the classes ``estimators``."""
    try:
        file = path.open("rb")
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    try:
        with file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
            text = str(archive["header"]) if "header" in archive else "{}"
            header = json.loads(text)
            if header.get("format") not in _OWNERS:
                raise InputError("this is not a luxloop model")
            if header["version"] > VERSION:
                raise InputError(
                    f"this model has format version {header['version']}, and this luxloop reads "
                    f"up to {VERSION}: upgrade luxloop"
                )
            fitting = [each for each in estimators if each.file_format == header["format"]]
            if not fitting:
                raise InputError(f"this model is a {_OWNERS[header['format']]}: load it as one")
            # A damaged index must not pass for a file that never had an entry.
            names = archive["entries"] if header["version"] > 1 else archive
            model = fitting[0]()
            arrays = {name: archive[name] for name in names}
            _check_numbers(arrays)
            _restore(model, header, arrays)
            model._check_shapes()
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except (*_DAMAGE, AttributeError, TypeError, ValueError) as error:
        raise InputError(
            f"{path}: not a luxloop model, or truncated or damaged ({error})"
        ) from None
    return model if board is None else model.set_params(board=board)


def _check_numbers(arrays: Mapping[str, Any]) -> None:
    """Refuse values that no training gives."""
    for name, values in arrays.items():
        if name in ("header", "classes", "class_literals"):
            continue
        if name in _MAY_BE_INFINITE and values.dtype.kind == "f":
            values = np.where(np.isinf(values), np.sign(values), values)
        check_array(f"damaged: its {name!r}", values, values.shape)
        if name in _POSITIVE and (values <= 0).any():
            raise InputError(f"damaged: its {name!r} must be greater than 0")


def _restore(model: Any, header: dict[str, Any], arrays: Mapping[str, Any]) -> None:
    readout, reservoir = header["readout"], header["reservoir"]
    kind: Any = KINDS[reservoir["kind"]]
    inputs, bench = reservoir.get("inputs", {}), header["bench"]
    if bench and header["version"] == 1:
        bench = _without_default_limit(bench, bench.get("dac_limit") != 1)
    model.set_params(
        reservoir=kind(**inputs),
        ridge=readout["ridge"] if readout["ridge_was_given"] else None,
        board=header["provenance"]["board"],
        bench=bench and Bench.from_fields(bench),
        calibration=header.get("calibration") and Calibration.from_stored(header["calibration"]),
        seed=header["seed"],
    )
    model.experiment_ = None
    if stored := reservoir.get("settings"):
        json.dumps(stored, allow_nan=False)  # raises at a gain that is not finite
        settings = {name: tuple(v) if isinstance(v, list) else v for name, v in stored.items()}
        for field, entry in _MATRICES.items():
            if f"{entry}0" in arrays:
                settings[field] = tuple(arrays[f"{entry}{n}"] for n in range(len(stored["betas"])))
        model.experiment_ = kind.experiment_type(**settings)
        drawn = None if reservoir["masks"] == "given" else reservoir["masks"]
        model.reservoir = kind.restore(model.experiment_, drawn, **inputs)
    model.reservoir_ = model.reservoir
    has_loop = model.experiment_ is not None and model.experiment_.uses_loop
    model.plant_ = header.get("plant", "modulator" if has_loop else None)
    channels, table = len(arrays["mean"]), header.get("table")
    model.columns_ = Columns(channels, tuple(header["channels"]))
    if table:
        model.columns_ = Columns(table["count"], tuple(table["names"]), are_frames=True)
    model.scaler_ = Scaler(arrays["mean"], arrays["spread"])
    model.range_ = (
        InputRange(*arrays["range"]) if "range" in arrays else InputRange.unbounded(channels)
    )
    model.trained_on_ = arrays.get("trained_on", np.empty(0, np.uint64))
    model.provenance_, model.witness_ = header["provenance"], Witness.from_stored(arrays)
    fit = RidgeFit(arrays["weights"], arrays["bias"], readout["ridge"], readout["loss"])
    model._restore(Stored(fit, header, arrays))
    model.bench_ = model.setup.known_bench
