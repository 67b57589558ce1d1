"""Sets the FMC151 converter card up, through the board's registers. See `docs/vc707.md`."""

from luxloop.host.board.card.commands import CardError
from luxloop.host.board.card.latency import match_latency
from luxloop.host.board.card.setup import Card, Wiring, set_up_card

__all__ = ["Card", "CardError", "Wiring", "match_latency", "set_up_card"]
