"""A search with everything settled, and how several of them share the workers."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from luxloop.host.data.inputs import fingerprint
from luxloop.host.learning.inputs.scaling import Scaler
from luxloop.host.learning.settings.setup import Setup
from luxloop.host.search.methods.choice import Method, choose_method
from luxloop.host.search.objective import Candidate, Problem
from luxloop.host.search.run_folder import Record, RunFolder
from luxloop.host.search.splits import AnySplits
from luxloop.host.search.trials import Trials, run_together
from luxloop.host.workers import Workers
from luxloop.support.progress import counting

# Those that only a classifier or only a regressor has.
_OWN_SETTINGS = ("copies", "direct", "washout")


@dataclass(frozen=True, eq=False)
class SearchPlan:
    """A method, its problem for each seed, and the ``description`` that a run folder keeps."""

    method: Method
    problems: list[Problem]
    description: Record

    @property
    def starts(self) -> list[Setup]:
        return [problem.start for problem in self.problems]


def judged_losses(records: Sequence[Record]) -> tuple[list[float], str]:
    """The losses that pick one seed's winner, and their name: the held-out ones, if it has any."""
    held_out = [record["held_out_loss"] for record in records if "held_out_loss" in record]
    return (held_out, "held-out loss") if held_out else ([r["loss"] for r in records], "loss")


def plan_search(
    name: str,
    start: Setup,
    splits: AnySplits,
    *,
    over: str | Sequence[str] | None = None,
    budget: int | None = None,
    batch: int | None = None,
    repeats: int = 1,
) -> SearchPlan:
    task = splits.tested
    whole, starts = task.search_data(splits.tuning, holds_out=False), start.seeded(repeats)
    method = choose_method(name, start, whole.sequences, repeats, over, budget, batch)
    data = task.search_data(splits.tuning, holds_out=True) if method.holds_out else whole
    inputs = list(
        map(np.asarray, Scaler.fit(data.sequences[: data.searched]).apply(data.sequences))
    )
    readout, targets = task.search_targets(start, data, inputs)
    counts_errors = method.is_grid and task.metric.in_percent
    shared = data.searched, task.descent, method.first_layer, counts_errors
    starts = [
        replace(s, reservoir=s.reservoir.fitted_to(inputs[: data.searched], s.seed)) for s in starts
    ]
    problems = [Problem(each, inputs, readout, targets, *shared) for each in starts]
    return SearchPlan(method, problems, _description(name, method, problems, splits))


def run_plans(
    runs: Sequence[tuple[SearchPlan, RunFolder]], workers: Workers, title: str | None = None
) -> list[list[Candidate]]:
    """For each plan, the best candidate of each seed. With no ``title``, progress shows losses."""
    total = sum(plan.method.budget * len(plan.problems) for plan, _ in runs)
    with counting(title or "Searching", total) as advance:
        searches = [
            plan.method.search(
                Trials(
                    problem,
                    folder,
                    plan.description["search_data_sha256"],
                    (lambda _: advance(title)) if title else _showing_losses(advance),
                )
            )
            for plan, folder in runs
            for problem in plan.problems
        ]
        best = iter(run_together(searches, workers))
    return [list(islice(best, len(plan.problems))) for plan, _ in runs]


def _showing_losses(advance: Callable[[str], None]) -> Callable[[Record], None]:
    records: list[Record] = []

    def report(record: Record) -> None:
        records.append(record)
        seen, words = judged_losses(records)
        advance(f"Seed {record['seed']}: best {words} {min(seen):.5f}, from {seen[0]:.5f}")

    return report


def _description(name: str, method: Method, problems: list[Problem], splits: AnySplits) -> Record:
    """Everything that decides the result, so that only the same search resumes from a folder."""
    start = problems[0].start
    site, experiment = start.site, problems[0].experiment(start)
    reservoir: Record = {"layers": experiment.layers, "nodes": experiment.nodes} | vars(experiment)
    masks = [*reservoir.pop("masks"), *reservoir.pop("recurrent", ())]
    searched, tested = splits.fingerprints()
    own = {
        n: vars(start)[n] if start.is_given(n) else None
        for n in _OWN_SETTINGS
        if n in start.origins
    }
    description = {
        "method": name,
        "seeds": [problem.start.seed for problem in problems],
        "kind": start.reservoir.kind,
        "reservoir": reservoir,
        "taps": start.reservoir.input_taps().lags.tolist(),
        "over": method.over,
        "budget": method.budget,
        "batch": method.batch,
        "readout": start.readout.kind,
        "ridge": start.ridge,
        "board": site.name,
        "bench": site.known_bench and site.known_bench.as_stored(),
        "true_bench": site.calibration and site.bench and site.bench.as_stored(),
        "folds": splits.tested.folds,
        "search_data_sha256": searched,
        "test_data_sha256": tested,
        "masks_sha256": fingerprint(masks),
    }
    return json.loads(json.dumps(description | own, default=lambda number: number.item()))  # type: ignore[no-any-return]
