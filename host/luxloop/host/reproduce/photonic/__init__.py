"""Picco, Lupo and Massar, "Deep Photonic Reservoir Computer for Speech Recognition"."""
