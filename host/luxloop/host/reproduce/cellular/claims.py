"""The cellular paper's claims, each put to the results.

A sweep is an array of errors by seed, and by diagonal, lateral and self weight.
"""

from typing import Any

import numpy as np

from luxloop.host.reproduce.cellular.protocol import CHIP, IDEAL, ORDINARY, QUIET_CHIP
from luxloop.host.reproduce.tasks import DIGITS, TITLES, WAVEFORM
from luxloop.host.reproduce.verdicts import REACHED, Claim, Estimate, Finding, excess, reached
from luxloop.host.search.run_folder import Record
from luxloop.spec.arrays import Floats

RESERVOIRS = {IDEAL: "Simulated lattice", CHIP: "Chip", ORDINARY: "Ordinary reservoir"}
PAPERS_ERRORS = {
    WAVEFORM: {IDEAL: 0.01, CHIP: 0.001, ORDINARY: 0.01},
    DIGITS: {IDEAL: 0.036, CHIP: 0.06, ORDINARY: 0.02},
}
PAPERS_BASELINES = {WAVEFORM: "fails", DIGITS: "11 %"}

_NEGLIGIBLE = 0.2  # of the standard deviation over all templates
_RIDGE_SHAPE = 2.0
_NO_EFFECT = (
    "The difference in mean error must be within a fifth of the standard deviation over all "
    "templates, either way."
)


def sweep_of(results: Record, task: str, board: str) -> Floats:
    grid = [results["protocol"]["steps"]] * 3
    return np.reshape(results["tasks"][task]["sweeps"][board], (-1, *grid))


def cellular_claims(results: Record) -> list[Claim]:
    waveform, speech = (sweep_of(results, task, IDEAL) for task in (WAVEFORM, DIGITS))
    return [
        *waveform_claims(waveform),
        Claim(
            "The surface is smoother on speech than on the waveform task.",
            "Roughness is the rms step between neighbouring templates, over the standard deviation "
            "of all. That of the waveform task less that of speech must be above 0.",
            [
                _above(
                    0, "The waveform's roughness", _roughness(waveform) - _roughness(speech), "more"
                )
            ],
        ),
        *speech_claims(speech),
        *_chip_claims(results),
        *_table_claims(results["tasks"]),
    ]


def waveform_claims(sweep: Floats) -> list[Claim]:
    diagonal, lateral, own = _weights(sweep)
    return [
        Claim(
            "On the waveform task, positive diagonals help.",
            "The difference in mean error must be above 0.",
            [excess("Negative diagonals, less positive ones", _contrast(sweep, -diagonal))],
        ),
        Claim(
            "On the waveform task, the lateral sign does not matter.",
            _NO_EFFECT,
            [_negligible("Positive laterals, less negative ones", sweep, lateral)],
        ),
        Claim(
            "On the waveform task, the self weight should be small, and opposite in sign to the "
            "diagonal.",
            "Each difference in mean error must be above 0.",
            [
                excess(
                    "Self weights above 0.5 in size, less those below",
                    _contrast(sweep, abs(own) - 0.5),
                ),
                excess("Like signs, less opposite ones", _contrast(sweep, diagonal * own)),
            ],
        ),
    ]


def speech_claims(sweep: Floats) -> list[Claim]:
    diagonal, lateral, own = _weights(sweep)
    signs = {
        "Positive diagonals, less negative ones": diagonal,
        "Positive laterals, less negative ones": lateral,
        "Positive self weights, less negative ones": own,
        "Like signs of diagonal and self, less opposite ones": diagonal * own,
    }
    by_lateral, by_diagonal = (sweep.mean(axis=rest).std(axis=1) for rest in ((1, 3), (2, 3)))
    shapes = [_elongation(plane) for plane in sweep.mean(axis=2)]
    return [
        Claim(
            "On speech, only the weights' magnitudes matter.",
            _NO_EFFECT,
            [_negligible(about, sweep, sign) for about, sign in signs.items()],
        ),
        Claim(
            "On speech, lateral weights matter more than diagonal ones.",
            "A weight's effect is the standard deviation, over its values, of the mean error. The "
            "difference must be above 0.",
            [excess("The lateral effect, less the diagonal one", by_lateral - by_diagonal)],
        ),
        Claim(
            "On speech, the best self and diagonal weights lie along a ridge.",
            "The best fifth of the map of those two weights must be over twice as long as it is "
            "wide, by its principal axes.",
            [_above(_RIDGE_SHAPE, "The best fifth", shapes, "times as long as wide")],
        ),
    ]


