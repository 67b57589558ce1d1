"""The form that all data takes once it is read."""

from dataclasses import dataclass, field

import numpy as np

from luxloop.host.data.inputs import label_array
from luxloop.host.data.wording import abridge
from luxloop.spec.arrays import Floats, Indices, Labels
from luxloop.spec.errors import InputError


@dataclass(frozen=True, repr=False)
class Dataset:
    """Sequences, with whatever is known about each.

    Attributes
    ----------
    x : one ``(frames, channels)`` array for each sequence.
    y : their labels, or None if the data has none. Each may be an array, with a label a frame.
    names : where each came from, for messages and reports.
    speakers : who spoke each, if known.
    folds : the fold of each, if the data set prescribes its own cross-validation.
    channels : the name of each channel, if the format has any.
    notes : what the user should know about how the data was read.
    broken : a message for each recording that could not be read, and was left out.
    """

    x: list[Floats]
    y: Labels | None
    names: list[str] = field(default_factory=list)
    speakers: Labels | None = None
    folds: Indices | None = None
    channels: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    broken: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        object.__setattr__(self, "x", list(self.x))
        if self.y is not None and not isinstance(self.y, np.ndarray):
            object.__setattr__(self, "y", label_array(self.y))
        if not len(self.names):
            object.__setattr__(self, "names", [f"sequence {n}" for n in range(len(self.x))])

    def __len__(self) -> int:
        return len(self.x)

    def __repr__(self) -> str:
        facts = [f"{len(self):,} sequences"]
        if self.x:
            lengths = dict.fromkeys(f"{pick(map(len, self.x)):,}" for pick in (min, max))
            facts += [f"{' to '.join(lengths)} frames", f"{np.size(self.x[0][:1])} channels"]
        for name, values in (("classes", self.y), ("speakers", self.speakers)):
            if values is not None and len(values):
                facts.append(f"{len(set(np.hstack(list(values)).tolist()))} {name}")
        return f"<Dataset: {', '.join(facts)}>"

    def take(self, indices: Indices) -> "Dataset":
        """The sequences at ``indices``, in that order."""
        return Dataset(
            x=[self.x[index] for index in indices],
            y=None if self.y is None else self.y[indices],
            names=[self.names[index] for index in indices],
            speakers=None if self.speakers is None else self.speakers[indices],
            folds=None if self.folds is None else self.folds[indices],
            channels=self.channels,
            notes=self.notes,
            broken=self.broken,
        )

    def check_channels(self, expected: tuple[str, ...], *, source: object, of: object) -> None:
        """Refuse channels that are named, but not as they are in the data ``of``."""
        if self.channels and expected and self.channels != expected:
            unmatched = sorted(set(self.channels) ^ set(expected))
            raise InputError(
                f"{source}: its channel columns differ from those of {of}; "
                f"only one of the two has {abridge(map(repr, unmatched))}"
            )

    def without(self, indices: Indices) -> "Dataset":
        """All sequences but those at ``indices``."""
        return self.take(np.setdiff1d(np.arange(len(self)), indices))

    def joined(self, other: "Dataset") -> "Dataset":
        """These sequences and then those of ``other``, with what is known of them all."""

        def both(first: Labels | None, second: Labels | None) -> Labels | None:
            return None if first is None or second is None else np.concatenate([first, second])

        return Dataset(
            x=[*self.x, *other.x],
            y=both(self.y, other.y),
            names=[*self.names, *other.names],
            speakers=both(self.speakers, other.speakers),
            channels=self.channels if self.channels == other.channels else (),
            notes=tuple(dict.fromkeys([*self.notes, *other.notes])),
            broken=self.broken + other.broken,
        )
