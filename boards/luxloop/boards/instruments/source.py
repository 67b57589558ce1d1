"""Where a board's traces come from."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Mapping

from luxloop.boards.instruments.cutting import Result
from luxloop.boards.instruments.shot import Shot
from luxloop.spec.arrays import Floats

# From a trace and its sample rate to the results of a shot's passes, by key.
Cutter = Callable[[Floats, float], dict[str, Result]]


class TraceSource(ABC):
    """Plays shots.

    Attributes
    ----------
    memory : the most samples in a waveform.
    has_attenuator : whether anything, or anyone, sets the attenuator.
    """

    memory: int
    has_attenuator = True

    def __init__(self) -> None:
        self._ahead: dict[str, Result] = {}
        self._uses: Counter[str] = Counter()

    @abstractmethod
    def take(self, shot: Shot, cut: Cutter) -> dict[str, Result]:
        """Set the attenuator, play the shot, and cut its trace."""

    def keep(self, results: Mapping[str, Result], uses: Counter[str]) -> None:
        """Hold results that were recorded ahead, in place of any others, for so many uses."""
        self._ahead, self._uses = dict(results), uses

    def recall(self, key: str) -> Result | None:
        """A result that need not be played. A live bench plays a pass anew once it is used up."""
        self._uses[key] -= key in self._ahead
        if self._uses[key] > 0:
            return self._ahead[key]
        del self._uses[key]
        return self._ahead.pop(key, None)

    def refresh(self) -> None:  # noqa: B027
        """Forget whatever the user may have changed since the last job."""

    def check(self, rate: float) -> str:
        """For ``doctor``: what it is. Nothing is played."""
        return f"up to {self.memory:,} samples a shot, at {rate:.9g} a second"
