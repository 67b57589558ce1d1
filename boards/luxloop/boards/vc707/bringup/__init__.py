"""Sets the FMC151 converter card up, through the board's registers. See `docs/vc707.md`."""
