"""The one driver, for every board that speaks the protocol."""

import warnings
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from luxloop.host.board.attenuator import Attenuator
from luxloop.host.board.link import Link
from luxloop.host.board.program import Program, compile_program
from luxloop.spec.arrays import Codes, Floats
from luxloop.spec.bench import Bench
from luxloop.spec.errors import BoardError, InputError, UtteranceError
from luxloop.spec.experiment import Experiment
from luxloop.spec.messages import Kind, Transport, pack_vectors


class ClippingWarning(UserWarning):
    """Inputs or converters went past their range during a job."""


@dataclass
class Clipping:
    """Counts over one job: input values, and node slots at each converter."""

    inputs: int = 0
    dac: int = 0
    adc: int = 0
    slots: int = 0

    def warn(self, drive: str | None) -> None:
        if self.inputs:
            message = f"{self.inputs:,} input values were clipped: they dwarf the training data"
            warnings.warn(message, ClippingWarning, stacklevel=3)
        for name, count, cure in (
            (drive, self.dac, "beta is too high for this input"),
            ("ADC", self.adc, "there is too much light"),
        ):
            if name and count:
                message = f"the {name} clipped in {count:,} of {self.slots:,} slots: {cure}"
                warnings.warn(message, ClippingWarning, stacklevel=3)


class Driver:
    """Runs jobs on the board behind ``transport``.

    Parameters
    ----------
    bench : what is known of the bench, which turns radians and seconds into codes.
    attenuator : sets alpha before each job.
    restart : on a simulated bench, puts it at rest with the job's seed.

    Attributes
    ----------
    clipping : the counts of the latest job.
    """

    def __init__(
        self,
        transport: Transport,
        *,
        name: str,
        bench: Bench,
        attenuator: Attenuator,
        restart: Callable[[int], None] | None = None,
    ) -> None:
        self.name = name
        self.bench = bench
        self.link = Link(transport)
        self.clipping = Clipping()
        self._attenuator = attenuator
        self._restart = restart
        self._job: object = None

    def __sklearn_clone__(self) -> "Driver":
        """Copies of an estimator share its board: there is only the one."""
        return self

    def check_size(self, *, inputs: int, layers: int, nodes: int) -> None:
        """Raise `LimitError` if the board cannot hold such a reservoir."""
        self.link.build.check_size(inputs=inputs, layers=layers, nodes=nodes)

    def check(
        self, experiment: Experiment, utterances: Sequence[Floats], *, first_layer: int = 0
    ) -> None:
        """Raise `InputError` if the board cannot run this job. Nothing is sent."""
        self._prepare(experiment, utterances, first_layer)

    def run(
        self,
        experiment: Experiment,
        utterances: Sequence[Floats],
        *,
        seed: int,
        first_layer: int = 0,
    ) -> Iterator[Floats]:
        """The ``(frames, layers * nodes)`` states of each utterance, as they arrive.

        With ``first_layer``, the utterances are the states of the layer before that one, and the
        result holds only the layers from there on.
        """
        program = self._prepare(experiment, utterances, first_layer)
        codes = self._play(program, utterances, seed, first_layer)
        return (program.decode(states) for states in codes)

    def run_codes(
        self,
        experiment: Experiment,
        utterances: Sequence[Floats],
        *,
        seed: int,
        first_layer: int = 0,
    ) -> Iterator[Codes]:
        """As `run`, but gives the state words just as the board sent them."""
        program = self._prepare(experiment, utterances, first_layer)
        return self._play(program, utterances, seed, first_layer)

    def close(self) -> None:
        self._end_job()
        self.link.transport.close()

    def _prepare(
        self, experiment: Experiment, utterances: Sequence[Floats], first_layer: int
    ) -> Program:
        build, layers, nodes = self.link.build, experiment.layers, experiment.nodes
        self.check_size(inputs=experiment.inputs, layers=layers, nodes=nodes)
        program = compile_program(experiment, self.bench)
        for name, value in program.settings.items():
            self.link.check(name, value)
        if not 0 <= first_layer < layers:
            raise InputError(f"first_layer must be from 0 to {layers - 1}, not {first_layer}")
        width = experiment.masks[first_layer].shape[1]
        longest = build.max_frames(width=width, layers=layers - first_layer, nodes=nodes)
        for index, frames in enumerate(utterances):
            if frames.shape[1:] != (width,):
                raise UtteranceError(index, f"has shape {frames.shape}, not (frames, {width})")
            if len(frames) > longest:
                raise UtteranceError(
                    index,
                    f"has {len(frames)} frames, but the gateware takes at most {longest} "
                    f"with {width} channels and {layers} x {nodes} nodes",
                )
        return program

    def _play(
        self,
        program: Program,
        utterances: Sequence[Floats],
        seed: int,
        first_layer: int,
    ) -> Iterator[Codes]:
        self._job = job = object()
        self.clipping = clipping = Clipping()
        layers = len(program.masks) - first_layer
        lengths: deque[int] = deque()
        waiting = deque(utterances)
        try:
            self._start(program, seed)
            while waiting or lengths:
                if self._job is not job:
                    raise BoardError("the board was closed, or given another job, during this one")
                while waiting and len(lengths) < self.link.run_buffers:
                    codes, clipped = program.encode(waiting.popleft(), first_layer)
                    clipping.inputs += clipped
                    lengths.append(len(codes))
                    self.link.send(Kind.RUN, first_layer, pack_vectors(codes))
                yield self._collect(layers, lengths.popleft(), program.settings["nodes"])
        finally:
            if self._job is job:
                self._end_job()
        clipping.warn(program.drive)

    def _start(self, program: Program, seed: int) -> None:
        self.link.request(Kind.STOP)
        if program.alpha is not None:
            self._attenuator(program.alpha)
        for name, value in program.settings.items():
            self.link.write(name, value)
        for layer, mask in enumerate(program.masks):
            self.link.request(Kind.MASK, layer, pack_vectors(mask))
        if self._restart is not None:
            self._restart(seed)
        self.link.request(Kind.START)

    def _collect(self, layers: int, frames: int, nodes: int) -> Codes:
        reply = self.link.receive()
        self.clipping.dac += reply.receipt.dac_clipped
        self.clipping.adc += reply.receipt.adc_clipped
        self.clipping.slots += layers * frames * nodes
        states = np.frombuffer(reply.data, "<i2", layers * frames * nodes)
        return states.reshape(layers, frames, nodes).transpose(1, 0, 2).reshape(frames, -1)

    def _end_job(self) -> None:
        if self._job is not None:
            self._job = None
            # If the link is what failed, the error that is already on its way says more.
            with suppress(BoardError):
                self.link.request(Kind.STOP)
