"""Ready-made cochleagrams of TI-46: one `.mat` file for each sequence."""

import re
from pathlib import Path

import numpy as np

from luxloop.host.audio.cochlea.cochleagram import Cochleagram
from luxloop.host.data.dataset import Dataset
from luxloop.host.data.formats.pieces import DataPart
from luxloop.spec.errors import InputError
from luxloop.tables.arrays import Arrays, as_floats

_NAME = re.compile(r"s(?P<speaker>[0-9]+)_u(?P<take>[0-9]{1,9})_d(?P<digit>[0-9]+)\.mat", re.I)


def has_ti46_name(path: Path) -> bool:
    """Whether the file is named like ``s1_u1_d0.mat``."""
    return _NAME.fullmatch(path.name) is not None


def read_cochleagram(arrays: Arrays, need_labels: bool) -> list[DataPart]:
    """Read ``spec``, which is channels by frames. The file's name gives all the rest."""
    path = arrays.path
    spec = as_floats(arrays["spec"].T, f"{path}, array 'spec'")
    if spec.ndim != 2:
        raise InputError(f"{path}: 'spec' has shape {spec.T.shape}, not (channels, frames)")
    name = _NAME.fullmatch(path.name)
    if need_labels and not name:
        raise InputError(f"{path}: no label; name it like s1_u1_d0.mat (speaker, take, digit)")
    data = Dataset(
        x=[Cochleagram(spec, None)],
        y=np.array([name["digit"]]) if name else None,
        names=[str(path)],
        speakers=np.array([name["speaker"]]) if name else None,
        folds=np.array([int(name["take"])], dtype=np.intp) if name else None,
    )
    return [DataPart(path, data)]
