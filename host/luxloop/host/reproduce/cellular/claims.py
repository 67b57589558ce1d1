"""Tests the cellular paper's claims against the results.

A sweep is an array of errors by seed, and by diagonal, lateral and self weight.
"""

from collections.abc import Iterator
from itertools import product

import numpy as np

from luxloop.host.reproduce import verdicts
from luxloop.host.reproduce.cellular.protocol import CHIP, IDEAL, ORDINARY, QUIET_CHIP
from luxloop.host.reproduce.tasks import DIGITS, TITLES, WAVEFORM
from luxloop.host.reproduce.verdicts import ERROR_RULE, Claim, Finding, judge_positive
from luxloop.host.search.run_folder import Record
from luxloop.spec.arrays import Floats

RESERVOIRS = {IDEAL: "Simulated lattice", CHIP: "Chip", ORDINARY: "Ordinary reservoir"}
PAPERS_ERRORS = {
    WAVEFORM: {IDEAL: 0.01, CHIP: 0.001, ORDINARY: 0.01},
    DIGITS: {IDEAL: 0.036, CHIP: 0.06, ORDINARY: 0.02},
}

_NEGLIGIBLE = 0.2  # of the standard deviation over all templates
_NO_EFFECT = (
    "The difference in mean error must be within a fifth of the standard deviation over all "
    "templates, either way."
)


def sweep_of(results: Record, task: str, board: str) -> Floats:
    """Return the sweep of a task on a board."""
    grid = [results["protocol"]["steps"]] * 3
    return np.reshape(results["tasks"][task]["sweeps"][board], (-1, *grid))


def cellular_claims(results: Record) -> list[Claim]:
    waveform, speech = (sweep_of(results, task, IDEAL) for task in (WAVEFORM, DIGITS))
    rougher = _roughness(waveform) - _roughness(speech)
    return [
        *_waveform_claims(waveform),
        Claim(
            "The surface is smoother on speech than on the waveform task.",
            "Roughness is the rms step between neighbouring templates, over the standard deviation "
            "of all. That of the waveform task less that of speech must be above 0.",
            [verdicts.judge_above("The waveform's roughness", rougher, 0, "more")],
        ),
        *_speech_claims(speech),
        *_chip_claims(results),
        *_error_claims(results["tasks"]),
    ]


def _waveform_claims(sweep: Floats) -> Iterator[Claim]:
    diagonal, lateral, own = _weights(sweep)
    yield Claim(
        "On the waveform task, positive diagonals help.",
        "The difference in mean error must be above 0.",
        [judge_positive("Negative diagonals, less positive ones", _contrast(sweep, -diagonal))],
    )
    yield Claim(
        "On the waveform task, the lateral sign does not matter.",
        _NO_EFFECT,
        [_judge_negligible("Positive laterals, less negative ones", sweep, lateral)],
    )
    signs = {
        "Self weights above 0.5 in size, less those below": abs(own) - 0.5,
        "Like signs, less opposite ones": diagonal * own,
    }
    yield Claim(
        "On the waveform task, the self weight should be small, and opposite in sign to the "
        "diagonal.",
        "Each difference in mean error must be above 0.",
        [judge_positive(about, _contrast(sweep, sign)) for about, sign in signs.items()],
    )


def _speech_claims(sweep: Floats) -> Iterator[Claim]:
    diagonal, lateral, own = _weights(sweep)
    signs = {
        "Positive diagonals, less negative ones": diagonal,
        "Positive laterals, less negative ones": lateral,
        "Positive self weights, less negative ones": own,
        "Like signs of diagonal and self, less opposite ones": diagonal * own,
    }
    findings = [_judge_negligible(about, sweep, sign) for about, sign in signs.items()]
    yield Claim("On speech, only the weights' magnitudes matter.", _NO_EFFECT, findings)
    by_lateral, by_diagonal = (sweep.mean(axis=rest).std(axis=1) for rest in ((1, 3), (2, 3)))
    yield Claim(
        "On speech, lateral weights matter more than diagonal ones.",
        "A weight's effect is the standard deviation, over its values, of the mean error. The "
        "difference must be above 0.",
        [judge_positive("The lateral effect, less the diagonal one", by_lateral - by_diagonal)],
    )
    ratios = [_elongation(plane) for plane in sweep.mean(axis=2)]
    yield Claim(
        "On speech, the best self and diagonal weights lie along a ridge.",
        "The best fifth of the map of those two weights must be over twice as long as it is "
        "wide, by its principal axes.",
        [verdicts.judge_above("The best fifth", ratios, 2, "times as long as wide")],
    )


