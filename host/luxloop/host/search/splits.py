"""Which data a search may see. It never sees any that is tested on."""

from dataclasses import dataclass
from typing import Any, Generic

from luxloop.host.evaluation.task import Data, Model, Task


@dataclass(frozen=True)
class Splits(Generic[Data, Model]):
    """A search sees ``tuning``, errors come from ``tested``, and the model learns ``whole``."""

    whole: Task[Data, Model]
    tuning: Data
    tested: Task[Data, Model]
    description: str

    @classmethod
    def of(cls, task: Task[Data, Model], tuning: Data | None = None) -> "Splits[Data, Model]":
        return cls(task, *task.for_search(tuning))

    def fingerprints(self) -> tuple[str, str]:
        """Of the data that is searched on, and of that which the errors come from."""
        return self.tested.fingerprint(self.tuning), self.tested.fingerprint(*self.tested.parts)


AnySplits = Splits[Any, Any]
