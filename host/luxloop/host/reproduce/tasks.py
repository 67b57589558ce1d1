"""The benchmarks of a reproduction, each split into tuning data and test data."""

import os
import re
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from luxloop.host.audio.augmentation.mixer import Mixer
from luxloop.host.audio.augmentation.noise import Noise
from luxloop.host.data.audio.speech import noisy_features
from luxloop.host.data.dataset import Dataset
from luxloop.host.data.inputs import is_by_frame
from luxloop.host.data.load import DataSource, load_dataset, load_tuning_set
from luxloop.host.evaluation.classification import Classification
from luxloop.host.learning.fitted.classifier import FittedClassifier
from luxloop.host.learning.inputs.recordings import front_end_of
from luxloop.host.learning.running.runner import check_runs
from luxloop.host.learning.settings.setup import Setup
from luxloop.host.search.run_folder import Record
from luxloop.host.search.splits import Splits
from luxloop.spec.errors import InputError

DIGITS, NOISY_DIGITS, VOWELS, WAVEFORM = "digits", "digits-3dB", "vowels", "waveform"
TITLES = {
    DIGITS: "Digits",
    NOISY_DIGITS: "Digits in babble at 3 dB",
    VOWELS: "Japanese Vowels",
    WAVEFORM: "Waveform",
}
BABBLE = Noise(snr=3)

WordSplits = Splits[Dataset, FittedClassifier]

_TAKES = 10  # of each word by each speaker, in both papers
_TI46_SPEAKER = re.compile(r"[fm][1-8]")


@dataclass(frozen=True, eq=False)
class Benchmark:
    """A task and its splits. ``name`` is safe in a path; ``source`` may be the user's text."""

    name: str
    source: str
    splits: WordSplits

    def describe(self) -> Record:
        train, test = self.splits.tested.train, self.splits.tested.test
        speakers = [] if train.speakers is None else np.unique(train.speakers).tolist()
        return {
            "source": self.source,
            "searched_on": self.splits.description,
            "tested_by": self.splits.tested.protocol,
            "test_count": len(test or train),
            "is_ti46": bool(speakers) and all(_TI46_SPEAKER.fullmatch(str(s)) for s in speakers),
            "is_audio": _is_audio(train),
            "notes": list(train.notes),
        }

    def check(self, setup: Setup) -> None:
        """Raise now if ``setup`` cannot run on this data."""
        self.splits.tested.check(setup)
        check_runs(setup, self.splits.tuning.x)

    def fingerprint(self) -> str:
        return self.splits.tested.fingerprint(self.splits.tuning, *self.splits.tested.parts)


def _splits(train: Dataset, test: Dataset | None, tuning: Dataset | None, folds: int) -> WordSplits:
    """Test on ``test``, or without it by cross-validation in ``folds``."""
    return Splits.of(Classification(train, test, None if test else folds), tuning)


def built_in(name: str) -> Benchmark:
    """Load a built-in data set, with its own split."""
    train, test = load_dataset(name)
    return Benchmark(name, name, Splits.of(Classification(train, test)))


def spoken_digits(
    source: DataSource, *, speakers: int, folds: int, noisy: bool, babble: Noise = BABBLE
) -> list[Benchmark]:
    """Load the clean words and, if ``noisy`` and they are audio, the same words in babble."""
    train, test = load_dataset(source, denoise=False)
    if train.y is not None and is_by_frame(train.y):
        raise InputError(f"{source}: has a label for each frame, but words need one each")
    tuning = load_tuning_set(source, denoise=False)
    if tuning:
        splits = _splits(train, None, tuning, folds)
    else:
        corpus = train.joined(test) if test else train
        splits = _split_as_in_papers(corpus, speakers, folds) or _splits(train, test, None, folds)
    clean = Benchmark(DIGITS, os.fspath(source), splits)
    if not (noisy and _is_audio(train)):
        return [clean]
    if tuning:
        words = load_dataset(source, noise=babble, denoise=False)[0]
        splits = _splits(words, None, load_tuning_set(source, noise=babble, denoise=False), folds)
    else:
        splits = _add_babble(splits, folds, babble)
    return [clean, replace(clean, name=NOISY_DIGITS, splits=splits)]


def _split_as_in_papers(corpus: Dataset, speakers: int, folds: int) -> WordSplits | None:
    """Split the first speakers' takes of each word: ten to test, ten to tune. None if too few."""
    if corpus.speakers is None or corpus.y is None:
        return None
    chosen = np.unique(corpus.speakers)[:speakers].tolist()
    pairs = list(zip(corpus.speakers.tolist(), corpus.y.tolist(), strict=True))
    counts: Counter[tuple[object, object]] = Counter()
    takes = np.empty(len(corpus), np.intp)
    for index, pair in enumerate(pairs):
        takes[index] = counts[pair]
        counts[pair] += 1
    words = {word for _, word in pairs}
    if any(counts[speaker, word] < 2 * _TAKES for speaker in chosen for word in words):
        return None
    note = f"Of {', '.join(map(str, chosen))}, the first {_TAKES} takes of each word are tested."
    spoken = np.isin(corpus.speakers, chosen)
    corpus = replace(corpus, folds=takes % _TAKES * folds // _TAKES, notes=(*corpus.notes, note))
    tested, tuning = (
        corpus.take(np.flatnonzero(spoken & (takes // _TAKES == part))) for part in range(2)
    )
    return _splits(tested, None, tuning, folds)


def _add_babble(clean: WordSplits, folds: int, babble: Noise) -> WordSplits:
    """Mix babble into every split. It is made of tuning recordings, never of test ones."""
    front_end = front_end_of(clean.tested.train.x[0])
    assert front_end is not None
    mixer = Mixer(babble, front_end, [Path(name) for name in clean.tuning.names])

    def mix(data: Dataset, part: str) -> Dataset:
        paths = [Path(name) for name in data.names]
        return replace(data, x=list(noisy_features(front_end, paths, mixer, part)))

    train = mix(clean.tested.train, "train")
    tuning = train if clean.tuning is clean.tested.train else mix(clean.tuning, "tuning")
    test = clean.tested.test and mix(clean.tested.test, "test")
    task = Classification(train, test, None if test else folds)
    return Splits(task, tuning, task, clean.description)


def _is_audio(data: Dataset) -> bool:
    return front_end_of(data.x[0]) is not None