def _chip_claims(results: Record) -> Iterator[Claim]:
    def judge_bad_share(task: str) -> Finding:
        ideal, chip = (_by_template(sweep_of(results, task, board)) for board in (IDEAL, CHIP))
        bad = (ideal.min(axis=1, keepdims=True) + ideal.max(axis=1, keepdims=True)) / 2
        return judge_positive(TITLES[task], (chip > bad).mean(axis=1) - (ideal > bad).mean(axis=1))

    def judge_noise(task: str, sign: int) -> list[Finding]:
        """Test whether the chip's noise raises the error (``sign`` 1) or lowers it (-1)."""
        entries = results["tasks"][task]["entries"]
        annealed = np.subtract(entries[CHIP]["errors"], entries[IDEAL]["errors"])
        noisy, quiet = (_best_tenth(sweep_of(results, task, board)) for board in (CHIP, QUIET_CHIP))
        boards, states = ("chip", "lattice")[::sign], ("with", "without")[::sign]
        differences = {
            "Annealed: the {} less the {}".format(*boards): annealed,
            "The best tenth of the sweep: {} noise, less {}".format(*states): noisy - quiet,
        }
        return [judge_positive(about, sign * each) for about, each in differences.items()]

    yield Claim(
        "Bad templates are commoner on the chip.",
        "A template is bad if its error is nearer the worst than the best of the simulated "
        "lattice. Their share on the chip, less that on the lattice, must be above 0.",
        [judge_bad_share(task) for task in results["tasks"]],
    )
    rule = (
        "Each difference in error must be above 0. The first is the paper's comparison. The second "
        "isolates the noise: it is of one chip, with its noise and drift on and off. Without it, "
        "the chip's rounding to 8 bits is itself a nonlinearity that a readout can use."
    )
    yield Claim("The chip's noise hurts speech.", rule, judge_noise(DIGITS, 1))
    yield Claim("The chip's noise helps the waveform task.", rule, judge_noise(WAVEFORM, -1))


def _error_claims(tasks: Record) -> Iterator[Claim]:
    def judge_errors(task: str, testable: bool) -> Iterator[Finding]:
        for name, papers in PAPERS_ERRORS[task].items():
            about = f"{RESERVOIRS[name]}, against {100 * papers:g} %"
            errors = tasks[task]["entries"][name]["errors"]
            yield verdicts.judge_error(about, errors, papers, testable=testable)

    gains = []
    for task, board in product(tasks, (IDEAL, CHIP)):
        entry = tasks[task]["entries"][board]
        gain = np.subtract(entry["baseline"], entry["errors"])
        gains.append(judge_positive(f"{TITLES[task]}: {RESERVOIRS[board].lower()}", gain))
    yield Claim(
        "An annealed template beats the readout alone.",
        "The error with no reservoir, less that with one, must be above 0.",
        gains,
    )
    yield Claim(
        "The waveform errors are 1 % simulated, 0.1 % on the chip and 1 % for an ordinary "
        "reservoir.",
        f"{ERROR_RULE} The paper's first two are the best that a search on test error found.",
        list(judge_errors(WAVEFORM, testable=True)),
    )
    yield Claim(
        "The errors on TI-46 digits are 3.6 % simulated, 6 % on the chip and 2 % for an "
        "ordinary reservoir.",
        f"It needs TI-46. {ERROR_RULE}",
        list(judge_errors(DIGITS, tasks[DIGITS]["is_ti46"])),
    )


def _weights(sweep: Floats) -> tuple[Floats, ...]:
    """Return the diagonal, lateral and self weight at each point of the sweep's grid."""
    values = np.linspace(-1, 1, sweep.shape[1]).round(9)
    return tuple(np.meshgrid(values, values, values, indexing="ij"))


def _by_template(sweep: Floats) -> Floats:
    return sweep.reshape(len(sweep), -1)


def _contrast(sweep: Floats, sign: Floats) -> Floats:
    """Return each seed's mean error where ``sign`` is positive, less that where it is negative."""
    return np.asarray(sweep[:, sign > 0].mean(axis=1) - sweep[:, sign < 0].mean(axis=1))


def _judge_negligible(about: str, sweep: Floats, sign: Floats) -> Finding:
    """Test for equivalence: the `_contrast` must lie within a margin of 0."""
    margin = 100 * _NEGLIGIBLE * float(_by_template(sweep).std(axis=1).mean())
    estimate = verdicts.IntervalEstimate.of(100 * _contrast(sweep, sign))
    verdict = estimate.between(-margin, margin)
    return Finding(f"{about} (negligible within ±{margin:.2f})", verdict, estimate, "points")


def _roughness(sweep: Floats) -> Floats:
    """Return each seed's rms step between neighbouring templates, in standard deviations."""
    squares = [_by_template(np.diff(sweep, axis=axis) ** 2).mean(axis=1) for axis in (1, 2, 3)]
    spread = np.maximum(_by_template(sweep).std(axis=1), 1e-12)
    return np.asarray(np.sqrt(np.mean(squares, axis=0)) / spread)


def _elongation(plane: Floats) -> float:
    """Return the ratio of the principal axes of the best fifth of a map."""
    cells = np.argwhere(plane <= np.quantile(plane, 0.2))
    # A cell has a width of its own, or a single row of them would be infinitely thin.
    narrow, long = np.linalg.eigvalsh(np.cov(cells.T, bias=True) + np.eye(2) / 12)
    return float(np.sqrt(long / narrow))


def _best_tenth(sweep: Floats) -> Floats:
    """Return each seed's mean error over its best tenth of templates."""
    ranked = np.sort(_by_template(sweep), axis=1)
    return np.asarray(ranked[:, : ranked.shape[1] // 10].mean(axis=1))
