"""The ULX3S with an ECP5-85F: a board with no optics, built with open tools."""
