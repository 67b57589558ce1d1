"""The former home of `luxloop.boards.vc707.registers`."""

TAP_SECONDS = 1 / (64 * 200e6)
