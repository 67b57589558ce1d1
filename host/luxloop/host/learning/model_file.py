"""The model file: a NumPy archive of plain arrays and one JSON header. See `docs/python.md`."""

from __future__ import annotations

import ast
import json
import zipfile
import zlib
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from luxloop.host.lab.calibration_file import Calibration
from luxloop.host.learning.readout import Readout, check_kind
from luxloop.host.learning.reservoirs import KINDS, NoReservoir
from luxloop.host.learning.ridge import RidgeFit
from luxloop.host.learning.scaling import Scaler
from luxloop.spec.arrays import Labels
from luxloop.spec.bench import Bench
from luxloop.spec.errors import InputError
from luxloop.spec.files import write_atomically

if TYPE_CHECKING:
    from luxloop.host.learning.classifier import ReservoirClassifier

FORMAT = "luxloop-model"
VERSION = 1

# The fields of an experiment that hold a matrix for each layer, and their entries in the file.
_MATRICES = {"masks": "mask", "recurrent": "recurrent"}
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, KeyError, OSError, RuntimeError, SyntaxError)


def write_model(path: Path, model: ReservoirClassifier) -> None:
    fit, experiment = model.readout_.fit, model.experiment_
    # The nominal bench is spelled out, so that the model keeps it if the defaults ever change.
    bench = model.bench if model.calibration else model.bench_
    arrays: dict[str, Any] = {
        "mean": model.scaler_.mean,
        "spread": model.scaler_.spread,
        "weights": fit.weights,
        "bias": fit.bias,
        **_label_arrays(model.classes_),
    }
    header: dict[str, Any] = {
        "format": FORMAT,
        "version": VERSION,
        "seed": model.seed,
        "bench": bench and asdict(bench),
        "calibration": model.calibration and model.calibration.as_stored(),
        "front_end": model.front_end_ and asdict(model.front_end_),
        "channels": model.channels_,
        "readout": {
            "kind": model.readout_.kind,
            "ridge": fit.strength,
            "ridge_was_given": model.ridge is not None,
            "loss": fit.loss,
        },
        "reservoir": {"kind": "none"},
        "provenance": model.provenance_,
    }
    if experiment is not None:
        settings = dict(vars(experiment))
        for field, entry in _MATRICES.items():
            arrays |= {f"{entry}{n}": matrix for n, matrix in enumerate(settings.pop(field, ()))}
        drawn = getattr(model.reservoir, "masks", "random")
        masks = drawn if isinstance(drawn, str) else "given"
        kind = next(k for k, each in KINDS.items() if isinstance(experiment, each.experiment_type))
        header["reservoir"] = {"kind": kind, "masks": masks, "settings": settings}
    text = json.dumps(header, default=lambda number: number.item())
    with write_atomically(path) as file:
        np.savez(file, allow_pickle=False, header=text, **arrays)


def read_model(path: Path, model: ReservoirClassifier) -> None:
    """Give ``model`` the parameters and the training that ``path`` holds."""
    try:
        file = path.open("rb")
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    try:
        with file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
            header = json.loads(str(archive["header"])) if "header" in archive else {}
            if header.get("format") != FORMAT:
                raise InputError("this is not a luxloop model")
            if header["version"] > VERSION:
                raise InputError(
                    f"this model has format version {header['version']}, and this luxloop reads "
                    f"up to {VERSION}: upgrade luxloop"
                )
            _restore(model, header, archive)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except (*_DAMAGE, AttributeError, TypeError, ValueError) as error:
        raise InputError(
            f"{path}: not a luxloop model, or truncated or damaged ({error})"
        ) from None


def _restore(model: ReservoirClassifier, header: dict[str, Any], arrays: Mapping[str, Any]) -> None:
    readout, reservoir = header["readout"], header["reservoir"]
    model.set_params(
        reservoir=NoReservoir(),
        readout=check_kind(readout["kind"]),
        ridge=readout["ridge"] if readout["ridge_was_given"] else None,
        board=header["provenance"]["board"],
        bench=header["bench"] and Bench.from_fields(header["bench"]),
        calibration=header.get("calibration") and Calibration.from_stored(header["calibration"]),
        seed=header["seed"],
    )
    model.bench_ = model.known_bench
    model.experiment_ = None
    if reservoir["kind"] != "none":
        kind, stored = KINDS[reservoir["kind"]], reservoir["settings"]
        settings = {name: tuple(v) if isinstance(v, list) else v for name, v in stored.items()}
        for field, entry in _MATRICES.items():
            if f"{entry}0" in arrays:
                settings[field] = tuple(arrays[f"{entry}{n}"] for n in range(len(stored["betas"])))
        model.experiment_ = kind.experiment_type(**settings)
        drawn = None if reservoir["masks"] == "given" else reservoir["masks"]
        model.reservoir = kind.restore(model.experiment_, drawn)
    model.channels_ = tuple(header["channels"])
    model.front_end_ = None
    if header["front_end"]:
        from luxloop.host.audio.front_end import FrontEnd

        model.front_end_ = FrontEnd(**header["front_end"])
    fit = RidgeFit(arrays["weights"], arrays["bias"], readout["ridge"], readout["loss"])
    model.readout_ = Readout(readout["kind"], fit)
    model.scaler_ = Scaler(arrays["mean"], arrays["spread"])
    model.provenance_ = header["provenance"]
    if "class_literals" in arrays:
        model.classes_ = np.fromiter(
            map(ast.literal_eval, arrays["class_literals"].tolist()), object
        )
    else:
        model.classes_ = arrays["classes"]


def _label_arrays(classes: Labels) -> dict[str, Labels]:
    """Labels that are not all of one NumPy type are kept as Python literals, not pickled."""
    if classes.dtype != object:
        return {"classes": classes}
    for label in classes:
        try:
            survives = ast.literal_eval(repr(label)) == label
        except (SyntaxError, ValueError):
            survives = False
        if not survives:
            raise InputError(
                f"the label {label!r} cannot be saved without a pickle: "
                "train with text, numbers, or tuples of them"
            )
    return {"class_literals": np.array([repr(label) for label in classes])}
