"""A board of your own: the ideal equations, read through a coarse ADC. One line registers it."""

import numpy as np

from luxloop.boards.kind import BoardKind
from luxloop.boards.opening import register_board
from luxloop.driver.board import Board
from luxloop.host import DelayReservoir, ReservoirClassifier, load_dataset
from luxloop.spec.errors import InputError


class CoarseBoard(Board):
    def __init__(self, name, bits):
        self.name, self.step = name, 4 / 2**bits

    def run(self, experiment, sequences, *, seed, first_layer=0):
        for states in map(experiment.ideal(None, first_layer), sequences):
            yield self.step * np.rint(states / self.step)


class Coarse(BoardKind):
    name, address = "coarse", "BITS"

    def open(self, request):
        bits = request.name.partition(":")[2]
        if not bits.isdecimal() or not 1 <= int(bits) <= 16:
            raise InputError(f"{request.name}: give 1 to 16 bits, as in coarse:6")
        return CoarseBoard(request.name, int(bits))

    def bench_for(self, wanted):
        return None  # it has no fibre whose delay could be matched


if __name__ == "__main__":
    register_board(Coarse())
    train, test = load_dataset("vowels")
    model = ReservoirClassifier(DelayReservoir(2, 50), board="coarse:6").fit(train.x, train.y)
    print(f"error {1 - model.score(test.x, test.y):.1%}")
