"""Tests the photonic paper's claims against the results."""

from collections.abc import Iterator

import numpy as np

from luxloop.host.audio.cochlea.ear_design import FRAME_SAMPLES, SAMPLE_RATE
from luxloop.host.reproduce import verdicts
from luxloop.host.reproduce.photonic.protocol import size_name
from luxloop.host.reproduce.tasks import DIGITS, NOISY_DIGITS, TITLES
from luxloop.host.reproduce.verdicts import Claim, Finding, Verdict, judge_positive
from luxloop.host.search.run_folder import Record
from luxloop.spec.arrays import Floats

PAPERS_SIZE, PAPERS_ERROR = (6, 100), 0.006

_GENERATIONS, _CONVERGED_BY = 40, 30
_TIMES_REAL_TIME = 2
_LINK_RATE = 2e9


def photonic_claims(results: Record) -> list[Claim]:
    tasks, protocol = results["tasks"], results["protocol"]
    depth, words = protocol["most_layers"], tasks[DIGITS]
    return [
        *_depth_claims(tasks, depth),
        *_mask_claims(tasks, protocol["generations"]),
        *_deepest_claims(words, (depth, words["nodes"])),
    ]


def _depth_claims(tasks: Record, most_layers: int) -> Iterator[Claim]:
    leads = {name: _lead_of_deep(task, most_layers) for name, task in tasks.items()}
    yield Claim(
        "Deep beats shallow at equal node count.",
        f"The shallow error less the deep one, averaged over 2 to {most_layers} layers, must be "
        "above 0.",
        [judge_positive(TITLES[name], lead) for name, lead in leads.items()],
    )
    yield Claim(
        "Deep beats shallow most clearly in noise.",
        "That lead must be above 0 in babble, and larger there than on the same words clean.",
        [
            judge_positive("The lead in babble", noisy := leads[NOISY_DIGITS]),
            judge_positive("That, less the lead on clean words", noisy - leads[DIGITS]),
        ]
        if NOISY_DIGITS in leads
        else [Finding("Babble needs recordings", Verdict.NOT_TESTABLE)],
    )


def _mask_claims(tasks: Record, generations: int) -> Iterator[Claim]:
    gains, converged = [], []
    for name, task in tasks.items():
        gain = _errors(task, size_name(2, task["nodes"])) - _errors(task, "cma")
        gains.append(judge_positive(TITLES[name], gain))
        losses = task["entries"]["cma"]["held_out_losses"]
        best = verdicts.IntervalEstimate.of([np.argmin(seed) for seed in losses])
        testable = generations >= _GENERATIONS
        verdict = best.between(most=_CONVERGED_BY) if testable else Verdict.NOT_TESTABLE
        converged.append(Finding(TITLES[name], verdict, best, "generations"))
    yield Claim(
        "An optimised interlayer mask beats a random one.",
        "With two layers, the error with the random mask less that after CMA-ES must be above 0.",
        gains,
    )
    yield Claim(
        f"CMA-ES converges within {_GENERATIONS} generations.",
        f"Of {_GENERATIONS} generations, that with the lowest held-out loss must come before "
        f"number {_CONVERGED_BY}, so that ten more brought nothing.",
        converged,
    )


def _deepest_claims(words: Record, size: tuple[int, int]) -> Iterator[Claim]:
    """Yield the claims about the deepest reservoir's error and speed on clean words."""
    at, errors = f"at {size[0]} x {size[1]}", _errors(words, size_name(*size))
    testable = words["is_ti46"] and size == PAPERS_SIZE
    yield Claim(
        f"The word error on clean TI-46 digits is {100 * PAPERS_ERROR:g} % at 6 x 100.",
        f"It needs TI-46 and that size. {verdicts.ERROR_RULE}",
        [verdicts.judge_error(f"Our error {at}", errors, PAPERS_ERROR, testable=testable)],
    )

    traffic = words["traffic"]
    on_board = traffic["samples"] / traffic["sample_rate"]
    speech = traffic["frames"] * FRAME_SAMPLES / SAMPLE_RATE
    pace = verdicts.IntervalEstimate(speech / (on_board + traffic["link_values"] / _LINK_RATE))
    verdict = pace.between(least=_TIMES_REAL_TIME) if size == PAPERS_SIZE else Verdict.NOT_TESTABLE
    speed = Finding(f"Board and link, {at}", verdict, pace, "times real time")
    if not words["is_audio"]:
        speed = Finding("The length of a frame is not known", Verdict.NOT_TESTABLE)
    yield Claim(
        "Classification is about twice as fast as real time.",
        "The twin counts its samples, gaps included, at 6 x 100. Their time, with that of "
        "every input and state on the paper's link, must be under half that of the speech. "
        "This shows what the loop allows: it leaves out the ear and the host.",
        [speed],
    )
    about = f"Inputs and states, with the loop never idle, {at}"
    rate = verdicts.IntervalEstimate(traffic["link_values"] / on_board / 1e6)
    yield Claim(
        "The link carries 2 gigasamples a second.",
        "It needs a real link. The twin tells only how much of that rate the loop can use.",
        [Finding(about, Verdict.NOT_TESTABLE, rate, "million a second")],
    )


def _errors(task: Record, name: str) -> Floats:
    return np.array(task["entries"][name]["errors"])


def _lead_of_deep(task: Record, most_layers: int) -> Floats:
    """Return the shallow error less the deep one, by seed and utterance, averaged over depths."""
    nodes = task["nodes"]
    leads = [
        _errors(task, size_name(1, depth * nodes)) - _errors(task, size_name(depth, nodes))
        for depth in range(2, most_layers + 1)
    ]
    return np.asarray(np.mean(leads, axis=0))
