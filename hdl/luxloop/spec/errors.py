"""Errors whose message is written for the user. The command line prints them with no traceback."""


class LuxloopError(Exception):
    """Base of every error that luxloop raises on purpose."""


class InputError(LuxloopError, ValueError):
    """Data or settings that cannot be used. The message names the place and the cause."""


class LimitError(InputError):
    """A request that is past a limit of the gateware build."""


class BoardError(LuxloopError, RuntimeError):
    """A board that reported a fault, or did not answer."""


class ToolError(LuxloopError, RuntimeError):
    """An external program that could not be installed, or failed."""
