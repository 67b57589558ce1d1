"""The VISA route, against instruments on loopback sockets."""

import os
import signal
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import scpi_servers as servers
from luxloop.boards.instruments import kinds
from luxloop.boards.instruments.visa import pair
from luxloop.host import Bench, DelayReservoir, ReservoirClassifier, evaluate, open_board
from luxloop.spec.errors import BoardError, InputError, LimitError
from support import drawn, luxloop, random_sequences, tone_data

pytest.importorskip("pymeasure")
pytestmark = pytest.mark.usefixtures("in_scratch_folder")

MODELS = {
    "keysight-33500": servers.Keysight33500,
    "tektronix-afg3000": servers.TektronixAfg,
    "keysight-infiniivision": servers.InfiniiVision,
    "siglent-sds": servers.SiglentSds,
    "red-pitaya": servers.RedPitaya,
}
BENCH = Bench(sample_rate=62.5e6, delay=1e-6, coupling=1e6, bandwidth=40e6, dac_limit=1.0)
EXPERIMENT = DelayReservoir(2, 20).draw(3, 0)
SEQUENCES = random_sequences(np.random.default_rng(0), 3, [20, 30, 10])
WIRING = """
visa_library = "@py"

[generator]
model = "{}"
address = "{}"
volts = 0.8
timeout = 5

[oscilloscope]
model = "{}"
address = "{}"
timeout = 5

[attenuator]
address = "{}"
command = "INP:ATT {{decibels}};:OUTP 1"
shut = "OUTP 0"
"""


@pytest.fixture
def connect():
    """Starts the instruments and writes `lab.toml`."""
    started = {}

    def connect(generator="keysight-33500", scope="keysight-infiniivision"):
        loop = servers.Loop(BENCH.plant.open(BENCH), 0.8)
        started.update({name: MODELS[name](loop) for name in {generator, scope}})
        started["attenuator"] = servers.Attenuator(loop)
        addresses = {name: each.address for name, each in started.items()}
        names = generator, addresses[generator], scope, addresses[scope], addresses["attenuator"]
        Path("lab.toml").write_text(WIRING.format(*names))
        return started[generator], started[scope]

    yield connect
    kinds._visa_instruments.cache_clear()
    for each in started.values():
        each.stop()


def edit(old, new):
    Path("lab.toml").write_text(Path("lab.toml").read_text().replace(old, new))


def play(name="visa:lab.toml", bench=BENCH):
    return np.concatenate(list(open_board(name, bench).run(EXPERIMENT, SEQUENCES, seed=0)))


@pytest.mark.parametrize(
    "models",
    [
        ("keysight-33500", "keysight-infiniivision"),
        ("tektronix-afg3000", "siglent-sds"),
        ("red-pitaya", "red-pitaya"),
    ],
)
def test_each_pair_gives_the_twins_states(connect, models):
    generator, scope = connect(*models)
    assert (play() - play("twin")).std() < 0.005
    assert generator.errors == scope.errors == []
    assert (generator.values["output"], generator.connections) == ("OFF", 1)


@pytest.mark.parametrize("model", ["keysight-infiniivision", "siglent-sds"])
def test_traces_come_in_volts(connect, model):
    connect(scope=model)
    board = open_board("visa:lab.toml", BENCH)
    list(board.run(EXPERIMENT.first_layers(1), SEQUENCES, seed=0))
    trace, rate = board.source._oscilloscope().read()
    # A state of 1 is 0.5 V here, and the detector is AC coupled.
    assert rate == pytest.approx(1e9)
    assert (np.median(trace), trace.std()) == pytest.approx((0, 0.11), abs=0.03)


