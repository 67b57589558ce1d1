"""The report on the cellular paper."""

from itertools import product

import numpy as np

from luxloop.host.learning.reservoirs.cellular import SYMMETRIC
from luxloop.host.reproduce.cellular import plots
from luxloop.host.reproduce.cellular.claims import (
    PAPERS_BASELINES,
    PAPERS_ERRORS,
    RESERVOIRS,
    cellular_claims,
    sweep_of,
)
from luxloop.host.reproduce.cellular.protocol import CHIP, IDEAL, PROBES, QUIET_CHIP
from luxloop.host.reproduce.report import Report, Section, Table, error_rows, in_words
from luxloop.host.reproduce.tasks import TITLES
from luxloop.host.reproduce.verdicts import judged
from luxloop.host.search.run_folder import Record


def cellular_report(results: Record) -> Report:
    protocol, tasks = results["protocol"], results["tasks"]
    table = _error_table(tasks)
    return Report(
        title="The cellular reservoir, in simulation",
        paper="After Verstraeten, Xavier-de-Souza, Schrauwen, Suykens, Stroobandt and Vandewalle, "
        "“Pattern classification with CNNs as reservoirs”.",
        method=[
            "The lattice has 8 x 8 cells and input weights of ±0.1, and the readout sees the input "
            "too. A word gets the class with the largest mean output. “Chip” is luxloop's model of "
            "one, with 8 bits, mismatch, noise and drift. The ordinary reservoir has 64 tanh nodes "
            "with the same input weights and a spectral radius of 0.9. It is not tuned, and is "
            f"tested with {protocol['ordinary_seeds']} seeds.",
            f"A sweep takes {protocol['steps']} values of each weight from -1 to 1, with each of "
            f"{protocol['sweep_seeds']} seeds. Its errors are cross-validated in 3 folds of the "
            "search's data, so they do not compare with test errors. Claims about templates are "
            "judged on the simulated lattice.",
            f"Coupled Simulated Annealing searches all nine weights, with {PROBES} probes and "
            f"{protocol['iterations']:,} iterations, for each of {protocol['annealing_seeds']} "
            "seeds. The paper searched on test error, which makes its figures lower.",
        ],
        headline=table,
        sections=[
            Section(
                "Errors",
                "The lattice and the chip have annealed templates. The paper's figures for them "
                "are the best that its searches found, and its digits are from TI-46.",
                {"errors": plots.errors(results)},
                [table, _templates(tasks)],
            ),
            Section(
                "Template maps",
                "A symmetric template has a diagonal, a lateral and a self weight. Each map shows "
                "a pair of them, with the mean or the variance of the error over the third. Errors "
                "are first averaged over seeds. The template of zeros is their baseline: a map "
                "also averages over the many templates that do no better.",
                {
                    f"maps-{task}-{board}": plots.template_maps(results, task, board)
                    for task, board in product(tasks, (IDEAL, CHIP))
                },
                [_sweep_baselines(results)],
            ),
            Section(
                "What the chip changes",
                "All templates of the sweeps, by their error. A curve that lies lower has fewer "
                "good ones.",
                {"templates": plots.template_shares(results)},
            ),
        ],
        claims=judged(cellular_claims(results), too_small=results["quick"]),
        sheets={
            "errors": error_rows(results, lambda task, name: PAPERS_ERRORS[task][name]),
            "sweeps": _sweep_rows(tasks, protocol["steps"]),
        },
    )


def _error_table(tasks: Record) -> Table:
    rows = []
    for name, task in tasks.items():
        entries = [task["entries"][reservoir] for reservoir in RESERVOIRS]
        ours = [in_words(entry["errors"]) for entry in entries]
        papers = [f"{100 * PAPERS_ERRORS[name][reservoir]:g} %" for reservoir in RESERVOIRS]
        rows.append([TITLES[name], *ours, in_words(entries[0]["baseline"])])
        rows.append([f"{TITLES[name]}, in the paper", *papers, PAPERS_BASELINES[name]])
    return Table(["Test error", *RESERVOIRS.values(), "No reservoir"], rows)


def _templates(tasks: Record) -> Table:
    rows = []
    for name, board in product(tasks, (IDEAL, CHIP)):
        entry = tasks[name]["entries"][board]
        seed = int(np.argmin(entry["losses"]))
        weights = ",".join(f"{weight:g}" for weight in entry["settings"][seed]["template"])
        title = f"{TITLES[name]}: {RESERVOIRS[board].lower()}"
        rows.append([title, str(seed), in_words([entry["errors"][seed]]), weights])
    return Table(["The search with the lowest loss", "Seed", "Test error", "Template"], rows)


def _sweep_baselines(results: Record) -> Table:
    rows = []
    for name, board in product(results["tasks"], (IDEAL, CHIP, QUIET_CHIP)):
        errors = sweep_of(results, name, board).mean(axis=0).ravel()
        figures = errors[len(errors) // 2], np.median(errors), errors.min()
        where = RESERVOIRS.get(board, "chip with no noise").lower()
        rows.append([f"{TITLES[name]}: {where}", *(f"{100 * each:.1f} %" for each in figures)])
    return Table(["Error in the sweep", "Template of zeros", "Median", "Best"], rows)


def _sweep_rows(tasks: Record, steps: int) -> list[Record]:
    values = np.linspace(-1, 1, steps).round(4).tolist()
    points = [dict(zip(SYMMETRIC, p, strict=True)) for p in product(values, repeat=len(SYMMETRIC))]
    return [
        {"task": name, "board": board, "seed": seed, **point, "error": error}
        for name, task in tasks.items()
        for board, seeds in task["sweeps"].items()
        for seed, errors in enumerate(seeds)
        for point, error in zip(points, errors, strict=True)
    ]