def _chip_claims(results: Record) -> list[Claim]:
    def commoner(task: str) -> Finding:
        ideal, chip = (_by_template(sweep_of(results, task, board)) for board in (IDEAL, CHIP))
        bad = (ideal.min(axis=1, keepdims=True) + ideal.max(axis=1, keepdims=True)) / 2
        return excess(TITLES[task], (chip > bad).mean(axis=1) - (ideal > bad).mean(axis=1))

    def cost_of_noise(task: str, sign: int) -> list[Finding]:
        entries = results["tasks"][task]["entries"]
        annealed = np.subtract(entries[CHIP]["errors"], entries[IDEAL]["errors"])
        noisy, quiet = (_best_tenth(sweep_of(results, task, board)) for board in (CHIP, QUIET_CHIP))
        boards, states = ("chip", "lattice")[::sign], ("with", "without")[::sign]
        return [
            excess("Annealed: the {} less the {}".format(*boards), sign * annealed),
            excess(
                "The best tenth of the sweep: {} noise, less {}".format(*states),
                sign * (noisy - quiet),
            ),
        ]

    rule = (
        "Each difference in error must be above 0. The first is the paper's comparison. The second "
        "isolates the noise: it is of one chip, with its noise and drift on and off. Without it, "
        "the chip's rounding to 8 bits is itself a nonlinearity that a readout can use."
    )
    return [
        Claim(
            "Bad templates are commoner on the chip.",
            "A template is bad if its error is nearer the worst than the best of the simulated "
            "lattice. Their share on the chip, less that on the lattice, must be above 0.",
            [commoner(task) for task in results["tasks"]],
        ),
        Claim("The chip's noise hurts speech.", rule, cost_of_noise(DIGITS, 1)),
        Claim("The chip's noise helps the waveform task.", rule, cost_of_noise(WAVEFORM, -1)),
    ]


def _table_claims(tasks: Record) -> list[Claim]:
    def figures(task: str, testable: bool) -> list[Finding]:
        return [
            reached(
                f"{RESERVOIRS[name]}, against {100 * error:g} %",
                tasks[task]["entries"][name]["errors"],
                error,
                testable=testable,
            )
            for name, error in PAPERS_ERRORS[task].items()
        ]

    gains = [
        excess(
            f"{TITLES[task]}: {RESERVOIRS[name].lower()}",
            np.subtract(entry["baseline"], entry["errors"]),
        )
        for task in tasks
        for name, entry in tasks[task]["entries"].items()
        if name != ORDINARY
    ]
    return [
        Claim(
            "An annealed template beats the readout alone.",
            "The error with no reservoir, less that with one, must be above 0.",
            gains,
        ),
        Claim(
            "The waveform errors are 1 % simulated, 0.1 % on the chip and 1 % for an ordinary "
            "reservoir.",
            f"{REACHED} The paper's first two are the best that a search on test error found.",
            figures(WAVEFORM, testable=True),
        ),
        Claim(
            "The errors on TI-46 digits are 3.6 % simulated, 6 % on the chip and 2 % for an "
            "ordinary reservoir.",
            f"It needs TI-46. {REACHED}",
            figures(DIGITS, tasks[DIGITS]["is_ti46"]),
        ),
    ]


def _weights(sweep: Floats) -> tuple[Floats, ...]:
    values = np.linspace(-1, 1, sweep.shape[1]).round(9)
    return tuple(np.meshgrid(values, values, values, indexing="ij"))


def _by_template(sweep: Floats) -> Floats:
    return sweep.reshape(len(sweep), -1)


def _contrast(sweep: Floats, sign: Floats) -> Any:
    """For each seed, the mean error where ``sign`` is positive less that where it is negative."""
    return sweep[:, sign > 0].mean(axis=1) - sweep[:, sign < 0].mean(axis=1)


def _negligible(about: str, sweep: Floats, sign: Floats) -> Finding:
    margin = 100 * _NEGLIGIBLE * float(_by_template(sweep).std(axis=1).mean())
    estimate = Estimate.of(100 * _contrast(sweep, sign))
    verdict = estimate.between(-margin, margin)
    return Finding(f"{about} (negligible within ±{margin:.2f})", verdict, estimate, "points")


def _above(bound: float, about: str, samples: Any, unit: str) -> Finding:
    estimate = Estimate.of(samples)
    return Finding(about, estimate.between(least=bound), estimate, unit)


def _roughness(sweep: Floats) -> Any:
    squares = [_by_template(np.diff(sweep, axis=axis) ** 2).mean(axis=1) for axis in (1, 2, 3)]
    return np.sqrt(np.mean(squares, axis=0)) / np.maximum(_by_template(sweep).std(axis=1), 1e-12)


def _elongation(plane: Floats) -> float:
    cells = np.argwhere(plane <= np.quantile(plane, 0.2))
    # A cell has a width of its own, or a single row of them would be infinitely thin.
    narrow, long = np.linalg.eigvalsh(np.cov(cells.T, bias=True) + np.eye(2) / 12)
    return float(np.sqrt(long / narrow))


def _best_tenth(sweep: Floats) -> Any:
    ranked = np.sort(_by_template(sweep), axis=1)
    return ranked[:, : ranked.shape[1] // 10].mean(axis=1)
