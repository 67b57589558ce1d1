"""``awg``, ``files:FOLDER`` and ``visa:FILE``: three ways to a generator and an oscilloscope."""

from abc import abstractmethod
from contextlib import ExitStack
from dataclasses import replace
from functools import cache, lru_cache
from pathlib import Path

from luxloop.boards.instruments.board import InstrumentBoard
from luxloop.boards.instruments.folder import Folder
from luxloop.boards.instruments.own import OwnInstruments
from luxloop.boards.instruments.rehearsal import SimulatedPair
from luxloop.boards.instruments.source import TraceSource
from luxloop.boards.instruments.visa.pair import VisaPair
from luxloop.boards.instruments.visa.wiring import read_wiring
from luxloop.boards.kind import BoardKind, Checks, Request
from luxloop.physics.bench import Bench
from luxloop.spec.errors import InputError

_SAME_RATE = 1e-6


class InstrumentKind(BoardKind):
    plays_in_shots = True

    @abstractmethod
    def source(self, request: Request) -> TraceSource:
        """Opening one neither connects to an instrument nor writes a file."""

    def open(self, request: Request) -> InstrumentBoard:
        return _real_board(request, self.source(request))

    def bench_for(self, wanted: Bench | None) -> Bench:
        return _assumed(wanted)

    def checks(self, request: Request, opened: ExitStack) -> Checks:
        def instruments() -> str:
            board = self.open(request)
            return board.source.check(board.bench.sample_rate)

        yield "instruments", instruments


class AwgKind(InstrumentKind):
    name, options = "awg", ("instruments",)

    def source(self, request: Request) -> TraceSource:
        return _simulated(request.true_bench or Bench())

    def open(self, request: Request) -> InstrumentBoard:
        if (instruments := request.options.get("instruments")) is None:
            source, known = self.source(request), request.known_bench
            board = InstrumentBoard(self.name, source, known, request.calibration)
            board.plant = (request.true_bench or Bench()).plant
            return board
        source = OwnInstruments(instruments, request.attenuator)
        bench = request.true_bench or Bench()
        if not bench.is_stated("sample_rate") and request.calibration is None:
            request = replace(request, bench=_assumed(bench, source.rate))
        elif abs(source.rate / bench.sample_rate - 1) > _SAME_RATE:
            whose = "the calibration was made" if request.calibration else "the bench runs"
            raise InputError(
                f"{whose} at {bench.sample_rate:.9g} Hz, but awg_rate is {source.rate:.9g} Hz"
            )
        return _real_board(request, source)

    def bench_for(self, wanted: Bench | None) -> Bench:
        return wanted or Bench()


class FilesKind(InstrumentKind):
    name, address = "files", "FOLDER"

    def source(self, request: Request) -> TraceSource:
        return Folder(_path(request, "a folder, as in files:shots"))


class VisaKind(InstrumentKind):
    name, address = "visa", "FILE"

    def source(self, request: Request) -> TraceSource:
        wiring = read_wiring(_path(request, "a TOML file, as in visa:lab.toml"))
        return _connected(wiring, request.attenuator)


# A board that is opened again must find the same instruments behind it.
_simulated = lru_cache(maxsize=4)(SimulatedPair)
_connected = cache(VisaPair)


def _path(request: Request, wanted: str) -> Path:
    if not (address := request.name.partition(":")[2]):
        raise InputError(f"{request.name} must name {wanted}")
    return Path(address).expanduser().absolute()


def _assumed(wanted: Bench | None, rate: float | None = None) -> Bench:
    """Times that are not stated are the nominal ones in samples, which suits any sample rate."""
    bench, nominal = wanted or Bench(), Bench()
    rate = rate or bench.sample_rate
    speed = rate / nominal.sample_rate
    scales = {"delay": 1 / speed, "bandwidth": speed, "coupling": speed}
    times = {n: getattr(bench, n) * scale for n, scale in scales.items() if not bench.is_stated(n)}
    return replace(bench, sample_rate=rate, **times)


def _real_board(request: Request, source: TraceSource) -> InstrumentBoard:
    if request.calibration is not None:
        return InstrumentBoard(request.name, source, request.known_bench, request.calibration)
    bench = _assumed(request.bench)
    caveat = (
        f"{request.name} has no calibration, so alpha, beta and bias are right only if the loop "
        f"has a delay of {bench.delay_samples:.0f} samples, a gain of {bench.loop_gain:g} at 0 dB, "
        f"and ±{2**15 / bench.dac_codes_per_radian:.3g} rad at full scale: `luxloop calibrate` "
        "measures them"
    )
    needs_limit = not bench.is_stated("dac_limit")
    return InstrumentBoard(
        request.name, source, bench, None, needs_dac_limit=needs_limit, caveat=caveat
    )
