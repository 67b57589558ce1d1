"""Opens boards by name. This is where the host reaches into `luxloop.sim`, and only when asked."""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from typing import Protocol

from luxloop.host.board.driver import Driver
from luxloop.spec.arrays import Floats
from luxloop.spec.bench import Bench
from luxloop.spec.build import Build
from luxloop.spec.errors import InputError
from luxloop.spec.experiment import Experiment

SIMULATED = ("twin", "rtl", "ideal", "chip")


class Board(Protocol):
    """Whatever can run a reservoir. `Driver` documents the methods."""

    @property
    def name(self) -> str: ...

    @property
    def bench(self) -> Bench | None: ...

    def check_size(self, *, inputs: int, layers: int, nodes: int) -> None: ...

    def check(
        self, experiment: Experiment, utterances: Sequence[Floats], *, first_layer: int = 0
    ) -> None: ...

    def run(
        self,
        experiment: Experiment,
        utterances: Sequence[Floats],
        *,
        seed: int,
        first_layer: int = 0,
    ) -> Iterator[Floats]: ...

    def close(self) -> None: ...


def open_board(name: str, bench: Bench | None = None) -> Board:
    """Open ``twin``, ``rtl``, ``ideal`` or ``chip``, on the nominal bench unless one is given."""
    if name == "twin":
        return open_twin(bench)
    if name == "rtl":
        return open_rtl(bench)
    if name == "ideal":
        from luxloop.sim.ideal import IdealBoard

        return IdealBoard(bench)
    if name == "chip":
        from luxloop.sim.cells.board import ChipBoard

        return ChipBoard(bench)
    raise InputError(f"there is no board {name!r}: choose {', '.join(SIMULATED)}")


def board_name(board: str | Board) -> str:
    return board if isinstance(board, str) else board.name


def bench_behind(board: str | Board, bench: Bench | None) -> Bench | None:
    """The bench that ``board`` would run on, with the nominal one spelled out."""
    if not isinstance(board, str):
        return board.bench
    return bench or (None if board == "ideal" else Bench())


def is_shareable(board: str | Board) -> bool:
    """Whether each worker can open a board like this for itself."""
    return board in SIMULATED


@contextmanager
def using_board(board: str | Board, bench: Bench | None = None) -> Iterator[Board]:
    """A board for the length of a block. One that the caller opened is left open."""
    if not (bench is None or isinstance(bench, Bench)):
        raise InputError(f"bench must be a Bench, not {bench!r}")
    if isinstance(board, str):
        with closing(open_board(board, bench)) as opened:
            yield opened
    elif bench not in (None, board.bench):
        raise InputError("a board that is already open has its own bench: leave `bench` out")
    else:
        yield board


def open_twin(bench: Bench | None = None) -> Driver:
    from luxloop.sim.cells.ace16k import Ace16k
    from luxloop.sim.loop.optical import OpticalLoop
    from luxloop.sim.twin.board import Twin

    loop = OpticalLoop(bench or Bench())
    twin = Twin(loop, Build(), Ace16k(loop.bench.chip))
    return Driver(
        twin, name="twin", bench=loop.bench, attenuator=loop.set_alpha, restart=twin.restart
    )


def open_rtl(
    bench: Bench | None = None, *, free_running: bool = False, stall_seed: int | None = None
) -> Driver:
    """See `luxloop.sim.rtl.board.Rtl` for the options."""
    from luxloop.sim.cells.ace16k import Ace16k
    from luxloop.sim.loop.optical import OpticalLoop
    from luxloop.sim.rtl.board import Rtl

    loop = OpticalLoop(bench or Bench())
    rate, chip = loop.bench.sample_rate, Ace16k(loop.bench.chip)
    rtl = Rtl(
        loop, Build(), chip, sample_rate=rate, free_running=free_running, stall_seed=stall_seed
    )
    return Driver(rtl, name="rtl", bench=loop.bench, attenuator=loop.set_alpha, restart=rtl.restart)