def test_training_connects_once_and_takes_one_shot_and_doctor_plays_nothing(connect):
    generator, scope = connect()
    doctor = luxloop("doctor", "--board", "visa:lab.toml")
    assert "33522B" in doctor.stdout
    assert "DSO-X 1102G" in doctor.stdout
    model = ReservoirClassifier(DelayReservoir(1, 20), board="visa:lab.toml", bench=BENCH)
    drawn(model, tone_data().x)
    assert generator.values == {}
    assert evaluate(model, tone_data(12), tone_data(12, seed=1)).error == 0
    assert (generator.loop.played, generator.connections, scope.connections) == (1, 1, 1)


def interrupt(command):
    if command.lower() == ":single":
        os.kill(os.getpid(), signal.SIGINT)


def hang_up_once(generator):
    def hang_up(command):
        if command == "*TRG":
            generator.fails_at = lambda command: None
            raise ConnectionResetError

    generator.fails_at = hang_up


@pytest.mark.parametrize(
    ("fault", "error", "message"),
    [
        (lambda _, scope: setattr(scope, "is_connected", False), BoardError, "did not trigger"),
        (lambda _, scope: setattr(scope, "fails_at", interrupt), KeyboardInterrupt, None),
        (lambda _, scope: setattr(scope, "depth", 5000), LimitError, "too slow"),
        (lambda _, scope: setattr(scope, "STEP", 0.001), BoardError, "clipped"),
        (lambda generator, _: hang_up_once(generator), BoardError, "did not trigger"),
    ],
)
def test_the_output_goes_off_after_a_failure_and_the_next_run_works(connect, fault, error, message):
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
    generator, scope = connect()
    edit("timeout = 5", "timeout = 1")
    untouched = dict(vars(scope))
    fault(generator, scope)
    with pytest.raises(error, match=message):
        play()
    assert generator.values["output"] == "OFF"
    for name in ("is_connected", "depth", "STEP"):
        vars(scope).pop(name, None)
    scope.fails_at = untouched["fails_at"]
    assert play().shape == (60, 40)


def test_a_generator_that_is_lost_with_its_output_on_is_called_out(connect):
    generator, _ = connect()
    edit("timeout = 5", "timeout = 0.5")

    def lost(command):
        if command == "*TRG" or generator.errors:
            generator.errors.append("lost")
            raise ConnectionResetError

    generator.fails_at = lost
    with pytest.raises(BoardError, match="SWITCH ITS OUTPUT OFF BY HAND"):
        play()


def test_a_setting_that_the_instrument_refuses_stops_the_shot(connect):
    generator, _ = connect("red-pitaya", "red-pitaya")
    with pytest.raises(LimitError, match="over a power of two"):
        play(bench=replace(BENCH, sample_rate=100e6))
    edit("volts = 0.8", "volts = 2")
    with pytest.raises(BoardError, match="Data out of range"):
        play()
    assert (generator.loop.played, generator.values["output"]) == (0, "OFF")


def test_another_instrument_at_the_address_gets_no_command(connect):
    generator, _ = connect("tektronix-afg3000")
    edit("tektronix-afg3000", "keysight-33500")
    with pytest.raises(InputError, match="is no keysight-33500: it says 'TEKTRONIX"):
        play()
    assert generator.values == {}


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("volts = 0.8", "", r"\[generator\]: volts is missing"),
        ("volts = 0.8", "volts = -1", "volts must be greater than 0"),
        ("volts = 0.8", "volts = 1\nchannel = 3", "no channel 3"),
        ("keysight-33500", "hp", "no model 'hp': choose keysight-33500"),
        ("keysight-33500", "red-pitaya", "both generator and oscilloscope"),
        ("[oscilloscope]", "[scope]", "no setting 'scope'"),
        ("{decibels}", "3", "command must hold"),
    ],
)
def test_a_bad_file_is_named(connect, old, new, message):
    connect()
    edit(old, new)
    with pytest.raises(InputError, match=rf"lab\.toml: .*{message}"):
        play()


def test_a_missing_extra_is_named(connect, monkeypatch):
    connect()
    monkeypatch.setattr(pair, "find_spec", lambda name: None)
    with pytest.raises(InputError, match=r"install luxloop\[visa\]"):
        play()
