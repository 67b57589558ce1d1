"""A search with everything settled, and how several of them share the workers."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np

from luxloop.host.data.dataset import Dataset
from luxloop.host.data.inputs import check_sequences, encode_labels
from luxloop.host.learning.classifier import ReservoirClassifier
from luxloop.host.learning.evaluation import seeded
from luxloop.host.learning.scaling import Scaler
from luxloop.host.search.description import describe
from luxloop.host.search.methods import Method, choose_method
from luxloop.host.search.objective import Candidate, Problem
from luxloop.host.search.run_folder import Record, RunFolder
from luxloop.host.search.splits import Splits, held_out_last
from luxloop.host.search.trials import Trials, run_together
from luxloop.host.workers import Workers
from luxloop.spec.checks import whole_number
from luxloop.support.progress import counting


@dataclass(frozen=True, eq=False)
class Plan:
    """A method, its problem for each seed, and the ``description`` that a run folder keeps."""

    method: Method
    problems: list[Problem]
    description: Record

    @property
    def starts(self) -> list[ReservoirClassifier]:
        return [problem.start for problem in self.problems]

    @property
    def judged_by(self) -> tuple[str, str]:
        """The key of the loss that picks the winner, and its name in words."""
        return ("held_out_loss", "held-out loss") if self.method.holds_out else ("loss", "loss")


def plan_search(
    name: str,
    start: ReservoirClassifier,
    splits: Splits,
    folds: int | str | None,
    *,
    over: str | Sequence[str] | None = None,
    budget: int | None = None,
    batch: int | None = None,
    repeats: int = 1,
) -> Plan:
    method = choose_method(name, start, splits, over, budget, batch)
    starts = seeded(start, whole_number("repeats", repeats, least=1))
    problems = _problems(starts, method, splits.tuning)
    return Plan(method, problems, describe(name, method, starts, splits, folds))


def run_plans(
    runs: Sequence[tuple[Plan, RunFolder]], workers: Workers, title: str | None = None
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
                    (lambda _: advance(title)) if title else _showing_losses(plan, advance),
                )
            )
            for plan, folder in runs
            for problem in plan.problems
        ]
        best = iter(run_together(searches, workers))
    return [list(islice(best, len(plan.problems))) for plan, _ in runs]


def _showing_losses(plan: Plan, advance: Callable[[str], None]) -> Callable[[Record], None]:
    key, words = plan.judged_by
    seen: list[float] = []

    def report(record: Record) -> None:
        if key in record:
            seen.append(record[key])
        advance(f"Seed {record['seed']}: best {words} {min(seen):.5f}, from {seen[0]:.5f}")

    return report


def _problems(starts: list[ReservoirClassifier], method: Method, data: Dataset) -> list[Problem]:
    sequences = check_sequences(data.x)
    targets = encode_labels(data.y, len(data))[1]
    everything = np.arange(len(data)), len(data)
    order, searched = held_out_last(targets) if method.holds_out else everything
    scaled = Scaler.fit([sequences[n] for n in order[:searched]]).apply(sequences)
    inputs = [np.asarray(scaled[n]) for n in order]
    shared = inputs, targets[order], searched, method.first_layer, method.counts_errors
    return [Problem(start, *shared) for start in starts]
