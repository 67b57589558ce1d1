"""The reservoirs that an estimator can use. They hold settings; the estimator holds the draw."""

from luxloop.host.learning.reservoirs.base import DrivenReservoir, NoReservoir, Reservoir
from luxloop.host.learning.reservoirs.cellular import CellularReservoir
from luxloop.host.learning.reservoirs.delay import DelayReservoir
from luxloop.host.learning.reservoirs.echo_state import EchoStateReservoir

KINDS: dict[str, type[Reservoir]] = {
    each.kind: each for each in (DelayReservoir, CellularReservoir, EchoStateReservoir, NoReservoir)
}

__all__ = [
    "KINDS",
    "CellularReservoir",
    "DelayReservoir",
    "DrivenReservoir",
    "EchoStateReservoir",
    "NoReservoir",
    "Reservoir",
]
