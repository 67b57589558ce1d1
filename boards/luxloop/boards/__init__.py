"""The kinds of board: simulations, FPGA boards and laboratory instruments."""
