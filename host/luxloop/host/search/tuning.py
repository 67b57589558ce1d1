"""`tune`: a search for each seed, then one test of its start and of its result."""

from __future__ import annotations

import hashlib
import json
import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING, Any

from sklearn.base import clone

from luxloop.boards.opening import board_name
from luxloop.host.evaluation.metrics import METRICS
from luxloop.host.evaluation.result import open_task, run_task, workers_for
from luxloop.host.evaluation.task import Task
from luxloop.host.learning.estimator import ReservoirEstimator
from luxloop.host.learning.reservoirs import DrivenReservoir
from luxloop.host.learning.reservoirs.axes import Axis
from luxloop.host.search.objective import Candidate
from luxloop.host.search.older_runs import as_begun
from luxloop.host.search.plan import Plan, judged_losses, plan_search, run_plans
from luxloop.host.search.run_folder import Record, begun_in, open_run
from luxloop.host.search.space import names_masks
from luxloop.host.search.splits import Splits
from luxloop.host.workers import Workers, one_thread
from luxloop.spec.errors import InputError
from luxloop.support.outputs import keeping_results
from luxloop.support.progress import track

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False)
class Tuning:
    """The outcome of `tune`.

    Attributes
    ----------
    model : the first seed's result, trained.
    summary : what ``result.json`` holds, such as the errors and the settings of each seed.
    evaluations : a record of each run of the board.
    run_dir : the folder with all of these, and the plots.
    axes, is_grid : the settings that were searched, and whether by a sweep.
    """

    model: Any
    summary: Record
    evaluations: list[Record]
    run_dir: Path
    axes: Sequence[Axis]
    is_grid: bool

    @property
    def error(self) -> float:
        return float(self.summary["error"])

    @property
    def start_error(self) -> float:
        return float(self.summary["start_error"])

    @property
    def baseline_error(self) -> float:
        return float(self.summary["baseline_error"])

    def plot(self) -> Figure:
        """The map, if two settings were searched; and otherwise the convergence."""
        return next(iter(self.plots().values()))

    def plots(self) -> dict[str, Figure]:
        """Every picture, by name."""
        from luxloop.host.search.plots import search_figures

        board = board_name(self.model.setup.board)
        return search_figures(self.evaluations, self.axes, board, is_grid=self.is_grid)

    def __repr__(self) -> str:
        metric = METRICS[self.summary["metric"]]
        start, end, rival = (
            metric.text([e]) for e in (self.start_error, self.error, self.baseline_error)
        )
        return f"<Tuning: {metric.heading} from {start} to {end}, with no reservoir {rival}>"


def tune(
    model: ReservoirEstimator,
    train: Any,
    test: Any = None,
    *,
    method: str | None = None,
    over: str | Sequence[str] | None = None,
    budget: int | None = None,
    batch: int | None = None,
    tuning: Any = None,
    folds: int | str | None = None,
    repeats: int = 1,
    controls: bool = False,
    run_dir: str | os.PathLike[str] | None = None,
    figure_format: str = "png",
    workers: int | None = None,
    scheduler: str | None = None,
) -> Tuning:
    """Search for better settings or masks on training data, then test the start and the result.

    Parameters
    ----------
    model : ReservoirClassifier or ReservoirRegressor
        Where the search starts. It is left as it is.
    train, test : Dataset or Series
    method : str, optional
        "bayes", "random", "csa" or "sweep" for settings; "cma", "gradient" or "in-situ" for masks.
        By default "staged", which does settings and then masks; or, with ``over``, "bayes" for
        settings and "gradient" for masks.
    over : str, optional
        What to search, such as "alpha,beta=0.1:1,bias" or "mask0".
    budget, batch : int, optional
        The most runs of the board for a seed, and how many to propose at once.
    tuning : Dataset or Series, optional
        The data to search on. By default ``train``, or with no ``test`` a share of it.
    folds, repeats, controls, workers, scheduler
        As for `evaluate`. Each seed gets a search of its own.
    run_dir : path, optional
        Where the search is recorded; by default under ``runs/``. The same call resumes it, and
        one with a larger ``budget`` goes on from where it ended.
    figure_format : str
        Of the plots in that folder: "png", "pdf" or "svg".
    """
    search: Record = {
        "method": method,
        "over": over,
        "budget": budget,
        "batch": batch,
        "repeats": repeats,
    }
    where: Record = {"run_dir": run_dir, "workers": workers, "scheduler": scheduler}
    task = open_task(model, train, test, folds)
    return tune_task(
        model, task, tuning, controls=controls, figure_format=figure_format, **search, **where
    )


