"""Synthesis and build folders, shared by the FPGA boards."""
