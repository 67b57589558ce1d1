"""Opens boards by name. This is where the host reaches into `luxloop.sim`, and only when asked."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import partial
from typing import Any, Protocol

from luxloop.boards.real import REAL, as_known, fabric_driver, open_real
from luxloop.driver.attenuator import Attenuator
from luxloop.driver.calibration import Calibration
from luxloop.driver.driver import Driver
from luxloop.physics.bench import Bench
from luxloop.physics.digital_loop import fabric_bench
from luxloop.physics.experiment import Experiment
from luxloop.spec.arrays import Floats
from luxloop.spec.build import Build
from luxloop.spec.errors import InputError
from luxloop.spec.fabric import ULX3S

SIMULATED = ("twin", "rtl", "ideal", "chip", "twin:ulx3s", "rtl:ulx3s")


class Board(Protocol):
    """Whatever can run a reservoir. `Driver` documents the methods."""

    @property
    def name(self) -> str: ...

    @property
    def bench(self) -> Bench | None: ...

    def check_size(self, *, inputs: int, layers: int, nodes: int) -> None: ...

    def check(
        self, experiment: Experiment, sequences: Sequence[Floats], *, first_layer: int = 0
    ) -> None: ...

    def run(
        self,
        experiment: Experiment,
        sequences: Sequence[Floats],
        *,
        seed: int,
        first_layer: int = 0,
    ) -> Iterator[Floats]: ...

    def close(self) -> None: ...


def open_board(
    name: str,
    bench: Bench | None = None,
    calibration: Calibration | None = None,
    *,
    uncalibrated: bool = False,
    attenuator: Attenuator | None = None,
) -> Board:
    """Open a board by its name.

    Parameters
    ----------
    bench : the true values of a simulated bench; by default the calibration's, or else nominal.
    calibration : what the driver knows of the bench. With none, a simulated board knows the truth.
    uncalibrated : let a real board open with no calibration: to measure it, or for its cells.
    attenuator : sets a real bench's attenuator; by default the person at the bench is asked to.
    """
    _check_types(bench, calibration)
    known = calibration.bench if calibration else None
    if name.startswith(REAL):
        return open_real(name, bench, known, uncalibrated=uncalibrated, attenuator=attenuator)
    if name == "twin":
        return open_twin(bench, known)
    if name == "rtl":
        return open_rtl(bench, known)
    if name == "twin:ulx3s":
        from luxloop.sim.fabric import FabricModulator
        from luxloop.sim.twin.board import Twin

        return fabric_driver(Twin(FabricModulator(), ULX3S), name, bench, known)
    if name == "rtl:ulx3s":
        from luxloop.sim.rtl.pins import simulated_standalone

        return fabric_driver(simulated_standalone(ULX3S), name, bench, known)
    if name == "ideal":
        from luxloop.sim.ideal import IdealBoard

        return IdealBoard(bench or known)
    if name == "chip":
        from luxloop.sim.cells.board import ChipBoard

        return ChipBoard(bench or known)
    raise InputError(
        f"there is no board {name!r}: choose {', '.join(SIMULATED)}, xdma:N or serial:PORT"
    )


def known_bench(
    board: str | Board, bench: Bench | None, calibration: Calibration | None
) -> Bench | None:
    """What the driver will take the bench to be, with the nominal one spelled out."""
    if not isinstance(board, str):
        return board.bench
    if calibration is not None:
        return calibration.bench
    # With no calibration, the only loop that can run behind a serial port is one in the fabric.
    if board.endswith(":ulx3s") or board.startswith("serial:"):
        return fabric_bench(bench)
    return bench or (None if board == "ideal" else Bench())


def board_name(board: str | Board) -> str:
    return board if isinstance(board, str) else board.name


def is_shareable(board: str | Board) -> bool:
    """Whether each worker can open a board like this for itself."""
    return board in SIMULATED


@contextmanager
def using_board(
    board: str | Board,
    bench: Bench | None = None,
    calibration: Calibration | None = None,
    *,
    uncalibrated: bool = False,
) -> Iterator[Board]:
    """A board for the length of a block. One that the caller opened is left open."""
    _check_types(bench, calibration)
    if isinstance(board, str):
        with closing(open_board(board, bench, calibration, uncalibrated=uncalibrated)) as opened:
            yield opened
    elif (calibration.bench if calibration else bench) not in (None, board.bench):
        raise InputError(
            "a board that is already open has its own bench: leave `bench` and `calibration` out"
        )
    else:
        yield board


def open_twin(bench: Bench | None = None, known: Bench | None = None) -> Driver:
    from luxloop.sim.twin.board import Twin

    return _simulated("twin", Twin, bench, known)


def open_rtl(bench: Bench | None = None, known: Bench | None = None, **options: Any) -> Driver:
    """See `luxloop.sim.rtl.board.Rtl` for the options."""
    from luxloop.sim.rtl.board import Rtl

    rate = (bench or known or Bench()).sample_rate
    return _simulated("rtl", partial(Rtl, sample_rate=rate, **options), bench, known)


def _simulated(
    name: str, transport: Callable[..., Any], bench: Bench | None, known: Bench | None
) -> Driver:
    from luxloop.sim.cells.ace16k import Ace16k
    from luxloop.sim.loop.optical import OpticalLoop

    truth, known = bench or known or Bench(), as_known(bench, known)
    loop = OpticalLoop(truth)
    board = transport(loop, Build(), Ace16k(truth.chip))
    # Probes would find nothing on a bench that is known exactly and cannot change.
    steady = replace(truth, drift=0.0, fade=0.0, light=1.0)
    watch = not (known == truth == steady)
    return Driver(
        board, name=name, bench=known, attenuator=loop.attenuate, restart=board.restart, watch=watch
    )


def _check_types(bench: object, calibration: object) -> None:
    for name, value, kind in (("bench", bench, Bench), ("calibration", calibration, Calibration)):
        if not (value is None or isinstance(value, kind)):
            raise InputError(f"{name} must be a {kind.__name__}, not a {type(value).__name__}")
