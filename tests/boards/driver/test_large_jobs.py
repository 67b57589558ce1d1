"""A large job runs in pieces, on every core, and gives what one core and the Verilog give."""

from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest

from luxloop.boards.opening import open_rtl, open_twin
from luxloop.driver import player
from luxloop.sim.twin import pieces
from luxloop.sim.twin.board import Twin
from support import QUICK_BENCH, closeness, random_experiment, random_readout, random_sequences

RANDOM = np.random.default_rng(0)
EXPERIMENT = random_experiment(RANDOM, inputs=3, layers=2, nodes=9, alpha=0.5)
SEQUENCES = random_sequences(RANDOM, 3, RANDOM.integers(1, 12, 40))
DRIFTING = replace(QUICK_BENCH, drift=20.0)


def states(board):
    with closing(board):
        return list(board.run(EXPERIMENT, SEQUENCES, seed=3))


@pytest.fixture
def small_pieces(monkeypatch):
    monkeypatch.setattr(player, "_UNBROKEN", 8000)
    monkeypatch.setattr(player, "_PIECE", 2000)


@pytest.mark.usefixtures("small_pieces")
@pytest.mark.parametrize("bench", [QUICK_BENCH, DRIFTING])
def test_any_number_of_cores_gives_the_verilogs_states(bench, monkeypatch):
    expected = np.concatenate(states(open_rtl(bench)))
    for threads in (1, 2, 5):
        monkeypatch.setattr(pieces, "_threads", lambda threads=threads: threads)
        np.testing.assert_array_equal(np.concatenate(states(open_twin(bench))), expected)


@pytest.mark.usefixtures("small_pieces")
def test_the_short_cut_gives_the_scores_and_the_counts_that_messages_give(monkeypatch):
    loud = replace(EXPERIMENT, betas=(6.0, 1.0))
    readout, wild = random_readout(RANDOM, loud, "VOTE", 4), [*SEQUENCES, 40 * SEQUENCES[0]]

    def scored():
        board = open_twin(replace(QUICK_BENCH, dac_limit=0.9))
        with pytest.warns(UserWarning):
            found = [[*s.outputs, *s.votes] for s in board.score(loud, readout, wild, seed=1)]
        return found, board.clipping, board.link.transport.samples

    direct = scored()
    assert direct[1].inputs and direct[1].dac and direct[1].limited
    monkeypatch.setattr(Twin, "bypasses_link", False)
    assert scored() == direct


def test_pieces_are_close_to_an_unbroken_job_and_each_has_noise_of_its_own(request):
    quiet = replace(QUICK_BENCH, noise=0)
    unbroken, noisy = states(open_twin(quiet)), states(open_twin(QUICK_BENCH))
    request.getfixturevalue("small_pieces")
    assert closeness(unbroken, states(open_twin(quiet)), noisy, layers=2) < 0.2
    with closing(open_twin(QUICK_BENCH)) as board:
        repeated = list(board.run(EXPERIMENT, [SEQUENCES[0]] * 40, seed=3))
    assert len({each.tobytes() for each in repeated}) == 40
    assert not np.array_equal(states(open_twin(QUICK_BENCH))[-1], noisy[-1])
