"""Splits data so that a search never sees what its result is tested on."""

from dataclasses import dataclass
from typing import Any, Generic

from luxloop.host.evaluation.task import Data, Model, Task


@dataclass(frozen=True)
class Splits(Generic[Data, Model]):
    """A search sees ``tuning``, errors come from ``tested``, and the final model fits ``whole``."""

    whole: Task[Data, Model]
    tuning: Data
    tested: Task[Data, Model]
    description: str

    @classmethod
    def of(cls, task: Task[Data, Model], tuning: Data | None = None) -> "Splits[Data, Model]":
        """Split the data of ``task``. Any ``tuning`` data is what the search sees."""
        return cls(task, *task.for_search(tuning))


AnySplits = Splits[Any, Any]
