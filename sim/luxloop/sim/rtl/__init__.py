"""The emitted Verilog under Verilator, as a board."""
