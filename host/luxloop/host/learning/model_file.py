"""The model file: a NumPy archive of plain arrays and one JSON header. See `docs/python.md`."""

from __future__ import annotations

import ast
import json
import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from luxloop.driver.calibration import Calibration
from luxloop.host.learning.reservoirs import KINDS, NoReservoir
from luxloop.host.learning.ridge import RidgeFit
from luxloop.host.learning.scaling import Scaler
from luxloop.physics.bench import Bench
from luxloop.spec.arrays import Labels
from luxloop.spec.errors import InputError
from luxloop.support.outputs import OutputKind, npz_with

if TYPE_CHECKING:
    from luxloop.host.learning.estimator import ReservoirEstimator

CLASSIFIER, REGRESSOR = "luxloop-model", "luxloop-regressor"
_OWNERS = {CLASSIFIER: "ReservoirClassifier", REGRESSOR: "ReservoirRegressor"}
VERSION = 1
MODEL_FILE = OutputKind("model", npz_with("header", "weights", "spread"))

# The fields of an experiment that hold a matrix for each layer, and their entries in the file.
_MATRICES = {"masks": "mask", "recurrent": "recurrent"}
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, KeyError, OSError, RuntimeError, SyntaxError)


@dataclass(frozen=True, eq=False)
class Stored:
    """A readout and its ``kind``, with the entries that only one kind of model has."""

    fit: RidgeFit
    kind: str
    header: Mapping[str, Any]
    arrays: Mapping[str, Any]


def write_model(path: Path, model: ReservoirEstimator, own: Stored) -> None:
    fit, experiment, setup = own.fit, model.experiment_, model.setup
    # The nominal bench is spelled out, so that the model keeps it if the defaults ever change.
    bench = setup.bench if setup.calibration else model.bench_
    arrays: dict[str, Any] = {
        "mean": model.scaler_.mean,
        "spread": model.scaler_.spread,
        "weights": fit.weights,
        "bias": fit.bias,
        **own.arrays,
    }
    header: dict[str, Any] = {
        "format": model.file_format,
        "version": VERSION,
        "seed": model.seed,
        "bench": bench and asdict(bench),
        "calibration": setup.calibration and setup.calibration.as_stored(),
        **own.header,
        "channels": model.channels_,
        "readout": {
            "kind": own.kind,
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
    with MODEL_FILE.writing(path) as file:
        np.savez(file, allow_pickle=False, header=text, **arrays)


def read_model(path: Path, model: ReservoirEstimator, restore: Callable[[Stored], None]) -> None:
    """Give ``model`` the parameters and the training that ``path`` holds."""
    with _opened(path) as (header, arrays):
        if header["format"] != model.file_format:
            raise InputError(f"this model is a {_OWNERS[header['format']]}: load it as one")
        restore(_restore(model, header, arrays))


def format_of(path: Path) -> str:
    """`CLASSIFIER` or `REGRESSOR`."""
    with _opened(path) as (header, _):
        return str(header["format"])


@contextmanager
def _opened(path: Path) -> Iterator[tuple[dict[str, Any], Mapping[str, Any]]]:
    try:
        file = path.open("rb")
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    try:
        with file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
            header = json.loads(str(archive["header"])) if "header" in archive else {}
            if header.get("format") not in _OWNERS:
                raise InputError("this is not a luxloop model")
            if header["version"] > VERSION:
                raise InputError(
                    f"this model has format version {header['version']}, and this luxloop reads "
                    f"up to {VERSION}: upgrade luxloop"
                )
            yield header, archive
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except (*_DAMAGE, AttributeError, TypeError, ValueError) as error:
        raise InputError(
            f"{path}: not a luxloop model, or truncated or damaged ({error})"
        ) from None


def _restore(
    model: ReservoirEstimator, header: dict[str, Any], arrays: Mapping[str, Any]
) -> Stored:
    readout, reservoir = header["readout"], header["reservoir"]
    model.set_params(
        reservoir=NoReservoir(),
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
    fit = RidgeFit(arrays["weights"], arrays["bias"], readout["ridge"], readout["loss"])
    model.scaler_ = Scaler(arrays["mean"], arrays["spread"])
    model.provenance_ = header["provenance"]
    return Stored(fit, readout["kind"], header, arrays)


def stored_labels(arrays: Mapping[str, Labels]) -> Labels:
    """The inverse of `label_arrays`."""
    if "class_literals" in arrays:
        return np.fromiter(map(ast.literal_eval, arrays["class_literals"].tolist()), object)
    return arrays["classes"]


def label_arrays(classes: Labels) -> dict[str, Labels]:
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
