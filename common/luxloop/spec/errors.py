"""Errors whose message is written for the user. The command line prints them with no traceback."""


class LuxloopError(Exception):
    """Base of every error that luxloop raises on purpose."""


class InputError(LuxloopError, ValueError):
    """Data or settings that cannot be used. The message names the place and the cause."""


class LimitError(InputError):
    """A request that exceeds a limit of the gateware build."""


class SequenceError(InputError):
    """One sequence of a batch is invalid. A caller can use ``index`` to report its name."""

    def __init__(self, index: int, problem: str) -> None:
        super().__init__(index, problem)
        self.index, self.problem = index, problem

    def __str__(self) -> str:
        return f"sequence {self.index} {self.problem}"


class TooLongError(SequenceError):
    """A sequence is too long for one pass, and cannot be split for the reason ``why``."""

    def __init__(self, index: int, frames: int, longest: int, why: str) -> None:
        problem = f"has {frames:,} frames, but a pass takes at most {longest:,}, and {why}"
        super().__init__(index, problem)
        self.args = index, frames, longest, why  # so that the error can be unpickled


class BoardError(LuxloopError, RuntimeError):
    """A board that reported a fault, or did not answer."""


class LinkError(BoardError):
    """Messages were lost or corrupted. A job is retried a limited number of times."""


class BoardResetError(BoardError):
    """The board was reset in the course of a job."""


class WrongBitstreamError(BoardError):
    """The board runs other gateware than this host was made for."""


class NoLightError(BoardError):
    """The detector does not respond to the modulator."""


class AdcClippingError(BoardError):
    """The ADC was at its rails too often for the states to mean anything."""


class DriftError(BoardError):
    """The bench has drifted from its calibration, in a way that cannot be corrected."""


class ToolError(LuxloopError, RuntimeError):
    """An external program that could not be installed, or failed."""


class WriteError(LuxloopError, OSError):
    """A file that could not be written. The message names it."""


class LuxloopWarning(UserWarning):
    """Base of every warning of luxloop's. The command line lists them among a run's notes."""


class DataWarning(LuxloopWarning):
    """Something that the user should know about how their data was read or split."""