def tune_task(
    model: ReservoirEstimator,
    task: Task,
    tuning: Any,
    *,
    method: str | None,
    controls: bool,
    run_dir: str | os.PathLike[str] | None,
    figure_format: str,
    workers: int | None,
    scheduler: str | None,
    **search: Any,
) -> Tuning:
    """Whatever would fail after the search fails before it."""
    from luxloop.host.figures import save_figure

    begun = {} if run_dir is None else begun_in(Path(run_dir))
    model, task, tuning = as_begun(begun, model, task, tuning)
    start = task.prepare(model)
    if not isinstance(start.setup.reservoir, DrivenReservoir):
        raise InputError("with no reservoir there is nothing to search: train chooses the ridge")
    if figure_format not in ("png", "pdf", "svg"):
        raise InputError(f"figure_format must be png, pdf or svg, not {figure_format!r}")
    splits = Splits.of(task, tuning)
    method = method or begun.get("method") or _usual_method(search["over"])
    if method == begun.get("method") == "gradient" and search["over"] is None:
        search["over"] = begun["over"]
    plan = plan_search(method, start, splits, **search)
    path = _usual_folder(plan) if run_dir is None else Path(run_dir)
    with (
        workers_for(start, task, workers, scheduler) as pool,
        open_run(path, plan.description, extensible=not plan.method.is_grid) as folder,
        one_thread(),
    ):
        summary = folder.result
        lacks_controls = controls and "open_loop" not in (summary or {}).get("controls", ())
        if is_new := summary is None or lacks_controls or not (path / "model.npz").exists():
            try:
                (best,) = run_plans([(plan, folder)], pool)
                trained, summary = _conclude(plan, best, splits, folder.evaluations, pool, controls)
            except KeyboardInterrupt as interruption:
                interruption.add_note(f"The same search resumes from {path}.")
                raise
            with keeping_results():
                for repeat, each in enumerate(trained):
                    each.save(path / model_name(repeat, each.seed))
                folder.finish(summary)
        else:
            trained = [type(start).load(path / "model.npz", board=start.board)]
        assert summary is not None
        # Before a series could be searched, a result named neither its metric nor its one rival.
        plain = {"no_reservoir": summary["readout"]}
        usual = {
            "method": method,
            "metric": "error_rate",
            "rivals": plain,
            "controls": dict.fromkeys(plain, summary["baseline_error"]),
        }
        axes, is_grid = plan.method.axes, plan.method.is_grid
        result = Tuning(trained[0], usual | summary, folder.evaluations, path, axes, is_grid)
        if is_new or not (path / f"convergence.{figure_format}").exists():
            with keeping_results():
                for name, figure in result.plots().items():
                    save_figure(path / f"{name}.{figure_format}", figure)
        return result


def model_name(repeat: int, seed: int) -> str:
    """Of the file in a run folder that holds one seed's result."""
    return f"model-seed{seed}.npz" if repeat else "model.npz"


def _usual_method(over: str | Sequence[str] | None) -> str:
    if over is None:
        return "staged"
    return "gradient" if names_masks(over) else "bayes"


def _usual_folder(plan: Plan) -> Path:
    """One for all budgets, unless it already holds a larger one or the budget shapes a grid."""
    search = dict(plan.description)
    budget = search.pop("budget")
    digest = hashlib.sha256(json.dumps(search).encode()).hexdigest()[:10]
    path = Path("runs", f"{search['method']}-{digest}")
    is_apart = plan.method.is_grid or begun_in(path).get("budget", 0) > budget
    return path.with_name(f"{path.name}-{budget}") if is_apart else path


def _conclude(
    plan: Plan,
    best: list[Candidate],
    splits: Splits,
    evaluations: list[Record],
    workers: Workers,
    controls: bool,
) -> tuple[list[ReservoirEstimator], Record]:
    """Each seed's result, trained on everything, and the summary."""
    starts, task = plan.starts, splits.tested
    results = [candidate.applied_to(start) for candidate, start in zip(best, starts, strict=True)]
    tested = run_task(task, results, workers, controls=controls)
    calls = [partial(task.held_out, clone(start)) for start in starts]
    calls += [partial(splits.whole.fit, each) for each in results[task.test is not None :]]
    outcomes = list(track(workers(calls), "Testing", len(calls)))
    start_errors = [task.metric.of(task.targets, given) for given, _ in outcomes[: len(starts)]]
    trained = [tested.model] * (task.test is not None) + outcomes[len(starts) :]
    losses = [judged_losses([r for r in evaluations if r["seed"] == s.seed])[0] for s in starts]
    return trained, tested.summary() | {
        "start_error": fmean(start_errors),
        "start_errors": start_errors,
        "loss": fmean(map(min, losses)),
        "start_loss": fmean(seen[0] for seen in losses),
        "searched_on": splits.description,
        "evaluations": len(evaluations),
        "settings": [dict(candidate.settings) for candidate in best],
        "masks_were_trained": [bool(c.masks) or c.node_bias is not None for c in best],
        "ridge": trained[0].readout_.fit.strength,
    }
