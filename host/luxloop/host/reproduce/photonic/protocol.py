"""The searches and tests of the photonic paper. No choice here depends on a test error."""

from collections.abc import Iterable
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from typing import cast

from luxloop.boards.opening import open_twin
from luxloop.host.data.load import DataSource
from luxloop.host.learning.reservoirs import DelayReservoir
from luxloop.host.learning.running.runner import states_of
from luxloop.host.learning.settings.resolve import resolve_for_labels
from luxloop.host.learning.settings.setup import Parameters, Setup
from luxloop.host.learning.settings.site import Site
from luxloop.host.reproduce.study import SearchOutcome, Study
from luxloop.host.reproduce.tasks import DIGITS, VOWELS, Benchmark, built_in, spoken_digits
from luxloop.host.search.objective import record_clipping
from luxloop.host.search.run_folder import Record
from luxloop.sim.twin.board import Twin


@dataclass(frozen=True)
class PhotonicProtocol:
    """Sizes, seeds and folds are the paper's by default. Budgets count runs of the board."""

    most_layers: int = 6
    digit_nodes: int = 100
    vowel_nodes: int = 50
    digit_seeds: int = 3
    vowel_seeds: int = 10
    folds: int = 10
    bayes_budget: int = 24
    generations: int = 40
    population: int = 20
    gradient_budget: int = 11

    def benchmarks(self, data: DataSource | None) -> list[Benchmark]:
        source = "digits-500" if data is None else data
        return [*spoken_digits(source, speakers=5, folds=self.folds, noisy=True), built_in(VOWELS)]

    def check(self, benchmark: Benchmark) -> None:
        nodes, depth = self._size(benchmark)[0], self.most_layers
        benchmark.check(papers_model(depth, nodes))
        benchmark.check(papers_model(1, depth * nodes))
        benchmark.splits.tested.search_data(benchmark.splits.tuning, holds_out=True)

    def measure(self, study: Study) -> Record:
        nodes, seeds = self._size(study.benchmark)
        tuned = self._tune_settings(study, nodes)
        masks = self._tune_masks(study, tuned[size_name(2, nodes)].models[0], seeds)
        models = {name: found.models[0].seeded(seeds) for name, found in tuned.items()}
        tests = study.test(models | {name: found.models for name, found in masks.items()})
        entries = {}
        for name, found in (tuned | masks).items():
            checks = {"held_out_losses": found.series("held_out_loss")} if name in masks else {}
            entries[name] = describe_size(found.models[0]) | found.summary() | checks | tests[name]
        measured: Record = {"nodes": nodes, "entries": entries}
        if study.benchmark.name == DIGITS:
            deepest = models[size_name(self.most_layers, nodes)][0]
            measured["traffic"] = _count_traffic(study.benchmark, deepest)
        return measured

    def _size(self, benchmark: Benchmark) -> tuple[int, int]:
        """Return the nodes per layer and the number of seeds."""
        if benchmark.name == VOWELS:
            return self.vowel_nodes, self.vowel_seeds
        return self.digit_nodes, self.digit_seeds

    def _tune_settings(self, study: Study, nodes: int) -> dict[str, SearchOutcome]:
        """Search the gains at each size, with the first seed's masks, for both readouts."""
        search = partial(study.plan, "bayes", budget=self.bayes_budget)
        papers = deep_and_shallow(range(1, self.most_layers + 1), nodes)
        plans = {name: search(papers_model(*shape)) for name, shape in papers.items()}
        our_depths = sorted({2, self.most_layers})
        for name, shape in deep_and_shallow(our_depths, nodes).items():
            model = resolve_for_labels(Parameters(reservoir=DelayReservoir(*shape), copies=0))
            plans[f"pooled-{name}"] = search(model, over="alpha,beta,bias")
        found = study.search("tuning settings", plans)
        tuned = {name: found[name] for name in papers}
        for depth in our_depths:
            rivals = [found[f"pooled-{name}"] for name in deep_and_shallow([depth], nodes)]
            tuned[our_name(depth * nodes)] = min(rivals, key=lambda f: f.summary()["losses"])
        return tuned

    def _tune_masks(self, study: Study, start: Setup, seeds: int) -> dict[str, SearchOutcome]:
        """Optimise the interlayer mask of ``start``, by CMA-ES and by gradient descent."""
        search = partial(study.plan, start=start, repeats=seeds)
        budget = 1 + self.generations * (self.population + 1)
        cma = search("cma", budget=budget, batch=self.population)
        gradient = search("gradient", over="interlayer", budget=self.gradient_budget)
        found = study.search("CMA-ES", {"cma": cma})
        return found | study.search("gradient descent", {"gradient": gradient})


FULL = PhotonicProtocol()
QUICK = PhotonicProtocol(
    most_layers=3,
    digit_seeds=2,
    vowel_seeds=2,
    folds=5,
    bayes_budget=10,
    generations=5,
    population=8,
    gradient_budget=2,
)


def size_name(layers: int, nodes: int) -> str:
    return f"{layers}x{nodes}"


def our_name(total_nodes: int) -> str:
    """Name the entry that has luxloop's pooled readout in place of the paper's."""
    return f"ours-{total_nodes}"


def deep_and_shallow(depths: Iterable[int], nodes: int) -> dict[str, tuple[int, int]]:
    """Return layers and nodes, by name, for each depth and for one layer of as many nodes."""
    shapes = (shape for depth in depths for shape in ((depth, nodes), (1, depth * nodes)))
    return {size_name(*shape): shape for shape in shapes}


def describe_size(model: Setup) -> Record:
    """Return the fields with which an entry of the results begins."""
    reservoir = model.reservoir.get_params()
    return {"layers": reservoir["layers"], "nodes": reservoir["nodes"], "board": "twin"}


def papers_model(layers: int, nodes: int) -> Setup:
    """Return the paper's model: a modulator at quadrature, and the vote readout."""
    reservoir = DelayReservoir(layers, nodes, bias=0.0)
    return resolve_for_labels(Parameters(reservoir=reservoir, readout="vote", copies=0))


def _count_traffic(benchmark: Benchmark, model: Setup) -> Record:
    """Count the board's samples and the link's values in one pass over the words."""
    words = benchmark.splits.tested.train
    with closing(open_twin()) as board, record_clipping():
        twin = cast(Twin, board.link.transport)
        trained = benchmark.splits.tested.fit(replace(model, site=Site(board)))
        before = twin.samples
        states = sum(each.size for each in states_of(trained, words.x))
        return {
            "frames": sum(map(len, words.x)),
            "samples": twin.samples - before,
            "sample_rate": board.bench.sample_rate,
            "link_values": states + sum(frames.size for frames in words.x),
        }
