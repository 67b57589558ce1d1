"""The photonic paper's claims, each put to the results."""

import numpy as np

from luxloop.host.audio.cochlea.ear_design import FRAME_SAMPLES, SAMPLE_RATE
from luxloop.host.reproduce.photonic.protocol import size_name
from luxloop.host.reproduce.tasks import DIGITS, NOISY_DIGITS, TITLES
from luxloop.host.reproduce.verdicts import (
    REACHED,
    Claim,
    Estimate,
    Finding,
    Verdict,
    excess,
    reached,
)
from luxloop.host.search.run_folder import Record
from luxloop.spec.arrays import Floats

PAPERS_SIZE, PAPERS_ERROR = (6, 100), 0.006

_GENERATIONS, _SETTLED_BY = 40, 30
_TIMES_REAL_TIME = 2
_LINK_RATE = 2e9


def photonic_claims(results: Record) -> list[Claim]:
    tasks, protocol = results["tasks"], results["protocol"]
    depth, words = protocol["most_layers"], tasks[DIGITS]
    leads = {name: _lead_of_deep(task, depth) for name, task in tasks.items()}
    deepest = depth, words["nodes"]
    return [
        Claim(
            "Deep beats shallow at equal node count.",
            f"The shallow error less the deep one, averaged over 2 to {depth} layers, must be "
            "above 0.",
            [excess(TITLES[name], lead) for name, lead in leads.items()],
        ),
        Claim(
            "Deep beats shallow most clearly in noise.",
            "That lead must be above 0 in babble, and larger there than on the same words clean.",
            [
                excess("The lead in babble", leads[NOISY_DIGITS]),
                excess("That, less the lead on clean words", leads[NOISY_DIGITS] - leads[DIGITS]),
            ]
            if NOISY_DIGITS in leads
            else [Finding("Babble needs recordings", Verdict.NOT_TESTABLE)],
        ),
        Claim(
            "An optimised interlayer mask beats a random one.",
            "With two layers, the error with the random mask less that after CMA-ES must be "
            "above 0.",
            [
                excess(
                    TITLES[name], _errors(task, size_name(2, task["nodes"])) - _errors(task, "cma")
                )
                for name, task in tasks.items()
            ],
        ),
        Claim(
            f"CMA-ES converges within {_GENERATIONS} generations.",
            f"Of {_GENERATIONS} generations, that with the lowest held-out loss must come before "
            f"number {_SETTLED_BY}, so that ten more brought nothing.",
            [_settled(TITLES[name], task, protocol["generations"]) for name, task in tasks.items()],
        ),
        Claim(
            f"The word error on clean TI-46 digits is {100 * PAPERS_ERROR:g} % at 6 x 100.",
            f"It needs TI-46 and that size. {REACHED}",
            [
                reached(
                    f"Our error at {depth} x {words['nodes']}",
                    _errors(words, size_name(*deepest)),
                    PAPERS_ERROR,
                    testable=words["is_ti46"] and deepest == PAPERS_SIZE,
                )
            ],
        ),
        *_speed(words, deepest),
    ]


def _errors(task: Record, name: str) -> Floats:
    return np.array(task["entries"][name]["errors"])


def _lead_of_deep(task: Record, most_layers: int) -> Floats:
    nodes = task["nodes"]
    leads = [
        _errors(task, size_name(1, depth * nodes)) - _errors(task, size_name(depth, nodes))
        for depth in range(2, most_layers + 1)
    ]
    return np.mean(leads, axis=0)  # type: ignore[no-any-return]


def _settled(about: str, task: Record, generations: int) -> Finding:
    best = Estimate.of([np.argmin(losses) for losses in task["entries"]["cma"]["held_out_losses"]])
    verdict = (
        best.between(most=_SETTLED_BY) if generations >= _GENERATIONS else Verdict.NOT_TESTABLE
    )
    return Finding(about, verdict, best, "generations")


def _speed(words: Record, size: tuple[int, int]) -> list[Claim]:
    traffic, at = words["traffic"], f"at {size[0]} x {size[1]}"
    on_board = traffic["samples"] / traffic["sample_rate"]
    speech = traffic["frames"] * FRAME_SAMPLES / SAMPLE_RATE
    pace = Estimate(speech / (on_board + traffic["link_values"] / _LINK_RATE))
    verdict = pace.between(least=_TIMES_REAL_TIME) if size == PAPERS_SIZE else Verdict.NOT_TESTABLE
    needed = Estimate(traffic["link_values"] / on_board / 1e6)
    return [
        Claim(
            "Classification is about twice as fast as real time.",
            "The twin counts its samples, gaps included, at 6 x 100. Their time, with that of "
            "every input and state on the paper's link, must be under half that of the speech. "
            "This shows what the loop allows: it leaves out the ear and the host.",
            [
                Finding(f"Board and link, {at}", verdict, pace, "times real time")
                if words["is_audio"]
                else Finding("The length of a frame is not known", Verdict.NOT_TESTABLE)
            ],
        ),
        Claim(
            "The link carries 2 gigasamples a second.",
            "It needs a real link. The twin tells only how much of that rate the loop can use.",
            [
                Finding(
                    f"Inputs and states, with the loop never idle, {at}",
                    Verdict.NOT_TESTABLE,
                    needed,
                    "million a second",
                )
            ],
        ),
    ]
