"""Experiments: fully specified reservoirs, in physical units, for a board to run."""

from luxloop.physics.experiment.base import Experiment
from luxloop.physics.experiment.cellular import CellularExperiment
from luxloop.physics.experiment.delay import DelayExperiment
from luxloop.physics.experiment.echo_state import EchoStateExperiment

__all__ = ["CellularExperiment", "DelayExperiment", "EchoStateExperiment", "Experiment"]
