"""Searches and tests that are kept in a folder as they end, so that none is run twice."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from luxloop.host.learning.settings.setup import Setup
from luxloop.host.reproduce.tasks import Benchmark
from luxloop.host.search.objective import Candidate, noting_clipping
from luxloop.host.search.plan import SearchPlan, plan_search, run_plans
from luxloop.host.search.resumable import parse_record
from luxloop.host.search.run_folder import Record, open_run
from luxloop.host.workers import Workers
from luxloop.spec.arrays import Labels
from luxloop.support.files import write_json
from luxloop.support.progress import track


@dataclass(frozen=True, eq=False)
class Found:
    """For each seed of a search: its start, its best candidate and its evaluations."""

    starts: list[Setup]
    best: list[Candidate]
    evaluations: list[list[Record]]

    @property
    def models(self) -> list[Setup]:
        return [best.applied_to(start) for best, start in zip(self.best, self.starts, strict=True)]

    def series(self, key: str) -> list[list[float]]:
        return [[record[key] for record in seed if key in record] for seed in self.evaluations]

    def summary(self) -> Record:
        return {
            "settings": [dict(best.settings) for best in self.best],
            "losses": [min(losses) for losses in self.series("loss")],
            "evaluations": [len(seed) for seed in self.evaluations],
        }


@dataclass(frozen=True, eq=False)
class Study:
    """The work on one benchmark. All that one call is given shares the workers."""

    benchmark: Benchmark
    root: Path
    workers: Workers

    def plan(self, method: str, start: Setup, **options: Any) -> SearchPlan:
        return plan_search(method, start, self.benchmark.splits, **options)

    def search(self, title: str, plans: Mapping[str, SearchPlan]) -> dict[str, Found]:
        with ExitStack() as held:
            runs = [
                (
                    plan,
                    held.enter_context(open_run(self._place("searches", name), plan.description)),
                )
                for name, plan in plans.items()
            ]
            best = run_plans(runs, self.workers, f"{self.benchmark.name}: {title}")
        found = {}
        for name, (plan, folder), candidates in zip(plans, runs, best, strict=True):
            records = folder.evaluations
            by_seed = [[r for r in records if r["seed"] == start.seed] for start in plan.starts]
            found[name] = Found(plan.starts, candidates, by_seed)
        return found

    def test(self, models: Mapping[str, list[Setup]]) -> dict[str, Record]:
        """For each name, ``errors`` by seed and test utterance, and the ``baseline``'s likewise."""
        files = {
            name: [self._place("tests", f"{name}-seed{model.seed}.json") for model in seeds]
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
        return {name: _gathered(files[name]) for name in models}

    def _place(self, kind: str, name: str) -> Path:
        return self.root / kind / self.benchmark.name / name


def _test(benchmark: Benchmark, model: Setup) -> Record:
    task = benchmark.splits.tested
    with noting_clipping() as clipping:
        given, fitted = task.held_out(model)
    (rival,) = task.rivals(model).values()

    def by_sequence(predictions: Labels) -> list[float]:
        # Where each step has a label, the sequences are all of one length.
        wrong = np.reshape(predictions != task.targets, (len(task.test or task.train), -1))
        return wrong.mean(axis=1).tolist()  # type: ignore[no-any-return]

    return {
        "readout": fitted.readout.kind,
        "errors": by_sequence(given),
        "baseline": by_sequence(rival.predictions[0]),
        "clipped": bool(clipping),
    }


def _gathered(files: list[Path]) -> Record:
    keys = "readout", "errors", "baseline", "clipped"
    seeds = [parse_record(file.read_bytes(), file, *keys) for file in files]
    return {
        "readout": seeds[0]["readout"],
        "errors": [seed["errors"] for seed in seeds],
        "baseline": [seeds[0]["baseline"]],
        "clipped": any(seed["clipped"] for seed in seeds),
    }


def joined_tests(tests: Sequence[Record]) -> Record:
    """Of one model's seeds, each tested on data of its own, and so with a baseline of its own."""
    listed = {key: [row for each in tests for row in each[key]] for key in ("errors", "baseline")}
    return tests[0] | listed | {"clipped": any(each["clipped"] for each in tests)}
