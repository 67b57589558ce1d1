"""Runs searches and tests, caching each result in a folder so that a reproduction can resume."""

from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from luxloop.host.learning.settings.setup import Setup
from luxloop.host.reproduce.tasks import Benchmark
from luxloop.host.search.objective import Candidate, record_clipping
from luxloop.host.search.plan import SearchPlan, plan_search, run_plans
from luxloop.host.search.resumable import parse_record
from luxloop.host.search.run_folder import Record, open_run
from luxloop.host.workers import Workers
from luxloop.spec.arrays import Labels
from luxloop.support.files import write_json
from luxloop.support.progress import track


@dataclass(frozen=True, eq=False)
class SearchOutcome:
    """For each seed of a search: the best candidate, its model, the evaluations."""

    best: list[Candidate]
    models: list[Setup]
    evaluations: list[list[Record]]

    def series(self, key: str) -> list[list[float]]:
        """Return, for each seed, the values of ``key`` in the order of evaluation."""
        return [[record[key] for record in seed if key in record] for seed in self.evaluations]

    def summary(self) -> Record:
        return {
            "settings": [dict(best.settings) for best in self.best],
            "losses": [min(losses) for losses in self.series("loss")],
            "evaluations": [len(seed) for seed in self.evaluations],
        }


@dataclass(frozen=True, eq=False)
class Study:
    """The searches and tests of one benchmark. Those of one call run in parallel."""

    benchmark: Benchmark
    root: Path
    workers: Workers

    def plan(self, method: str, start: Setup, **options: Any) -> SearchPlan:
        """Plan a search on this benchmark's tuning data. See `plan_search` for the options."""
        return plan_search(method, start, self.benchmark.splits, **options)

    def search(self, title: str, plans: Mapping[str, SearchPlan]) -> dict[str, SearchOutcome]:
        """Run or resume each plan. ``title`` labels the progress bar."""
        with ExitStack() as held:
            runs = []
            for name, plan in plans.items():
                folder = open_run(self._path("searches", name), plan.description)
                runs.append((plan, held.enter_context(folder)))
            best = run_plans(runs, self.workers, f"{self.benchmark.name}: {title}")
        found = {}
        for name, (plan, run), candidates in zip(plans, runs, best, strict=True):
            records = run.evaluations
            by_seed = [[r for r in records if r["seed"] == start.seed] for start in plan.starts]
            models = [c.applied_to(start) for c, start in zip(candidates, plan.starts, strict=True)]
            found[name] = SearchOutcome(candidates, models, by_seed)
        return found

    def test(self, models: Mapping[str, list[Setup]]) -> dict[str, Record]:
        """Test each model. Its ``errors`` and ``baseline`` are by seed and utterance."""
        files = {
            name: [self._path("tests", f"{name}-seed{model.seed}.json") for model in seeds]
            for name, seeds in models.items()
        }
        missing = {
            file: partial(_test, self.benchmark, model)
            for name in models
            for file, model in zip(files[name], models[name], strict=True)
            if not file.exists()
        }
        results = self.workers(list(missing.values()))
        shown = track(results, f"{self.benchmark.name}: testing", len(missing))
        for file, result in zip(missing, shown, strict=True):
            write_json(file, result)
        return {name: _read_results(files[name]) for name in models}

    def _path(self, kind: str, name: str) -> Path:
        return self.root / kind / self.benchmark.name / name


def _test(benchmark: Benchmark, model: Setup) -> Record:
    """Return the error on each test utterance, with the reservoir and without."""
    task = benchmark.splits.tested
    with record_clipping() as clipping:
        predicted, fitted = task.held_out(model)
    (rival,) = task.rivals(model).values()

    def by_sequence(predictions: Labels) -> list[float]:
        # Where each step has a label, the sequences are all of one length.
        wrong = np.reshape(predictions != task.targets, (len(task.test or task.train), -1))
        return wrong.mean(axis=1).tolist()  # type: ignore[no-any-return]

    return {
        "readout": fitted.readout.kind,
        "errors": by_sequence(predicted),
        "baseline": by_sequence(rival.predictions[0]),
        "clipped": bool(clipping),
    }


def _read_results(files: list[Path]) -> Record:
    """Combine the results of seeds that were tested on the same data."""
    keys = "readout", "errors", "baseline", "clipped"
    seeds = [parse_record(file.read_bytes(), file, *keys) for file in files]
    return {
        "readout": seeds[0]["readout"],
        "errors": [seed["errors"] for seed in seeds],
        "baseline": [seeds[0]["baseline"]],
        "clipped": any(seed["clipped"] for seed in seeds),
    }
