"""The form that all data takes once it is read."""

from dataclasses import dataclass

from luxloop.spec.arrays import Floats, Indices, Labels


@dataclass(frozen=True)
class Dataset:
    """Utterances, with whatever is known about each.

    Attributes
    ----------
    x : one ``(frames, channels)`` array for each utterance.
    y : their labels, or None if the data has none.
    names : where each came from, for messages and reports.
    speakers : who spoke each, if known.
    folds : the fold of each, if the data set prescribes its own cross-validation.
    notes : what the user should know about how the data was read.
    """

    x: list[Floats]
    y: Labels | None
    names: list[str]
    speakers: Labels | None = None
    folds: Indices | None = None
    notes: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.x)

    def take(self, indices: Indices) -> "Dataset":
        """The utterances at ``indices``, in that order."""
        return Dataset(
            x=[self.x[index] for index in indices],
            y=None if self.y is None else self.y[indices],
            names=[self.names[index] for index in indices],
            speakers=None if self.speakers is None else self.speakers[indices],
            folds=None if self.folds is None else self.folds[indices],
            notes=self.notes,
        )
