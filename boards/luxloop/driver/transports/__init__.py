"""Byte pipes to real boards."""

# In cycles of the link's clock. A board is told to give up on the host after half of this, which is
# 2.1 s on a VC707 and 4.5 s on a ULX3S; the host must wait longer than that for the board.
WATCHDOG = 1 << 29
