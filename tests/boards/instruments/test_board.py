"""The board's core, around instruments that share no code with it."""

import tracemalloc
from dataclasses import replace

import numpy as np
import pytest

from adversary import Adversary
from instrument_pair import Pair, Wire, timing_errors
from luxloop.boards.instruments import cutting
from luxloop.boards.instruments.alignment import TraceError, align
from luxloop.boards.instruments.cutting import find_clipped
from luxloop.host import (
    Bench,
    CellularReservoir,
    DelayReservoir,
    ReservoirClassifier,
    evaluate,
    open_board,
)
from luxloop.spec.errors import AdcClippingError, InputError, LimitError, LuxloopWarning
from support import QUICK_BENCH, layer_rms, luxloop_json, random_sequences, tone_data

EXPERIMENT = DelayReservoir(1, 20, beta=0.5).draw(3, 0)
SEQUENCES = random_sequences(np.random.default_rng(0), 3, [12, 30, 1, 20] * 3)


def around(pair, bench=QUICK_BENCH, **options):
    return open_board("awg", bench, instruments=pair, **{"dac_limit": 1.0} | options)


def quick_pair(seed=0, **changes):
    return Pair(QUICK_BENCH.plant.open(QUICK_BENCH), seed, **changes)


def play(board, experiment=EXPERIMENT, sequences=SEQUENCES, **options):
    return list(board.run(experiment, sequences, **{"seed": 0} | options))


def assert_like_the_twin(states, experiment, sequences=SEQUENCES, bench=QUICK_BENCH):
    """They may differ from the twin's by half as much again as those of two runs of the twin."""
    twin = open_board("twin", bench)
    one, other = (play(twin, experiment, sequences, seed=seed) for seed in (1, 2))
    assert [each.shape for each in states] == [each.shape for each in one]
    layers = experiment.layers
    assert (layer_rms(one, states, layers) < 1.5 * layer_rms(one, other, layers)).all()


@pytest.fixture
def alignments(monkeypatch):
    found = []
    monkeypatch.setattr(cutting, "align", lambda *given: found.append(align(*given)) or found[-1])
    return found


@pytest.mark.parametrize(
    ("seed", "settings"),
    [
        (0, {"alpha": 0.8}),
        (1, {"alpha": -0.5, "bias": -0.7}),
        (2, {"alpha": (0.6, 0.2, 0.0), "samples_per_node": 13}),
        (3, {"bias": np.pi / 2}),
    ],
)
def test_states_are_the_twins(seed, settings):
    experiment = DelayReservoir(3, 20, **settings).draw(3, 0)
    assert_like_the_twin(play(around(quick_pair(seed)), experiment), experiment)


def test_the_rehearsal_gives_the_twins_states_and_a_later_layer_runs_alone():
    board, experiment = open_board("awg", QUICK_BENCH), DelayReservoir(2, 20).draw(3, 0)
    states = play(board, experiment)
    assert_like_the_twin(states, experiment)
    later = play(board, experiment, [each[:, :20] for each in states], first_layer=1)
    assert layer_rms(later, [each[:, 20:] for each in states], 1) < 0.004


def test_gain_offset_and_polarity_may_change_between_shots():
    pair = quick_pair(max_samples=12_000)
    pair.spoil = lambda trace: pair.random.choice([-30, -1, 0.01]) * trace + pair.random.normal()
    assert_like_the_twin(play(around(pair)), EXPERIMENT)
    assert len(pair.waveforms) > 5


def test_a_long_sequence_is_joined_from_several_shots():
    pair, sequences = quick_pair(max_samples=30_000), [np.concatenate(SEQUENCES * 3)]
    assert_like_the_twin(play(around(pair), sequences=sequences), EXPERIMENT, sequences)
    assert len(pair.waveforms) >= 4


