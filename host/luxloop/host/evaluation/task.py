"""What labels and series have in common: held-out data, a metric, and simple rivals."""

from __future__ import annotations

import math
import warnings
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Generic, TypeVar

from luxloop.host.data.dataset import Dataset
from luxloop.host.data.series import Series
from luxloop.host.evaluation.metrics import Metric
from luxloop.host.learning.files.parameters import Fitted
from luxloop.host.learning.fitted.classifier import augmented_inputs
from luxloop.host.learning.inputs.layouts import Columns
from luxloop.host.learning.linear.targets import Targets
from luxloop.host.learning.readouts import Readout
from luxloop.host.learning.reservoirs import NoReservoir
from luxloop.host.learning.running.feature_map import OnFarInput
from luxloop.host.learning.running.runner import open_runner
from luxloop.host.learning.settings.setup import Parameters, Setup
from luxloop.physics.experiment import Experiment
from luxloop.spec.arrays import Floats, Labels
from luxloop.spec.errors import DataWarning, SequenceError

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Data = TypeVar("Data", bound=Dataset | Series)
Model = TypeVar("Model", bound=Fitted)
# What `Board.run` is given.
Job = tuple[Experiment, Sequence[Floats]]
# Figures by their names in JSON.
Summary = dict[str, Any]


@dataclass(frozen=True, eq=False)
class Control:
    """Something to compare a model with: what it is in words, and its predictions for each seed."""

    description: str
    predictions: list[Labels] = field(repr=False)


@dataclass(frozen=True, eq=False)
class SearchData:
    """What a search sees. The sequences after the first ``searched`` are for early stopping."""

    sequences: list[Floats]
    y: Labels | list[Floats] | None
    searched: int


@dataclass(frozen=True)
class DescentRecipe:
    """How gradient descent goes on one kind of data.

    Attributes
    ----------
    rate : Adam's, in units of a mask's rms weight. It rises over ``warm_up`` steps, and has fallen
        to half after ``halving`` of them.
    input_noise : in standard deviations: what keeps masks from learning the data by heart.
    fitted_share : of a batch, what fits the readout that the rest scores; or 1, to score the fit.
    """

    rate: float
    steps_a_check: int
    input_noise: float = 0.0
    fitted_share: float = 1.0
    warm_up: int = 1
    halving: float = math.inf

    def rate_at(self, step: int) -> float:
        return self.rate * min(step / self.warm_up, 1) / (1 + (step / self.halving) ** 2)


class Task(ABC, Generic[Data, Model]):
    """Training data, and what is held out from it.

    Attributes
    ----------
    train, test : the data; with no ``test``, ``train`` is cross-validated.
    targets : the right answers to what is scored.
    protocol : how that was held out, in words.
    metric : what the error is.
    descent : how masks are trained for it.
    """

    train: Data
    test: Data | None
    folds: int | str | None = None
    targets: Labels
    protocol: str
    metric: Metric
    descent: ClassVar[DescentRecipe]

    @property
    def parts(self) -> list[Data]:
        return [part for part in (self.train, self.test) if part is not None]

    def load_into_memory(self, setup: Setup) -> None:
        """Read in all that training will need, for workers on other machines."""

    @abstractmethod
    def resolve(self, parameters: Parameters, design_data: Data | None = None) -> Setup:
        """The setup for this task. Any ``design_data`` chooses the reservoir's design."""

    @abstractmethod
    def check(self, setup: Setup) -> None:
        """Raise `InputError` unless ``setup`` can run on all the data. Nothing is played."""

    @abstractmethod
    def fit(self, setup: Setup) -> Model:
        """Train on all of ``train``."""

    @abstractmethod
    def held_out(self, setup: Setup) -> tuple[Labels, Model]:
        """Train and test: the predictions for `targets`, and the model that was trained last."""

    @abstractmethod
    def jobs(self, setup: Setup) -> list[Job]:
        """All that `held_out` will give the board."""

    @abstractmethod
    def rivals(self, setup: Setup) -> dict[str, Control]:
        """The simple methods with no reservoir, each tuned on training data."""

    def tapped_rival(self, setup: Setup) -> dict[str, Control]:
        """If a reservoir has input taps, the readout on just those: it sees the same history."""
        taps = setup.reservoir.input_taps()
        if taps.count == 1 or isinstance(setup.reservoir, NoReservoir):
            return {}
        rival = NoReservoir(taps=taps.count, tap_spacing=list(taps.spacings), binning=taps.binning)
        predictions, _ = self.held_out(setup.without_reservoir(rival))
        return {"input_taps": Control(f"the same {taps}", [predictions])}

    @abstractmethod
    def details(self, predictions: Sequence[Labels], rival: Labels, model: Model) -> Summary:
        """The figures that only this kind of task has."""

    @abstractmethod
    def figures(
        self, title: str, predictions: Sequence[Labels], rival: Labels, model: Model | None
    ) -> dict[str, Figure]:
        """Plots of a result, by name, with the main one first. Some need the ``model``."""

    @abstractmethod
    def export_states(self, path: Path, model: Model) -> None:
        """Write the states of all the data to a file."""

    @abstractmethod
    def for_search(self, tuning: Data | None) -> tuple[Data, Task[Data, Model], str]:
        """The data that a search may see, the task that tests its result, and the data in words."""

    @abstractmethod
    def search_data(self, tuning: Data, *, holds_out: bool) -> SearchData:
        """``tuning`` as sequences. A search that ``holds_out`` gets a share for early stopping."""

    @abstractmethod
    def search_targets(
        self, setup: Setup, data: SearchData, inputs: Sequence[Floats]
    ) -> tuple[Readout, Targets]:
        """The readout that a search trains on the scaled ``inputs``, and its targets."""

    @abstractmethod
    def fingerprint(self, *parts: Data) -> str:
        """A hash of some data of this kind."""

    @abstractmethod
    def locate(self, data: Data, error: SequenceError) -> str:
        """The message of an error about ``data``, with the place as its user knows it."""

    def warn_of_far_input(self, data: Data) -> OnFarInput:
        """Where the answers are known, even far input can be scored, and is not refused."""

        def warn(error: SequenceError) -> None:
            message = f"{self.locate(data, error)}. It is scored here, but predict would refuse it."
            warnings.warn(message, DataWarning, stacklevel=1)

        return warn


AnyTask = Task[Any, Any]


def planned_jobs(
    setup: Setup, train: Sequence[Floats], test: Sequence[Floats], margin: float
) -> list[Job]:
    """What the board will be given to train on ``train``, and to predict ``test``."""
    with open_runner(setup) as runner:
        mapped, inputs = runner.fit_feature_map(train, Columns(train[0].shape[1]), margin)
    if mapped.experiment is None:
        return []
    batches = [inputs, *augmented_inputs(mapped, train), mapped.clip(mapped.scaler.apply(test))]
    return [(mapped.experiment, job) for batch in batches for job in mapped.taps.jobs(batch)]
