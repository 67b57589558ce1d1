"""The old home of `OpticalLoop`."""

from luxloop.physics.plants.modulator.loop import OpticalLoop as OpticalLoop
