"""Finds a shot in a trace: its start, and the ratio of the two clocks all the way along."""

from dataclasses import dataclass

import numpy as np

from luxloop.boards.instruments import markers
from luxloop.boards.instruments.shot import SHORTEST_GAP, Shot
from luxloop.spec.arrays import Floats
from luxloop.spec.errors import BoardError

# As shares of the rate: how far the clocks may be from their stated ratio, and how far it may move.
_CLOCK_ERROR, _WANDER = 1e-3, 2e-5
_SLACK = 24  # generator samples
_LONGEST_ECHO = 1 << 16
# A weaker match to another shot's marker may be chance.
_SURE_MATCH = 0.25


class TraceError(BoardError):
    """A trace that cannot be used. The message names the cause."""


class NoMarkerError(TraceError):
    """A trace that shows no sign of any shot."""


class LostMarkerError(TraceError):
    """A trace that holds a shot's first marker, but not a later one."""


@dataclass(frozen=True, eq=False)
class Alignment:
    """``answers`` are those to the shot's markers, and ``ratio`` is that of the stated rates."""

    shot: Shot
    ratio: float
    answers: list[markers.Answer]

    def place(self, sample: float, edge: float = -0.5) -> float:
        """Where in the trace a generator sample is answered.

        ``edge`` is the time, from the middle of a marker's first sample, at which the answer to
        that is taken to have half risen. Between two markers, both clocks are taken to be steady.
        """
        index, step = self._stretch(sample)
        return self.answers[index].edge + step * (sample - edge - self.shot.markers[index])

    def step(self, sample: float) -> float:
        """The trace's samples to one of the generator's, as measured near ``sample``."""
        return self._stretch(sample)[1]

    def _stretch(self, sample: float) -> tuple[int, float]:
        starts = self.shot.markers
        index = int(np.searchsorted(starts[1:-1], sample, "right"))
        passed = self.answers[index + 1].edge - self.answers[index].edge
        return index, passed / (starts[index + 1] - starts[index])


def align(shot: Shot, trace: Floats, rate: float) -> Alignment:
    """``rate`` is the trace's, as stated. Raises `TraceError` unless it holds the whole shot."""
    ratio = rate / shot.setting.rate
    if ratio < 1 - _CLOCK_ERROR:
        raise TraceError(
            f"the trace is too slow: it has {rate:.6g} samples a second, and the generator "
            f"{shot.setting.rate:.6g}. Record at {1.5 * shot.setting.rate:.6g} or more"
        )
    needed = shot.markers[-1] - shot.markers[0] + markers.LENGTH
    if len(trace) < ratio * needed * (1 - _CLOCK_ERROR):
        raise _cut_short(shot, f"it lasts {len(trace) / rate:.6g} s")
    found = [_first_marker(shot, trace, ratio)]
    for index, distance in enumerate(np.diff(shot.markers), 1):
        expected, reach = found[-1].place + ratio * distance, distance * _CLOCK_ERROR + _SLACK
        near = _later_markers(
            shot, trace, ratio, expected - ratio * reach, expected + ratio * reach
        )
        if near:
            found.append(max(near, key=lambda each: each.strength))
        elif expected + ratio * (reach + markers.LENGTH) > len(trace):
            early = shot.seconds - shot.markers[0] / shot.setting.rate
            early -= (len(trace) - found[0].place) / rate
            raise _cut_short(shot, f"it ends {early:.3g} s before the waveform does")
        else:
            raise LostMarkerError(
                f"marker {index + 1} of {len(shot.markers)} is missing from the trace: the "
                "waveform was cut short, samples were lost, a sample rate is over 0.1 % off, or "
                "the loop oscillates"
            )
    _check_not_an_echo(shot, trace, ratio, found[-1])
    step = (found[-1].place - found[0].place) / (shot.markers[-1] - shot.markers[0])
    places = [each.place for each in found]
    # The second fit starts at the edge that the first found, so every marker is fitted alike.
    for _ in range(2):
        answers = [markers.measure(trace, ratio, place, step) for place in places]
        places = [each.edge for each in answers]
        step = (places[-1] - places[0]) / (shot.markers[-1] - shot.markers[0])
    distances = np.diff(shot.markers)
    slips = np.diff(places) / step - distances
    if (np.abs(slips) > 1 + _WANDER * distances).any():
        raise TraceError(
            f"the trace is not one unbroken record: it slips by {np.abs(slips).max():.1f} of the "
            "generator's samples between two markers"
        )
    return Alignment(shot, ratio, answers)


def align_roughly(shot: Shot, trace: Floats, rate: float, *, by_marker: bool) -> Alignment:
    """For a loop that drowns the markers: at the stated rates, from the first marker or sample."""
    ratio = rate / shot.setting.rate
    place = _first_marker(shot, trace, ratio).place if by_marker else ratio * shot.markers[0]
    first = markers.measure(trace, ratio, place, ratio)
    edges = first.edge + ratio * (np.array(shot.markers) - shot.markers[0])
    return Alignment(shot, ratio, [first._replace(edge=edge) for edge in edges])


def _first_marker(shot: Shot, trace: Floats, ratio: float) -> markers.Sighting:
    others = []
    for each in markers.sightings(trace, ratio, 0, len(trace)):
        if each.is_named(shot.marker_name(0)) and each.place >= ratio * SHORTEST_GAP:
            return each
        others += [each] * bool(each.match > _SURE_MATCH)
    if any(each.is_named(shot.marker_name(index)) for each in others for index in (0, 1)):
        raise _cut_short(shot, "it starts after the waveform does")
    if others:
        raise TraceError(
            "the trace is of another shot: load this shot's waveform, and record it again"
        )
    raise NoMarkerError(
        "the trace holds no marker, so it is not of this shot. Check that the generator's output "
        "and the light are on, that this is the detector's channel, that the loop does not "
        f"oscillate, and that the generator ran at {shot.setting.rate:.9g} samples a second and "
        f"the oscilloscope at {ratio * shot.setting.rate:.9g}"
    )


def _later_markers(
    shot: Shot, trace: Floats, ratio: float, first: float, last: float
) -> list[markers.Sighting]:
    seen = markers.sightings(trace, ratio, first, last)
    return [each for each in seen if each.is_named(shot.marker_name(1))]


def _check_not_an_echo(shot: Shot, trace: Floats, ratio: float, last: markers.Sighting) -> None:
    """A trace that missed the first marker may hold its echo, and all would be a round trip out."""
    reach = min(shot.markers[-1] - shot.markers[-2] - markers.LENGTH, _LONGEST_ECHO)
    earlier = _later_markers(shot, trace, ratio, last.place - ratio * reach, last.place)
    if any(
        each.strength > last.strength and each.place < last.place - ratio * _SLACK
        for each in earlier
    ):
        raise _cut_short(shot, "it starts after the waveform does, or samples were lost")


def _cut_short(shot: Shot, how: str) -> TraceError:
    return TraceError(
        f"the trace is cut short: {how}. It must hold all {shot.seconds:.6g} s of the waveform"
    )
