"""`tune`: a search for each seed, then one test of its start and of its result."""

import hashlib
import json
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.base import clone

from luxloop.boards.opening import board_name, is_shareable
from luxloop.host.data.dataset import Dataset
from luxloop.host.learning.classifier import ReservoirClassifier
from luxloop.host.learning.evaluation import assign_folds, check_data, evaluate
from luxloop.host.learning.readout import check_kind
from luxloop.host.learning.reservoirs import DelayReservoir, DrivenReservoir
from luxloop.host.search.objective import Candidate
from luxloop.host.search.plan import Plan, plan_search, run_plans
from luxloop.host.search.run_folder import Record, RunFolder, open_run
from luxloop.host.search.splits import Splits, split_for_search
from luxloop.host.workers import Task, Workers, one_thread, open_workers
from luxloop.spec.checks import positive_number
from luxloop.spec.errors import InputError
from luxloop.support.progress import track


@dataclass(frozen=True, eq=False)
class Tuning:
    """The outcome of `tune`.

    Attributes
    ----------
    model : the first seed's result, trained.
    summary : what ``result.json`` holds, such as the errors and the settings of each seed.
    evaluations : a record of each run of the board.
    run_dir : the folder with all of these, and the plots.
    """

    model: ReservoirClassifier
    summary: Record
    evaluations: list[Record]
    run_dir: Path

    @property
    def error(self) -> float:
        return float(self.summary["error"])

    @property
    def start_error(self) -> float:
        return float(self.summary["start_error"])

    @property
    def baseline_error(self) -> float:
        return float(self.summary["baseline_error"])


def tune(
    model: ReservoirClassifier,
    train: Dataset,
    test: Dataset | None = None,
    *,
    method: str = "bayes",
    over: str | Sequence[str] | None = None,
    budget: int | None = None,
    batch: int | None = None,
    tuning: Dataset | None = None,
    folds: int | str | None = None,
    repeats: int = 1,
    run_dir: str | os.PathLike[str] | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
) -> Tuning:
    """Search from the settings of ``model``, which is left as it is. See `docs/tuning.md`.

    Parameters
    ----------
    method : ``"bayes"``, ``"random"``, ``"csa"`` or ``"sweep"`` for settings; ``"cma"`` or
        ``"gradient"`` for masks.
    over : what to search, such as ``"alpha,beta=0.1:1,bias"`` or ``"mask0"``.
    budget, batch : the most runs of the board for a seed, and how many to propose at once.
    tuning : the data to search on. By default ``train``, or with no ``test`` a share of it.
    folds, repeats : as for `evaluate`. Each seed gets a search of its own.
    run_dir : where the search is recorded; by default under ``runs/``. The same call resumes it.
    workers, scheduler : local processes, by default one a core; or a Dask scheduler's address.
    """
    start = _starting_model(model)
    splits = _checked_splits(start, train, test, tuning, folds)
    plan = plan_search(
        method, start, splits, folds, over=over, budget=budget, batch=batch, repeats=repeats
    )
    digest = hashlib.sha256(json.dumps(plan.description).encode()).hexdigest()[:10]
    path = Path("runs", f"{method}-{digest}") if run_dir is None else Path(run_dir)

    with (
        open_workers(workers, scheduler, shareable=is_shareable(start.board_in_use)) as pool,
        open_run(path, plan.description) as folder,
        one_thread(),
    ):
        if folder.result is None or not (path / "model.npz").exists():
            try:
                (best,) = run_plans([(plan, folder)], pool)
                _conclude(plan, best, splits, folds, folder, pool)
            except KeyboardInterrupt as interruption:
                interruption.add_note(f"The same search resumes from {path}.")
                raise
        result = ReservoirClassifier.load(path / "model.npz", board=start.board)
        return Tuning(result, folder.result or {}, folder.evaluations, path)


def _starting_model(model: ReservoirClassifier) -> ReservoirClassifier:
    if not isinstance(model, ReservoirClassifier):
        raise InputError(f"tune starts from a ReservoirClassifier, not a {type(model).__name__}")
    start: ReservoirClassifier = clone(model)
    if start.reservoir is None:
        start.reservoir = DelayReservoir()
    if not isinstance(start.reservoir, DrivenReservoir):
        raise InputError("with no reservoir there is nothing to search: train chooses the ridge")
    check_kind(start.readout)
    if start.ridge is not None:
        positive_number("ridge", start.ridge)
    return start


def _checked_splits(
    start: ReservoirClassifier,
    train: Dataset,
    test: Dataset | None,
    tuning: Dataset | None,
    folds: int | str | None,
) -> Splits:
    """Whatever would fail after the search must fail before it."""
    if test is not None and folds is not None:
        raise InputError("give either a test set or folds, not both")
    check_data(start, train, test)
    splits = split_for_search(train, test, tuning, folds)
    check_data(start, splits.tuning, train)
    if test is None:
        assign_folds(splits.train, folds)
    return splits


def _conclude(
    plan: Plan,
    best: list[Candidate],
    splits: Splits,
    folds: int | str | None,
    folder: RunFolder,
    workers: Workers,
) -> None:
    from luxloop.host.search.plots import plot_search

    method, starts = plan.method, plan.starts
    results = [candidate.applied_to(s) for candidate, s in zip(best, starts, strict=True)]
    tasks = [Task(_test, splits, (model, folds)) for model in (*results, *starts)]
    tests = list(track(workers.run(tasks), "Testing", len(tasks)))
    after, before = tests[: len(starts)], tests[len(starts) :]
    data = splits.everything
    trained = [
        test.model or model.fit(data.x, data.y, data.channels)
        for model, test in zip(results, after, strict=True)
    ]
    for repeat, model in enumerate(trained):
        model.save(folder.path / (f"model-seed{model.seed}.npz" if repeat else "model.npz"))
    plot_search(folder.path, folder.evaluations, method, board_name(starts[0].board_in_use))
    errors, start_errors = [t.error for t in after], [t.error for t in before]
    key, _ = plan.judged_by
    scored = [record for record in folder.evaluations if key in record]
    losses = [[r[key] for r in scored if r["seed"] == start.seed] for start in starts]
    folder.finish(
        {
            "error": float(np.mean(errors)),
            "start_error": float(np.mean(start_errors)),
            "baseline_error": after[0].baseline_error,
            "loss": float(np.mean([min(seen) for seen in losses])),
            "start_loss": float(np.mean([seen[0] for seen in losses])),
            "errors": errors,
            "start_errors": start_errors,
            "test_count": len(after[0].labels),
            "readout": after[0].readout,
            "protocol": after[0].protocol,
            "searched_on": splits.description,
            "evaluations": len(folder.evaluations),
            "settings": [dict(candidate.settings) for candidate in best],
            "ridge": trained[0].readout_.fit.strength,
        }
    )


def _test(splits: Splits, item: tuple[ReservoirClassifier, int | str | None]) -> Any:
    return evaluate(item[0], splits.train, splits.test, folds=item[1])
