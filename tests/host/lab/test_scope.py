from pathlib import Path

import numpy as np
import pytest

from luxloop.host import Bench, open_board, scope
from support import QUICK_BENCH, luxloop, luxloop_json

PLAIN = {"noise": 0, "coupling": None, "bandwidth": None, "extinction": None}

pytestmark = pytest.mark.usefixtures("in_scratch_folder")


@pytest.mark.parametrize("polarity", [1, -1])
def test_every_sample_follows_the_loops_equation(polarity):
    drive, expected = np.random.default_rng(0).uniform(-2, 2, 1001), np.zeros(1101)
    for n, phase in enumerate(drive):
        expected[n + 100] = np.sin(phase + 0.7 * expected[n])
    board = open_board("twin", Bench(**PLAIN, delay=100 / 205e6, loop_gain=2.0 * polarity))
    np.testing.assert_allclose(
        scope(board, drive, alpha=0.7).detector[0], expected[100:], atol=1e-3
    )


def test_rtl_records_what_the_twin_does_up_to_the_longest_waveform():
    drive = np.random.default_rng(0).uniform(-6, 6, 65_536)
    twin, rtl = (scope(open_board(name, QUICK_BENCH), drive, alpha=2.5) for name in ("twin", "rtl"))
    np.testing.assert_array_equal(twin.detector, rtl.detector)


def test_a_bifurcation_diagram_shows_the_threshold():
    luxloop_json("scope", "--alpha", "0.5:2:4", "--samples", 2000, "--out", "map.npz")
    with np.load("map.npz") as trace:
        assert trace["alphas"].tolist() == [0.5, 1, 1.5, 2]
        quiet, _, *wild = trace["detector"].std(axis=1)
    assert quiet < 0.01 < 0.5 < min(wild)
    assert Path("map.png").read_bytes().startswith(b"\x89PNG")


def test_a_waveform_comes_from_text_or_npy_and_the_result_gets_a_name():
    Path("wave.txt").write_text("\ufeff0.5\r\n-1e-1\r\n\r\n", "utf-8")
    np.save("wave.npy", [[0.5, -0.1]])
    for name in ("wave.txt", "wave.npy"):
        with np.load(luxloop_json("scope", "--waveform", name)["files"][0]) as trace:
            assert trace["drive"].tolist() == [0.5, -0.1]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("--waveform long.npy", "at most 65,536"),
        ("--amplitude 20", "DAC spans"),
        ("--alpha 6", "out of reach"),
        ("--alpha 0:1", "LOW:HIGH:STEPS"),
        ("--waveform sawtooth", "a file or pulse"),
        ("--waveform two.csv", "has one channel"),
        ("--board ideal", "no converters"),
        ("--bias 3 --dac-limit 0.1", "DAC's limit"),
    ],
)
def test_bad_requests_are_named(arguments, cause):
    Path("two.csv").write_text("0,5\n")
    np.save("long.npy", np.zeros(70_000))
    result = luxloop("scope", *arguments.split())
    assert (result.exit_code, cause in result.stderr) == (2, True), result.stderr
