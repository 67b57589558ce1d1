"""What is run to compare deep and shallow reservoirs in babble. Nothing here sees a test error."""

from dataclasses import dataclass, replace

from luxloop.host.data.load import DataSource
from luxloop.host.learning.settings.setup import Setup
from luxloop.host.reproduce.photonic.protocol import papers_model, size_name
from luxloop.host.reproduce.study import Study, joined_tests
from luxloop.host.reproduce.tasks import BABBLE, Benchmark, spoken_digits
from luxloop.host.search.run_folder import Record
from luxloop.spec.errors import InputError

# Each starts from the one before.
STAGES = {
    "paper": "The paper's protocol",
    "gains": "A gain for each layer",
    "masks": "Trained masks too",
}

Shape = tuple[int, int]


@dataclass(frozen=True)
class Protocol:
    """Budgets count runs of the board, and are the same for a deep reservoir and a shallow one."""

    fewest_layers: int = 2
    most_layers: int = 6
    nodes: int = 100
    seeds: int = 10
    folds: int = 5
    shared_budget: int = 24
    layers_budget: int = 72
    gradient_budget: int = 11

    @property
    def depths(self) -> list[int]:
        return sorted({self.fewest_layers, self.most_layers})

    def benchmarks(self, data: DataSource | None) -> list[Benchmark]:
        return [self._in_babble("digits-500" if data is None else data, BABBLE.seed)]

    def check(self, benchmark: Benchmark) -> None:
        for shape in self._shapes():
            benchmark.check(papers_model(*shape))
        benchmark.splits.tested.search_data(benchmark.splits.tuning, holds_out=True)

    def measure(self, study: Study) -> Record:
        models: dict[str, list[Setup]] = {}
        entries: Record = {}
        shared = {
            size_name(*shape): study.plan("bayes", papers_model(*shape), budget=self.shared_budget)
            for shape in self._shapes()
        }
        for name, found in study.search("one gain", shared).items():
            (first,) = found.models
            gains = self._tune_layers(study, name, first)
            plan = study.plan(
                "gradient",
                gains,
                over="masks,alpha,beta",
                budget=self.gradient_budget,
                repeats=self.seeds,
            )
            (trained,) = study.search(f"masks of {name}", {f"masks-{name}": plan}).values()
            staged = first.seeded(self.seeds), gains.seeded(self.seeds), trained.models
            for stage, each in zip(STAGES, staged, strict=True):
                models[f"{stage}-{name}"], entries[f"{stage}-{name}"] = each, _described(each)
        tests = [
            replace(study, benchmark=self._in_babble(study.benchmark.source, seed)).test(
                {name: [each[seed]] for name, each in models.items()}
            )
            for seed in range(self.seeds)
        ]
        for name, entry in entries.items():
            entry |= joined_tests([each[name] for each in tests])
        return {"nodes": self.nodes, "entries": entries}

    def _shapes(self) -> list[Shape]:
        return [s for depth in self.depths for s in ((depth, self.nodes), (1, depth * self.nodes))]

    def _in_babble(self, source: DataSource, seed: int) -> Benchmark:
        babble = replace(BABBLE, seed=seed)
        _, *noisy = spoken_digits(source, speakers=5, folds=self.folds, noisy=True, babble=babble)
        if not noisy:
            raise InputError(f"{source}: babble can be added only to recordings")
        return noisy[0]

    def _tune_layers(self, study: Study, name: str, model: Setup) -> Setup:
        """Both gains of each layer in turn, with the budget shared out among the layers."""
        layers = model.reservoir.get_params()["layers"]
        for layer in range(layers):
            over = f"alpha{layer},beta{layer}" if layers > 1 else "alpha,beta"
            plan = study.plan("bayes", model, over=over, budget=self.layers_budget // layers)
            (found,) = study.search(f"gains of {name}", {f"gains-{name}-{layer}": plan}).values()
            (model,) = found.models
        return model


FULL = Protocol()
QUICK = Protocol(most_layers=2, seeds=2, shared_budget=9, layers_budget=18, gradient_budget=2)


def _described(models: list[Setup]) -> Record:
    reservoirs = [model.reservoir.get_params() for model in models]
    return {
        "layers": reservoirs[0]["layers"],
        "nodes": reservoirs[0]["nodes"],
        "board": "twin",
        "settings": [{"alpha": each["alpha"], "beta": each["beta"]} for each in reservoirs],
    }
