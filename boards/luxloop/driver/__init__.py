"""Driving a board: the message link, unit conversion and bench instruments."""
