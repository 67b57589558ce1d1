"""What labels and series have in common: held-out data, a metric, and simple rivals."""

from __future__ import annotations

import math
import warnings
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from sklearn.base import clone

from luxloop.host.evaluation.metrics import Metric
from luxloop.host.learning.estimator import ReservoirEstimator
from luxloop.host.learning.reservoirs import NoReservoir
from luxloop.spec.errors import DataWarning, SequenceError

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False)
class Control:
    """Something to compare a model with: what it is in words, and its predictions for each seed."""

    description: str
    predictions: list[Any] = field(repr=False)


@dataclass(frozen=True, eq=False)
class SearchData:
    """What a search sees. The sequences after the first ``searched`` say when to stop."""

    sequences: list[Any]
    y: Any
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


class Task(ABC):
    """Training data, and what is held out from it.

    Attributes
    ----------
    train, test : the data; with no ``test``, ``train`` is cross-validated.
    targets : the right answers to what is scored.
    protocol : how that was held out, in words.
    metric : what the error is.
    descent : how masks are trained for it.
    """

    train: Any
    test: Any
    folds: int | str | None = None
    targets: Any
    protocol: str
    metric: Metric
    descent: ClassVar[DescentRecipe]

    def suit(self, model: Any) -> Any:
        """``model``, with this task's own values for what it leaves unset."""
        return model

    def leave_the_disk(self, model: Any) -> None:  # noqa: B027
        """Read in all that training will need, for workers on other machines."""

    @abstractmethod
    def prepare(self, model: Any) -> Any:
        """As `suit`, once it is known that the model can run on all the data."""

    @abstractmethod
    def fit(self, model: Any) -> Any:
        """Train ``model`` on all of ``train``."""

    @abstractmethod
    def held_out(self, model: Any) -> tuple[Any, Any]:
        """An untrained model's predictions for `targets`, and the model as it was last fitted."""

    @abstractmethod
    def jobs(self, model: Any) -> list[Any]:
        """All that `held_out` will give the board."""

    @abstractmethod
    def rivals(self, model: Any) -> dict[str, Control]:
        """The simple methods with no reservoir, each tuned on training data."""

    def tapped_rival(self, trained: Any) -> dict[str, Control]:
        """If a model has input taps, the readout on just those: it sees the same history."""
        taps = trained.draw_.taps
        if taps.count == 1 or trained.experiment_ is None:
            return {}
        reservoir = NoReservoir(
            taps=taps.count, tap_spacing=list(taps.spacings), binning=taps.binning
        )
        plain = clone(trained).set_params(reservoir=reservoir, ridge=None)
        return {"input_taps": Control(f"the same {taps}", [self.held_out(plain)[0]])}

    @abstractmethod
    def details(self, predictions: Sequence[Any], rival: Any, model: Any) -> dict[str, Any]:
        """Further figures, by their names in JSON."""

    @abstractmethod
    def figures(
        self, title: str, predictions: Sequence[Any], rival: Any, model: Any
    ) -> dict[str, Figure]:
        """Pictures of a result, by name, with the main one first. ``model`` is trained."""

    @abstractmethod
    def export_states(self, path: Path, model: Any) -> None: ...

    @abstractmethod
    def for_search(self, tuning: Any) -> tuple[Any, Task, str]:
        """The data that a search may see, the task that tests its result, and the data in words."""

    @abstractmethod
    def search_data(self, tuning: Any, model: Any, *, holds_out: bool) -> SearchData: ...

    @abstractmethod
    def fingerprint(self, *parts: Any) -> str:
        """A hash of some data of this kind."""

    @abstractmethod
    def place(self, model: Any, data: Any, error: SequenceError) -> str:
        """The message of an error about ``data``, with the place as its user knows it."""

    def _predict(self, model: ReservoirEstimator, x: Any, data: Any) -> Any:
        """Where the answers are known, even wild input can be scored, and is not refused."""
        try:
            return model.predict(x)
        except SequenceError as error:
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", ".*predict would refuse it")
                predictions = model.predict(x, strict=False)
            message = (
                f"{self.place(model, data, error)}. It is scored here, but predict would refuse it."
            )
            warnings.warn(message, DataWarning, stacklevel=1)
            return predictions
