"""Parameters that may be paths: a saved model, a bench, a calibration and masks."""

import os
import re
import zipfile
import zlib
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from luxloop.host import defaults
from luxloop.host.learning.fitted.classifier import FittedClassifier
from luxloop.host.learning.fitted.model_file import MODEL_FILE, read_model
from luxloop.host.learning.fitted.regressor import FittedRegressor
from luxloop.host.learning.reservoirs import DelayReservoir, DrivenReservoir, Reservoir
from luxloop.host.learning.reservoirs.base import Settings
from luxloop.host.learning.settings.setup import Parameters, Setup
from luxloop.spec.arrays import Floats
from luxloop.spec.checks import whole_number
from luxloop.spec.errors import InputError

Fitted = FittedClassifier | FittedRegressor


def load_fitted(path: Path) -> Fitted:
    """A saved classifier or regressor, whichever it is."""
    kinds: list[type[Fitted]] = [FittedClassifier, FittedRegressor]
    return read_model(path, kinds)


def read_masks(
    parameters: Parameters, settings: Settings, resolve: Callable[[Parameters], Setup]
) -> Parameters:
    """``parameters``, with the masks in any file that their reservoir's ``masks`` names.

    That is an archive of masks; or a model file, which also brings the settings that are not among
    the user's own ``settings``. ``resolve`` tells how many layers the reservoir will have.
    """
    masks, kind = settings.get("masks"), type(parameters.reservoir)
    if not isinstance(masks, str | os.PathLike) or masks in defaults.MASKS:
        return parameters
    assert issubclass(kind, DrivenReservoir)
    found, inherited = _read_archive(path := Path(masks)), {}
    if MODEL_FILE.holds(path):
        saved = load_fitted(path)
        inherited = _inherited_settings(
            saved, kind, settings, is_calibrated=bool(parameters.calibration)
        )
        if (
            isinstance(source := saved.setup.reservoir, DelayReservoir)
            and source.input_taps().constant
        ):
            found |= {
                "mask0": found["mask0"][:, :-1],
                "node_bias": source.node_biases(saved.setup.seed),
            }
    if "node_bias" in found:
        inherited["node_bias"] = found.pop("node_bias")
        if "node_bias" not in kind.options:
            raise InputError(f"{path}: node_bias has no effect with a {kind.kind} reservoir")
    reservoir, drawn = kind(**(inherited | dict(settings))), kind().mask_sources()[0]
    layers = (
        resolve(replace(parameters, reservoir=reservoir)).reservoir.get_params().get("layers", 1)
    )
    names = [f"mask{layer}" for layer in range(whole_number("layers", layers, least=1))]
    if not found or not found.keys() <= set(names):
        held = ", ".join(found) or "none of them"
        raise InputError(
            f"{path}: {len(names)} layers take mask0 to {names[-1]}, but it holds {held}"
        )
    return replace(
        parameters, reservoir=reservoir.with_settings(masks=[found.get(n, drawn) for n in names])
    )


def _read_archive(path: Path) -> dict[str, Floats]:
    """The entries ``mask0``, ``mask1`` and so on, and any ``node_bias``."""
    if not path.is_file():
        raise InputError(
            f"{path}: no such file; a mask is {', '.join(defaults.MASKS)}, an array or an .npz file"
        )
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
            return {n: archive[n] for n in archive if re.fullmatch(r"mask\d+|node_bias", n)}
    except (zipfile.BadZipFile, zlib.error, EOFError, ValueError) as error:
        raise InputError(f"{path}: not an .npz file of plain arrays ({error})") from None


def _inherited_settings(
    saved: Fitted, kind: type[Reservoir], settings: Settings, *, is_calibrated: bool
) -> dict[str, object]:
    """Masks that were tuned suit the settings that they were tuned with."""
    if not isinstance(saved.setup.reservoir, kind):
        return {}
    kept: dict[str, object] = saved.setup.reservoir.get_params()
    if settings.get("layers", kept.get("layers")) != kept.get("layers"):
        kept = {name: value for name, value in kept.items() if not isinstance(value, list | tuple)}
    # A slot that was matched to a simulated fibre does not suit a measured one.
    is_moved = (
        is_calibrated and isinstance(saved, FittedRegressor) and not saved.setup.site.calibration
    )
    if is_moved or "samples_per_node" in settings:
        kept = {name: v for name, v in kept.items() if name not in ("samples_per_node", "settle")}
    return kept
