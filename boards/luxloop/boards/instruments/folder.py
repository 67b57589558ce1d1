"""Any instruments, through files: a folder for each shot, with its waveform and then its trace."""

import re
import sys
import time
import warnings
from collections import Counter
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from luxloop.boards.instruments import recorded
from luxloop.boards.instruments.alignment import NoMarkerError, TraceError
from luxloop.boards.instruments.cutting import Result
from luxloop.boards.instruments.note import SETTINGS, describe, note_text, write_shot
from luxloop.boards.instruments.settings import check_names, reading_settings
from luxloop.boards.instruments.shot import Shot
from luxloop.boards.instruments.source import Cutter, TraceSource
from luxloop.boards.instruments.waiting import TraceNeededError
from luxloop.spec.checks import positive_number
from luxloop.spec.errors import InputError, LuxloopWarning
from luxloop.support.files import check_writable, write_atomically
from luxloop.tables.trace import read_trace

_MEMORY = 16_000_000
_SHOT = re.compile(r"shot-(\d+)-([0-9a-f]{8})")
_UNFINISHED = (".part", ".partial", ".tmp", ".crdownload")
_POLL = 1.0  # seconds
_STALE_HOURS = 12
_TEMPLATE = f"""\
# The most samples that the generator holds, and that the oscilloscope can record in one go.
# max_samples = {_MEMORY:_}

# The oscilloscope's samples a second, for traces that have no times.
# scope_rate = 500e6

# The detector's column, if several of a trace's columns follow the generator.
# channel = "CH1"
"""


class Folder(TraceSource):
    """What it has recorded stays, so no pass is asked for twice."""

    def __init__(self, path: Path) -> None:
        super().__init__()
        if path.exists() and not path.is_dir():
            raise InputError(f"{path}: is a file, and files: needs a folder")
        self._path = path
        self.refresh()

    def refresh(self) -> None:
        self._loaded: dict[Path, dict[str, Result]] = {}
        self.memory, _, _ = self._settings()
        stored = sorted(self._path.glob(f"shot-*/{recorded.RESULTS}"))
        self._index = {key: path.parent for path in stored for key in recorded.read_keys(path)}

    def check(self, rate: float) -> str:
        check_writable(self._path / SETTINGS)
        return f"{self._path}, {super().check(rate)}"

    def keep(self, results: Mapping[str, Result], uses: Counter[str]) -> None:
        """They are on disk already."""

    def recall(self, key: str) -> Result | None:
        if (folder := self._index.get(key)) is None:
            return None
        if folder not in self._loaded:
            stored = folder / recorded.RESULTS
            self._loaded[folder] = recorded.read_results(stored, _trace_in(folder))
            if time.time() - stored.stat().st_mtime > 3600 * _STALE_HOURS:
                warnings.warn(
                    f"{self._path}: traces that are over {_STALE_HOURS} hours old were used again: "
                    "name a new folder if the bench has changed since",
                    LuxloopWarning,
                    stacklevel=1,
                )
        return self._loaded[folder].get(key)

    def take(self, shot: Shot, cut: Cutter) -> dict[str, Result]:
        folder, waits = self._folder_of(shot), sys.stdin is not None and sys.stdin.isatty()
        if (trace := _trace_in(folder)) is None:
            facts = describe(shot, folder)
            write_shot(shot, facts)
            if not (self._path / SETTINGS).exists():
                with write_atomically(self._path / SETTINGS) as file:
                    file.write(_TEMPLATE.encode())
            if not waits:
                again = "\nThen run the same command again. It goes on from here."
                raise TraceNeededError(note_text(facts) + again, facts)
            print(
                f"{note_text(facts)}\nWaiting for the trace. Ctrl-C loses nothing.", file=sys.stderr
            )
            trace = _await_trace(folder, None)
        while True:
            state, origin = _state(trace), recorded.fingerprint(trace)
            try:
                results = self._cut(trace, cut)
                break
            except InputError as error:
                if not waits:
                    raise
                print(f"{error}\nWaiting for a new trace.", file=sys.stderr)
                trace = _await_trace(folder, state)
        recorded.write_results(folder / recorded.RESULTS, results, origin)
        self._index |= dict.fromkeys(results, folder)
        self._loaded[folder] = results
        return results

    def _folder_of(self, shot: Shot) -> Path:
        shots = [
            match for each in self._path.glob("shot-*") if (match := _SHOT.fullmatch(each.name))
        ]
        number = max((int(match[1]) for match in shots), default=0) + 1
        known = (match[0] for match in shots if match[2] == shot.name[:8])
        return self._path / next(known, f"shot-{number:03}-{shot.name[:8]}")

    def _settings(self) -> tuple[int, float | None, str | None]:
        """The generator's memory; the oscilloscope's rate and the detector's column, if stated."""
        if not (self._path / SETTINGS).exists():
            return _MEMORY, None, None
        with reading_settings(self._path / SETTINGS) as given:
            check_names(given, ("max_samples", "scope_rate", "channel"))
            memory = int(positive_number("max_samples", given.get("max_samples", _MEMORY)))
            rate, channel = given.get("scope_rate"), given.get("channel")
            rate = None if rate is None else positive_number("scope_rate", rate)
            return memory, rate, None if channel is None else str(channel)

    def _cut(self, path: Path, cut: Cutter) -> dict[str, Result]:
        """Of several channels, the detector's is the one that holds the markers."""
        _, stated_rate, channel = self._settings()
        trace, settings = read_trace(path, channel=channel), self._path / SETTINGS
        if (rate := trace.sample_rate or stated_rate) is None:
            raise InputError(
                f"{path}: has no times, so its sample rate is unknown: save it with a column of "
                f"times in seconds, or set scope_rate in {settings}"
            )
        found: dict[str, dict[str, Result] | TraceError] = {}
        for name, samples in zip(trace.channels, trace.samples.T, strict=True):
            try:
                found[name] = cut(np.ascontiguousarray(samples, np.float64), rate)
            except TraceError as error:
                found[name] = error
        marked = {name: each for name, each in found.items() if not isinstance(each, NoMarkerError)}
        if len(marked) > 1 and any(isinstance(each, dict) for each in marked.values()):
            raise InputError(
                f"{path}: the channels {' and '.join(marked)} all follow the generator: name the "
                f"detector's as channel in {settings}"
            )
        if isinstance(outcome := next(iter((marked or found).values())), TraceError):
            raise InputError(f"{path}: {outcome}") from outcome
        return outcome


def _trace_in(folder: Path) -> Path | None:
    traces = [
        each
        for each in sorted(folder.glob("*.*"))
        if each.stem.casefold() == "trace" and each.suffix.casefold() not in _UNFINISHED
    ]
    if len(traces) > 1:
        raise InputError(f"{folder}: holds both {traces[0].name} and {traces[1].name}: keep one")
    return traces[0] if traces else None


def _state(trace: Path) -> tuple[Path, int, int]:
    status = trace.stat()
    return trace, status.st_size, status.st_mtime_ns


def _await_trace(folder: Path, refused: tuple[Path, int, int] | None) -> Path:
    """A trace other than the ``refused`` one, once it has stopped growing."""
    last = None
    while True:
        time.sleep(_POLL)
        try:
            state = (trace := _trace_in(folder)) and _state(trace)
        except FileNotFoundError:  # it is being replaced
            state = None
        if state and state == last and state != refused:
            return state[0]
        last = state