def test_a_generator_that_repeats_its_waveform_needs_no_trigger():
    pair = quick_pair(spoil=lambda trace: np.tile(trace, 3)[len(trace) // 2 : -len(trace) // 2])
    assert_like_the_twin(play(around(pair)), EXPERIMENT)


@pytest.mark.filterwarnings("ignore:.*turning point")
@pytest.mark.parametrize("curve", [np.tanh, np.cos, lambda x: 1.2 * np.exp(-abs(x - 1))])
def test_a_sample_is_found_where_it_was_played(alignments, curve):
    pair = Pair(Wire(curve), 4, ratio=1.5)
    play(around(pair), replace(EXPERIMENT, bias=0.0))
    assert np.abs(timing_errors(pair, alignments[0])).max() < 0.05


def test_alignment_follows_a_clock_that_wanders(alignments):
    pair = Pair(Wire(), 5, ratio=1.5, wander=4.0)
    play(around(pair), sequences=random_sequences(pair.random, 3, [100] * 150))
    assert len(alignments[0].shot) > 2_400_000
    assert np.abs(timing_errors(pair, alignments[0])).max() < 0.1


def test_cutting_needs_less_memory_than_the_trace(alignments):
    pair, traces = Pair(Wire(), ratio=2.5), []
    pair.spoil = lambda trace: traces.append(trace) or trace
    play(around(pair), sequences=random_sequences(pair.random, 3, [100] * 60))
    shot = alignments[0].shot
    expected = cutting.expected_response(QUICK_BENCH, shot.setting, is_calibrated=False)
    tracemalloc.start()
    cutting.cut(shot, traces[0], pair.scope_rate, expected)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < traces[0].nbytes / 2


def without_middle(trace):
    return np.delete(trace, slice(len(trace) // 2, len(trace) // 2 + 500))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"reach": 0.3}, "clipped in"),
        ({"reach": 0.3, "bits": 24}, "clipped in"),
        ({"spoil": lambda trace: np.minimum(trace, np.quantile(trace, 0.97))}, "clipped in"),
        ({"spoil": lambda trace: trace[: len(trace) // 2]}, "cut short"),
        ({"spoil": lambda trace: trace[:0]}, "cut short"),
        ({"spoil": lambda t: np.pad(t[: -len(t) // 4], (len(t), 0), "edge")}, "ends .* before"),
        ({"spoil": lambda t: np.pad(t[len(t) // 4 :], (0, len(t)), "edge")}, "starts after"),
        ({"ratio": 0.5}, "too slow"),
        ({"spoil": lambda trace: np.zeros_like(trace)}, "no marker"),
        ({"spoil": lambda trace: np.random.default_rng(0).normal(size=len(trace))}, "no marker"),
        ({"spoil": lambda trace: trace.repeat(2)}, "no marker"),
        ({"spoil": without_middle}, "samples were lost"),
        ({"spoil": lambda trace: np.append(trace, np.nan)}, "is nan"),
        ({"spoil": lambda trace: None}, "one row of real numbers"),
    ],
)
def test_a_bad_trace_is_refused_by_name(changes, message):
    with pytest.raises(TraceError, match=message):
        play(around(quick_pair(**changes)))


def test_clipping_is_found_with_no_noise_and_a_flat_top_is_not_clipping():
    with pytest.raises(AdcClippingError):
        play(around(Pair(Wire(lambda x: x, noise=0), reach=0.4)))
    play(around(Pair(Wire(np.sin, noise=0))), replace(EXPERIMENT, betas=(1.5,)))
    play(around(Pair(Wire(np.tanh, noise=0.001))), replace(EXPERIMENT, betas=(1.5,)))


def test_a_quiet_trough_is_not_clipping_though_the_rest_is_noisier():
    light = 100 * np.sin(np.linspace(0, 300, 200_000)) ** 2
    trace = (light - 0.3 + 0.005 * light * np.random.default_rng(0).normal(size=len(light))).round()
    assert [len(each) for each in find_clipped(trace, noise=0.4)] == [0, 0]
    assert len(find_clipped(np.maximum(trace, 4), noise=0.4)[0]) > 1000


def test_clipping_is_found_in_a_trace_of_few_levels():
    smooth = np.random.default_rng(0).normal(0, 10, 100_000)
    _, likely = find_clipped(np.clip(smooth, -10, 10).round(), noise=0.0)
    assert len(likely) == np.count_nonzero(np.abs(smooth) > 9.5)


def test_rare_clipping_is_noted():
    pair = Pair(Wire(lambda x: x / 2), reach=0.62)
    with pytest.warns(LuxloopWarning, match="clipped in"):
        play(around(pair), sequences=SEQUENCES * 4)


def test_a_range_that_is_too_wide_is_noted():
    with pytest.warns(LuxloopWarning, match="narrow its vertical range"):
        play(around(quick_pair(reach=4.0)))


def test_the_trace_of_another_shot_is_refused():
    pair, traces = quick_pair(), []
    pair.spoil = lambda trace: traces.append(trace) or traces[0]
    board = around(pair)
    play(board)
    with pytest.raises(TraceError, match="another shot"):
        play(board, sequences=[-each for each in SEQUENCES])


def test_the_echo_of_a_missed_marker_is_not_taken_for_it():
    bench = Bench(delay=20e-6, coupling=4e6)
    pair, experiment = Pair(bench.plant.open(bench), ratio=2.0), replace(EXPERIMENT, alpha=0.5)
    start = round(bench.emptying_time(0.5) * bench.sample_rate) + 3000
    pair.spoil = lambda trace: np.pad(trace[int(2 * (pair.early + start)) :], (0, 9000), "edge")
    pair.shoot = lambda waveform, shoot=pair.shoot: shoot(np.pad(waveform, (0, 8000)))
    with pytest.raises(TraceError, match="starts after"):
        play(around(pair, bench), experiment, SEQUENCES[:2])


def test_an_assumed_bench_that_is_far_from_the_truth_is_noted():
    slow = replace(QUICK_BENCH, delay=3e-6)
    with pytest.warns(LuxloopWarning, match="had not emptied|within a shot"):
        play(around(Pair(slow.plant.open(slow))))
    turned = replace(QUICK_BENCH, phase=1.15)
    with pytest.warns(LuxloopWarning, match="turning point"):
        play(around(Pair(turned.plant.open(turned))))


def test_there_is_no_default_dac_limit_and_it_is_never_passed():
    pair = quick_pair()
    with pytest.raises(InputError, match="no default DAC limit"):
        play(around(pair, dac_limit=None))
    board = around(pair, dac_limit=0.06)
    board.check(EXPERIMENT, SEQUENCES)
    assert not pair.waveforms
    with pytest.warns(LuxloopWarning, match="held at its limit"):
        play(board)
    assert board.dac_was_limited
    assert 0.0599 < pair.waveforms[0][1] <= 0.06


def test_training_and_test_data_share_a_shot_for_each_layer():
    wire = Wire()
    pair = Pair(wire, ratio=2.0)
    model = ReservoirClassifier(DelayReservoir(1, 20), board=around(pair))
    assert evaluate(model, tone_data(), tone_data(seed=1), repeats=2).error == 0
    assert wire.decibels == [pytest.approx(10 * np.log10(5 / 0.3))]
    evaluate(model.set_params(reservoir__layers=2), tone_data(), folds=3)
    assert len(pair.waveforms) == 3


def test_a_live_bench_plays_a_sequence_anew_each_time():
    board = around(quick_pair())
    board.expect([(EXPERIMENT, SEQUENCES[:1] * 2)])
    first, again = (play(board, sequences=SEQUENCES[:1] * 2) for _ in range(2))
    assert 0.001 < layer_rms(first[:1], first[1:], 1) < 0.005
    assert 0.001 < layer_rms(first, again, 1) < 0.005


def test_instruments_with_no_attenuator_say_so():
    class Fixed:
        awg_rate, scope_rate, max_samples = 1e3, 2e3, 1e6

        def shoot(self, waveform):
            return np.sin(9.4 * waveform).repeat(2).astype(np.float32).tolist()

    board = open_board("awg", instruments=Fixed(), dac_limit=1.0)
    assert (board.bench.sample_rate, board.has_attenuator) == (1e3, False)
    with pytest.warns(LuxloopWarning, match="alpha has no effect"):
        (states,) = play(board, sequences=SEQUENCES[:1])
    drive = SEQUENCES[0] @ EXPERIMENT.weights[0] + EXPERIMENT.bias
    assert np.corrcoef(states.ravel(), np.sin(drive).ravel())[0, 1] > 0.999


def test_what_the_board_cannot_do_is_refused():
    with pytest.raises(InputError, match="no awg_rate"):
        open_board("awg", instruments=object())
    with pytest.raises(InputError, match="but awg_rate is 205000000"):
        around(quick_pair(), Bench(sample_rate=1e9))
    with pytest.raises(LimitError, match="cannot hold one frame"):
        play(around(quick_pair(max_samples=7000)))
    with pytest.raises(InputError, match="only a delay reservoir"):
        play(around(quick_pair()), CellularReservoir().draw(3, 0))
    with pytest.raises(InputError, match="no digital delay"):
        play(around(quick_pair(), Bench(loop_gain=0)))


def test_an_unknown_bench_trains_with_no_calibration():
    model = ReservoirClassifier(DelayReservoir(1, 20), board=around(Pair(Adversary(2), 2), None))
    with pytest.warns(LuxloopWarning, match="has no calibration"):
        assert evaluate(model, tone_data(12), tone_data(12, seed=1)).error == 0


def test_the_rehearsal_runs_from_the_command_line():
    result = luxloop_json("train", "vowels", "--board", "awg", "--layers", 1, "--alpha", 0.05)
    assert result["error"] < 0.03
