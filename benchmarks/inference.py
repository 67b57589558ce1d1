"""From audio to labels on `digits`, at 6 x 100 and alpha 0.9: `python benchmarks/inference.py`.

The board's time is counted in cycles of the Verilog, with the readout on the FPGA. The ear's is
processor time on this machine. Waiting for the loop to empty is the peer of cancelling.
"""

import os
import time
from tempfile import TemporaryDirectory
from unittest.mock import patch

import numpy as np
import soundfile

from luxloop.boards.opening import open_rtl
from luxloop.host import Bench, DelayReservoir, ReservoirClassifier, load_dataset


def main() -> None:
    train, test = load_dataset("digits", denoise=False)
    sound = sum(soundfile.info(name).duration for name in test.names)
    ear = ear_seconds(train.x[0].front_end, test.names)
    model = ReservoirClassifier(DelayReservoir(6, 100, alpha=0.9), copies=0).fit(train.x, train.y)
    on_twin, on_host = (model.class_scores(test.x, on_host=h).argmax(axis=1) for h in (False, True))

    model.board = rtl = open_rtl()
    on_rtl = model.class_scores(test.x).argmax(axis=1)
    cycles, frames = rtl.link.transport.cycles, sum(map(len, test.x))
    board = cycles / Bench().sample_rate
    waiting = len(test) * 6 * Bench().emptying_time(0.9) + 8 * 600 * frames / Bench().sample_rate
    model.states(test.x[:3])
    taken, given = rtl.link.transport.link_utilisation()
    print(f"{len(test)} recordings, {sound:.0f} s of sound, {0.016 * frames:.0f} s once trimmed")
    print(f"Decisions: {np.mean(on_rtl == on_twin):.2%} as the twin's, ", end="")
    print(f"{np.mean(on_rtl == on_host):.2%} as those of floating point")
    print(f"{8 * 600 * frames / cycles:.1%} of {cycles:,} cycles carry node samples")
    print(
        f"Board: {0.016 * frames / board:.0f} times real time, {waiting / board:.1f} times waiting"
    )
    print(f"Ear on one core, then board: {sound / (ear + board):.0f} times real time")
    print(f"Link: a word in {taken:.1%} of cycles to the board, and {given:.1%} from it")


def ear_seconds(front_end, names) -> float:
    """With an empty cache, and files read from disk."""
    with TemporaryDirectory() as cache, patch.dict(os.environ, LUXLOOP_CACHE=cache):
        front_end.hear(np.random.default_rng(0).standard_normal(4000), 8000)
        started = time.process_time()
        front_end.read(names)
        return time.process_time() - started


if __name__ == "__main__":
    main()
