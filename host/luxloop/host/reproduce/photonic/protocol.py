"""What is run for the photonic paper. Nothing here looks at a test error."""

from contextlib import closing
from dataclasses import dataclass, replace
from typing import Any

from luxloop.boards.opening import open_twin
from luxloop.host.data.load import DataSource
from luxloop.host.learning.reservoirs import DelayReservoir
from luxloop.host.learning.running.runner import states_of
from luxloop.host.learning.settings.resolve import resolve_for_labels
from luxloop.host.learning.settings.setup import Parameters, Setup
from luxloop.host.learning.settings.site import Site
from luxloop.host.reproduce.study import Found, Study
from luxloop.host.reproduce.tasks import DIGITS, VOWELS, Benchmark, built_in, spoken_digits
from luxloop.host.search.objective import noting_clipping
from luxloop.host.search.run_folder import Record


@dataclass(frozen=True)
class Protocol:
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
        splits = benchmark.splits
        splits.tested.search_data(splits.tuning, holds_out=True)

    def measure(self, study: Study) -> Record:
        nodes, seeds = self._size(study.benchmark)
        tuned = self._tune_settings(study, nodes)
        masks = self._tune_masks(study, tuned[size_name(2, nodes)].models[0], seeds)
        models = {name: found.models[0].seeded(seeds) for name, found in tuned.items()}
        tests = study.test(models | {name: found.models for name, found in masks.items()})
        entries = {}
        for name, found in (tuned | masks).items():
            reservoir = found.starts[0].reservoir.get_params()
            shape = {"layers": reservoir["layers"], "nodes": reservoir["nodes"], "board": "twin"}
            checks = {"held_out_losses": found.series("held_out_loss")} if name in masks else {}
            entries[name] = shape | found.summary() | checks | tests[name]
        measured: Record = {"nodes": nodes, "entries": entries}
        if study.benchmark.name == DIGITS:
            deepest = models[size_name(self.most_layers, nodes)][0]
            measured["traffic"] = _traffic(study.benchmark, deepest)
        return measured

    def _size(self, benchmark: Benchmark) -> tuple[int, int]:
        """Nodes a layer, and seeds."""
        if benchmark.name == VOWELS:
            return self.vowel_nodes, self.vowel_seeds
        return self.digit_nodes, self.digit_seeds

    def _tune_settings(self, study: Study, nodes: int) -> dict[str, Found]:
        """A search for each point, with the first seed's masks."""

        def shapes(depth: int) -> list[tuple[int, int]]:
            return [(depth, nodes), (1, depth * nodes)]

        budget, our_depths = self.bayes_budget, sorted({2, self.most_layers})
        plans = {
            size_name(*shape): study.plan("bayes", papers_model(*shape), budget=budget)
            for depth in range(1, self.most_layers + 1)
            for shape in shapes(depth)
        }
        ours = {
            f"pooled-{size_name(*shape)}": study.plan(
                "bayes",
                resolve_for_labels(Parameters(reservoir=DelayReservoir(*shape), copies=0)),
                over="alpha,beta,bias",
                budget=budget,
            )
            for depth in our_depths
            for shape in shapes(depth)
        }
        found = study.search("tuning settings", plans | ours)
        tuned = {name: found[name] for name in plans}
        for depth in our_depths:
            rivals = [found[f"pooled-{size_name(*shape)}"] for shape in shapes(depth)]
            tuned[our_name(depth * nodes)] = min(rivals, key=lambda f: f.summary()["losses"])
        return tuned

    def _tune_masks(self, study: Study, start: Setup, seeds: int) -> dict[str, Found]:
        budget = 1 + self.generations * (self.population + 1)
        cma = study.plan("cma", start, budget=budget, batch=self.population, repeats=seeds)
        gradient = study.plan(
            "gradient", start, over="interlayer", budget=self.gradient_budget, repeats=seeds
        )
        return study.search("CMA-ES", {"cma": cma}) | study.search(
            "gradient descent", {"gradient": gradient}
        )


FULL = Protocol()
QUICK = Protocol(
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
    return f"ours-{total_nodes}"


def papers_model(layers: int, nodes: int) -> Setup:
    """The paper's equations are those of a modulator at quadrature."""
    reservoir = DelayReservoir(layers, nodes, bias=0.0)
    return resolve_for_labels(Parameters(reservoir=reservoir, readout="vote", copies=0))


def _traffic(benchmark: Benchmark, model: Setup) -> Record:
    """What it takes to get the states of the words: time on the board, and values on the link."""
    words = benchmark.splits.tested.train
    with closing(open_twin()) as board, noting_clipping():
        twin: Any = board.link.transport
        trained = benchmark.splits.tested.fit(replace(model, site=Site(board)))
        before = twin.samples
        states = sum(each.size for each in states_of(trained, words.x))
        return {
            "frames": sum(map(len, words.x)),
            "samples": twin.samples - before,
            "sample_rate": board.bench.sample_rate,
            "link_values": states + sum(frames.size for frames in words.x),
        }
