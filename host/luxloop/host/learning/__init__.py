"""Reservoirs, readouts and the estimators that join them."""
