"""Sets the FMC151 converter card up, through the board's registers. See `docs/vc707.md`."""

from luxloop.boards.vc707.bringup.commands import CardError
from luxloop.boards.vc707.bringup.latency import match_latency
from luxloop.boards.vc707.bringup.setup import Card, Wiring, set_up_card

__all__ = ["Card", "CardError", "Wiring", "match_latency", "set_up_card"]
