"""Host software: data, drivers, reservoirs and readouts.

Names are imported on first use, so that the command line starts without NumPy or scikit-learn.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from luxloop.boards.opening import open_board as open_board
    from luxloop.driver.calibration import Calibration as Calibration
    from luxloop.host.audio.front_end import FrontEnd as FrontEnd
    from luxloop.host.audio.noise import Noise as Noise
    from luxloop.host.data.dataset import Dataset as Dataset
    from luxloop.host.data.export import export_states as export_states
    from luxloop.host.data.load import load_dataset as load_dataset
    from luxloop.host.data.load import load_inputs as load_inputs
    from luxloop.host.data.load import load_tuning_set as load_tuning_set
    from luxloop.host.data.series import Series as Series
    from luxloop.host.data.series import load_series as load_series
    from luxloop.host.lab.calibration import calibrate as calibrate
    from luxloop.host.lab.scope import scope as scope
    from luxloop.host.learning.classifier import ReservoirClassifier as ReservoirClassifier
    from luxloop.host.learning.clock import match_clock as match_clock
    from luxloop.host.learning.evaluation import evaluate as evaluate
    from luxloop.host.learning.regressor import ReservoirRegressor as ReservoirRegressor
    from luxloop.host.learning.reservoirs import CellularReservoir as CellularReservoir
    from luxloop.host.learning.reservoirs import DelayReservoir as DelayReservoir
    from luxloop.host.learning.reservoirs import EchoStateReservoir as EchoStateReservoir
    from luxloop.host.learning.reservoirs import NoReservoir as NoReservoir
    from luxloop.host.learning.series_evaluation import evaluate_series as evaluate_series
    from luxloop.host.search.run_folder import read_run as read_run
    from luxloop.host.search.tuning import tune as tune
    from luxloop.physics.bench import Bench as Bench
    from luxloop.physics.bench import Chip as Chip
    from luxloop.support.progress import show_progress as show_progress

_HOMES = {
    "Bench": "luxloop.physics.bench",
    "Calibration": "luxloop.driver.calibration",
    "CellularReservoir": ".learning.reservoirs",
    "Chip": "luxloop.physics.bench",
    "Dataset": ".data.dataset",
    "DelayReservoir": ".learning.reservoirs",
    "EchoStateReservoir": ".learning.reservoirs",
    "FrontEnd": ".audio.front_end",
    "NoReservoir": ".learning.reservoirs",
    "Noise": ".audio.noise",
    "ReservoirClassifier": ".learning.classifier",
    "ReservoirRegressor": ".learning.regressor",
    "Series": ".data.series",
    "calibrate": ".lab.calibration",
    "evaluate": ".learning.evaluation",
    "evaluate_series": ".learning.series_evaluation",
    "export_states": ".data.export",
    "load_dataset": ".data.load",
    "load_inputs": ".data.load",
    "load_series": ".data.series",
    "load_tuning_set": ".data.load",
    "match_clock": ".learning.clock",
    "open_board": "luxloop.boards.opening",
    "read_run": ".search.run_folder",
    "scope": ".lab.scope",
    "show_progress": "luxloop.support.progress",
    "tune": ".search.tuning",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_HOMES[name], __name__), name)


def __dir__() -> list[str]:
    return __all__
