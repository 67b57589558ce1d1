"""The first steps of a calibration, which assume no model: a slope, the direct path, the echo."""

import math

import numpy as np

from luxloop.driver.monitoring.latency import triangle
from luxloop.host.lab.fit_stages import REACH, Scales
from luxloop.host.lab.recorder import Recorder, Recording, state_rms
from luxloop.host.lab.slopes import survey
from luxloop.host.lab.small_signal import AFTER, NEAR, Echo, direct_response, find_echo
from luxloop.physics import step_response
from luxloop.spec.arrays import Floats
from luxloop.spec.errors import BoardError

SILENCE, FITTED = 4096, 8192  # samples
# The attenuator's first setting, and those that follow if the loop is unstable or has no echo.
_FIRST_DECIBELS, _WEAKER, _STRONGER = 20.0, (35.0, 50.0), (10.0, 0.0)
# In samples. Reflections come sooner than the first.
_SURELY_ECHO, _SHORTEST_DELAY = 40, 4
_FAINTEST_FIXED_ECHO = 0.03
# A board with no ADC codes of its own gets this many for the rms of its answer to a usual drive.
_VIRTUAL_RMS = 1200


class FirstLook:
    """Making one plays its recordings.

    Attributes
    ----------
    small, usual, wide : with the attenuator shut: a small drive, a reservoir's, and a wide sweep.
    noise : of a state, in ADC codes, with the attenuator shut.
    direct : the small-signal response, from DAC codes to ADC codes; ``sign`` is that of its peak.
    echo : None if there is neither an attenuator nor an echo.
    decibels : at which the echo was found; None if nothing changes the feedback.
    after : how many taps past its peak a response may have, clear of an echo that cannot be shut.
    """

    def __init__(self, recorder: Recorder) -> None:
        self.recorder = recorder
        middle, unit, lag = survey(recorder)
        # The small drive is played twice over, which shows whether the bench repeats itself.
        half = recorder.longest // 2
        small = np.tile(0.2 * recorder.steps(half, 1, 2, 3) + 0.2 * recorder.steps(half, 24, 96), 2)
        swept = triangle(min(FITTED, recorder.longest))
        low, high = np.clip((recorder.limit * np.array([-1, 1]) - middle) / unit, -REACH, REACH)
        wide = swept * np.where(swept > 0, high, -low) + 0.4 * recorder.steps(len(swept), 8)
        drives = np.zeros(SILENCE), small, recorder.usual(FITTED * 3 // 2), wide
        stimuli = [recorder.stimulus(middle, unit * each, math.inf) for each in drives]
        if recorder.board.has_attenuator:
            stimuli.append(stimuli[1]._replace(decibels=_FIRST_DECIBELS))
        recordings = recorder.record(stimuli)
        if not recorder.board.records_codes:
            recorder.offset = float(recordings[0].answer.mean())
            recorder.scale = _VIRTUAL_RMS / float(recordings[2].answer.std())
            recordings = [each.rescaled(recorder.scale, recorder.offset) for each in recordings]
        silent, self.small, self.usual, self.wide, *weak = recordings
        self.usual.check_clipping()
        self.noise = state_rms(silent.answer)

        self.decibels: float | None = None
        self.direct = direct_response(self.small, lag, AFTER if weak else NEAR)
        echo = self._echo_in(self.small, None, _SURELY_ECHO if weak else NEAR)
        self.echo = echo if echo and abs(echo.gain) > _FAINTEST_FIXED_ECHO else None
        self.after = AFTER
        if weak and (not self.echo or self._echo_in(weak[0], self.small.answer, NEAR)):
            self.decibels, self.echo = self._echo_through_attenuator(weak[0])
        elif self.echo:
            self.after = min(round(self.echo.delay) - 4, AFTER)
        self.sign = math.copysign(1, max(self.direct.taps, key=abs))
        lag = round(step_response.centre(self.direct))
        self.scales = Scales(middle, unit, unit * self.direct.peak_gain, lag)

    @property
    def repeats_itself(self) -> bool:
        """Whether the same drive got the same answer twice. With the loop closed, it need not."""
        first, second = np.split(self.small.answer[: len(self.small.answer) // 2 * 2], 2)
        varies = state_rms((first - second)[SILENCE // 4 :]) ** 2 - 2 * self.noise**2
        return self.decibels is None or varies < (0.2 * state_rms(first)) ** 2

    def _echo_in(self, recording: Recording, usual: Floats | None, shortest: int) -> Echo | None:
        """In what ``recording`` has beyond the ``usual`` answer; by default, the direct one."""
        heard = self.direct.apply(recording.drive)
        extra = recording.answer - (heard if usual is None else usual)
        return find_echo(self.direct, heard, extra, shortest)

    def _echo_through_attenuator(self, weak: Recording) -> tuple[float, Echo]:
        shut, weaker, stronger = self.small.answer, list(_WEAKER), list(_STRONGER)
        while True:
            decibels, echo = weak.stimulus.decibels, self._echo_in(weak, shut, _SHORTEST_DELAY)
            is_strong = state_rms(weak.answer - shut) > 0.6 * state_rms(shut) + 2 * self.noise
            left = weaker * (decibels >= _FIRST_DECIBELS) if is_strong else stronger
            if echo and not (is_strong and left):
                return decibels, echo
            if not left:
                raise BoardError(
                    f"at {decibels:g} dB the bench answers the same drive differently each time, "
                    "yet shows no echo: its bias drifts too fast, or it is unstable"
                    if is_strong
                    else f"no echo comes back within {len(shut) // 2:,} samples, even at "
                    f"{decibels:g} dB: check the fibre, and the attenuator"
                )
            decibels = (weaker if is_strong else stronger).pop(0)
            (weak,) = self.recorder.record([weak.stimulus._replace(decibels=decibels)])
