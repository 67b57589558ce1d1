"""Which data a search may see. It never sees any that is tested on."""

from dataclasses import dataclass
from typing import Any

from luxloop.host.evaluation.task import Task


@dataclass(frozen=True)
class Splits:
    """A search sees ``tuning``, errors come from ``tested``, and the model learns ``whole``."""

    whole: Task
    tuning: Any
    tested: Task
    description: str

    @classmethod
    def of(cls, task: Task, tuning: Any = None) -> "Splits":
        return cls(task, *task.for_search(tuning))

    def fingerprints(self) -> tuple[str, str]:
        """Of the data that is searched on, and of that which the errors come from."""
        tested = self.tested
        return tested.fingerprint(self.tuning), tested.fingerprint(*self.tested_parts)

    @property
    def tested_parts(self) -> list[Any]:
        return [part for part in (self.tested.train, self.tested.test) if part is not None]
