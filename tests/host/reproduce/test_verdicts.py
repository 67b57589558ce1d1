"""Verdicts follow the measurements: each claim is given results that hold it, and that do not."""

import numpy as np
import pytest
from scipy.stats import ttest_1samp

from luxloop.host.reproduce.cellular.claims import cellular_claims
from luxloop.host.reproduce.photonic.claims import photonic_claims
from luxloop.host.reproduce.verdicts import Claim, Finding, IntervalEstimate, Verdict, judge_error

YES, NO = Verdict.SUPPORTED, Verdict.NOT_SUPPORTED
OPEN, UNTESTABLE = Verdict.UNDECIDED, Verdict.NOT_TESTABLE


def test_an_interval_over_seeds_is_students():
    samples = [0.3, 0.5, 0.2, 0.45]
    assert IntervalEstimate.of(samples).ends == pytest.approx(
        ttest_1samp(samples, 0).confidence_interval()
    )


@pytest.mark.parametrize(("by_seed", "by_utterance"), [(0.1, 0), (0, 1), (0.1, 1)])
def test_an_interval_covers_the_luck_of_seeds_and_of_utterances(by_seed, by_utterance):
    normal = np.random.default_rng(0).normal
    tables = [normal(0, by_seed, (3, 1)) + normal(0, by_utterance, 200) for _ in range(400)]
    covered = [
        low < 0 < high for low, high in (IntervalEstimate.of(table).ends for table in tables)
    ]
    assert 0.92 < np.mean(covered) < 0.99


@pytest.mark.parametrize(
    ("ends", "verdict"),
    [((1, 2), YES), ((-1, 2), OPEN), ((2, 4), OPEN), ((-2, -1), NO), ((0, 0), NO), ((3, 4), NO)],
)
def test_the_whole_interval_decides(ends, verdict):
    assert IntervalEstimate(np.mean(ends), *ends).between(0, 3) is verdict


@pytest.mark.parametrize(
    ("errors", "verdict"), [([0.006] * 3, YES), ([0, 0.02, 0.01], OPEN), ([0.05, 0.051], NO)]
)
def test_a_papers_figure_is_reached_or_missed(errors, verdict):
    assert judge_error("", errors, 0.006).verdict is verdict


@pytest.mark.parametrize(
    ("parts", "whole"),
    [
        ([YES, OPEN, NO], NO),
        ([YES, OPEN], OPEN),
        ([UNTESTABLE, YES], YES),
        ([UNTESTABLE], UNTESTABLE),
    ],
)
def test_a_claim_is_as_weak_as_its_weakest_finding(parts, whole):
    assert Claim("", "", [Finding("", part) for part in parts]).verdict is whole


def entry(error, baseline=0.5):
    """Of 1,000 utterances, with three seeds that differ a little."""
    wrong = [np.arange(1000) < round(1000 * error) + seed for seed in (-1, 0, 1)]
    return {"errors": np.array(wrong, float), "baseline": [np.arange(1000) < 1000 * baseline]}


def photonic_results(*, lead, lead_in_noise, gain, best_generation, samples, is_ti46=True):
    def task(deep, lead):
        entries = {f"{depth}x100": entry(deep) for depth in range(2, 7)}
        entries |= {f"1x{100 * depth}": entry(deep + lead) for depth in range(2, 7)}
        losses = [np.abs(np.arange(41) - best_generation - seed) for seed in range(3)]
        entries["cma"] = entry(deep + 0.1 - gain) | {"held_out_losses": losses}
        entries["2x100"] = entry(deep + 0.1)
        entries["1x200"] = entry(deep + 0.1 + lead)
        return {"nodes": 100, "entries": entries}

    traffic = {"frames": 125, "samples": samples, "sample_rate": 1e6, "link_values": 2e6}
    about = {"is_ti46": is_ti46, "is_audio": True, "traffic": traffic}
    tasks = {
        "digits": task(0.005 if lead > 0 else 0.2, lead) | about,
        "digits-3dB": task(0.3, lead_in_noise),
    }
    return {"protocol": {"most_layers": 6, "generations": 40}, "tasks": tasks}


AS_CLAIMED = {"lead": 0.05, "lead_in_noise": 0.2, "gain": 0.05, "best_generation": 12}


def verdicts(claims):
    return [claim.verdict for claim in claims]


def test_the_photonic_claims_follow_the_results():
    held = photonic_claims(photonic_results(**AS_CLAIMED, samples=499_000))
    assert verdicts(held) == [YES] * 6 + [UNTESTABLE]
    # Two seconds of speech, in 0.499 s on the board and 0.001 s on the link.
    assert held[5].findings[0].estimate.value == pytest.approx(4)
    opposite = {"lead": -0.05, "lead_in_noise": -0.2, "gain": -0.05, "best_generation": 37}
    failed = photonic_claims(photonic_results(**opposite, samples=1_500_000))
    assert verdicts(failed) == [NO] * 6 + [UNTESTABLE]


def test_a_lead_that_is_smaller_in_noise_does_not_count():
    results = photonic_results(**AS_CLAIMED | {"lead": 0.2, "lead_in_noise": 0.05}, samples=1)
    assert verdicts(photonic_claims(results))[:2] == [YES, NO]


def test_the_papers_error_rate_is_tested_on_its_own_corpus_only():
    results = photonic_results(**AS_CLAIMED, samples=1, is_ti46=False)
    assert verdicts(photonic_claims(results))[4] is UNTESTABLE


def cellular_results(waveform, speech, *, chip_adds, noise_adds, annealed):
    random = np.random.default_rng(0)
    weights = np.meshgrid(*[np.linspace(-1, 1, 9)] * 3, indexing="ij")

    def task(surface, noise, errors):
        ideal = 0.3 + 0.05 * surface(*weights)
        boards = {"ideal": 0, "chip": chip_adds, "quiet-chip": chip_adds - noise}
        return {
            "is_ti46": True,
            "entries": dict(zip(("ideal", "chip", "ordinary"), map(entry, errors), strict=True)),
            "sweeps": {
                board: (ideal.ravel() + added + random.normal(0, 1e-4, (4, ideal.size))).tolist()
                for board, added in boards.items()
            },
        }

    tasks = {
        "waveform": task(waveform, -noise_adds, annealed[0]),
        "digits": task(speech, noise_adds, annealed[1]),
    }
    return {"protocol": {"steps": 9}, "tasks": tasks}


def test_the_cellular_claims_follow_the_results():
    held = cellular_results(
        lambda d, lateral, s: -d + abs(s) + d * s + np.cos(4 * np.pi * lateral),
        lambda d, lateral, s: 3 * abs(lateral) + abs(d) + 0.05 * abs(s),
        chip_adds=0.03,
        noise_adds=0.01,
        annealed=[(0.01, 0.001, 0.01), (0.03, 0.06, 0.02)],
    )
    assert verdicts(cellular_claims(held)) == [YES] * 13
    failed = cellular_results(
        lambda d, lateral, s: d - abs(s) - d * s + lateral,
        lambda d, lateral, s: (d - 0.25) ** 2 + s**2 + 0.2 * np.cos(4 * np.pi * lateral),
        chip_adds=-0.03,
        noise_adds=-0.01,
        annealed=[(0.6, 0.7, 0.6), (0.7, 0.6, 0.6)],
    )
    assert verdicts(cellular_claims(failed)) == [NO] * 13
