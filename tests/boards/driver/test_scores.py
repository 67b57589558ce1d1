"""The readout on the FPGA, and the pace of inference."""

import numpy as np
import pytest

from luxloop.boards.opening import open_twin
from luxloop.host import DelayReservoir, ReservoirClassifier, load_dataset, open_board
from luxloop.host.learning.linear.ridge import RidgeFit
from luxloop.host.learning.readouts import as_readout
from luxloop.sim.twin.board import Twin
from support import (
    QUICK_BENCH,
    random_cells,
    random_experiment,
    random_readout,
    random_sequences,
    tones,
)


@pytest.mark.parametrize("kind", ["MEAN", "VOTE", "POOLED"])
@pytest.mark.parametrize(
    ("size", "classes"),
    [
        ({"layers": 3, "nodes": 13}, 9),
        ({"layers": 1, "nodes": 1}, 2),
        ({"layers": 1, "nodes": 600}, 32),
        ({"rows": 3, "columns": 7}, 8),
        ({"rows": 24, "columns": 25, "array": "fabric"}, 32),
    ],
)
def test_rtl_scores_equal_the_twins_and_follow_floating_point(open_rtl, kind, size, classes):
    random = np.random.default_rng(classes)
    inputs = 128 if classes == 32 else 11
    experiment = (random_cells if "rows" in size else random_experiment)(
        random, inputs=inputs, **size
    )
    readout = random_readout(random, experiment, kind, classes)
    sequences = random_sequences(random, inputs, [1, 2, 3, 4, 8])
    twin, rtl = open_twin(QUICK_BENCH), open_rtl(QUICK_BENCH, stall_seed=classes % 2 or None)
    found, expected = (
        list(b.classify(experiment, readout, sequences, seed=1)) for b in (rtl, twin)
    )
    np.testing.assert_equal(list(map(vars, found)), list(map(vars, expected)))

    exact = as_readout(kind.lower()).with_fit(RidgeFit(readout.weights, readout.bias, 0, 0))
    rows = exact.rows(experiment, twin.run(experiment, sequences, seed=1), sequences)
    for result, frames in zip(found, rows, strict=True):
        scores = exact.combine(result.outputs, result.votes)
        np.testing.assert_allclose(scores, exact.scores(frames), atol=0.06)
        assert result.winner == scores.argmax()


def test_tied_classes_go_to_the_first(open_rtl):
    random = np.random.default_rng(0)
    experiment = random_experiment(random, inputs=2, layers=1, nodes=4)
    readout = random_readout(random, experiment, "VOTE", classes=3)
    readout.weights[:], readout.bias[:] = 0, [-2, -1, -1]
    for board in (open_twin(QUICK_BENCH), open_rtl(QUICK_BENCH)):
        (result,) = board.classify(experiment, readout, [np.ones((3, 2))], seed=0)
        assert (result.winner, result.votes.tolist()) == (1, [0, 1, 0])


def test_predict_takes_no_states_from_the_board_unless_there_are_too_many_classes(monkeypatch):
    monkeypatch.setattr(Twin, "bypasses_link", False)  # so that its replies can be measured
    x, y = tones(68)
    for labels, replies in ((y, 128), ([n // 2 for n in range(68)], None)):
        board = open_twin()
        model = ReservoirClassifier(DelayReservoir(2, 40), board=board).fit(x, labels)
        sizes, read = [], board.link.transport.read
        monkeypatch.setattr(
            board.link.transport, "read", lambda n, s=sizes, r=read: s.append(n) or r(n)
        )
        assert (model.predict(x) == model.classes_[model.class_scores(x).argmax(axis=1)]).all()
        assert max(sizes) <= replies if replies else max(sizes) > 1000


@pytest.fixture(scope="module")
def digits(fsdd):
    train, test = load_dataset("digits")
    return train.take(np.arange(0, len(train), 3)), test


@pytest.mark.parametrize("readout", ["pooled", "mean", "vote"])
def test_the_fpga_decides_digits_as_floating_point_does(digits, readout):
    train, test = digits
    model = ReservoirClassifier(DelayReservoir(6, 100), readout=readout, copies=0)
    model.fit(train.x, train.y)
    on_fpga, on_host = (model.class_scores(test.x, on_host=h).argmax(axis=1) for h in (False, True))
    assert np.mean(on_fpga == on_host) >= 0.995


def test_the_loop_stays_busy_and_the_link_moves_a_word_a_clock(digits):
    train, test = digits
    model = ReservoirClassifier(DelayReservoir(6, 100, alpha=0.9), copies=0)
    model.fit(train.x[::9], train.y[::9])
    expected, some = model.predict(test.x[::15]), test.x[::15]
    model.board = rtl = open_board("rtl")
    np.testing.assert_array_equal(model.predict(some), expected)
    assert 8 * 600 * sum(map(len, some)) / rtl.link.transport.cycles >= 0.8
    model.states(some[:2])
    assert min(rtl.link.transport.link_utilisation()) >= 0.9
