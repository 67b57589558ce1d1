"""The readouts. Importing a subclass of `Readout` makes its name known."""

from luxloop.host.learning.readouts import diffusion, framewise, pooled  # noqa: F401
from luxloop.host.learning.readouts.base import Readout, as_readout

__all__ = ["Readout", "as_readout"]
