"""Compares deep and shallow reservoirs in babble. No choice here depends on a test error."""

from dataclasses import dataclass, replace

from luxloop.host.data.load import DataSource
from luxloop.host.learning.settings.setup import Setup
from luxloop.host.reproduce.photonic.protocol import deep_and_shallow, describe_size, papers_model
from luxloop.host.reproduce.study import Study
from luxloop.host.reproduce.tasks import BABBLE, Benchmark, spoken_digits
from luxloop.host.search.run_folder import Record
from luxloop.spec.errors import InputError

# The stages of tuning. Each starts from the one before.
STAGES = {
    "paper": "The paper's protocol",
    "gains": "A gain for each layer",
    "masks": "Trained masks too",
}


@dataclass(frozen=True)
class DepthProtocol:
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
        for shape in deep_and_shallow(self.depths, self.nodes).values():
            benchmark.check(papers_model(*shape))
        benchmark.splits.tested.search_data(benchmark.splits.tuning, holds_out=True)

    def measure(self, study: Study) -> Record:
        plans = {
            name: study.plan("bayes", papers_model(*shape), budget=self.shared_budget)
            for name, shape in deep_and_shallow(self.depths, self.nodes).items()
        }
        models: dict[str, list[Setup]] = {}
        for name, found in study.search("one gain", plans).items():
            (first,) = found.models
            gains = self._tune_layers(study, name, first)
            models[f"paper-{name}"] = first.seeded(self.seeds)
            models[f"gains-{name}"] = gains.seeded(self.seeds)
            models[f"masks-{name}"] = self._train_masks(study, name, gains)
        tests = []
        for seed in range(self.seeds):
            redrawn = replace(study, benchmark=self._in_babble(study.benchmark.source, seed))
            tests.append(redrawn.test({name: [each[seed]] for name, each in models.items()}))
        entries = {name: _entry(models[name], [each[name] for each in tests]) for name in models}
        return {"nodes": self.nodes, "entries": entries}

    def _in_babble(self, source: DataSource, seed: int) -> Benchmark:
        """Load the words in the draw of babble that ``seed`` gives."""
        babble = replace(BABBLE, seed=seed)
        _, *noisy = spoken_digits(source, speakers=5, folds=self.folds, noisy=True, babble=babble)
        if not noisy:
            raise InputError(f"{source}: babble can be added only to recordings")
        return noisy[0]

    def _tune_layers(self, study: Study, name: str, model: Setup) -> Setup:
        """Search each layer's alpha and beta in turn, dividing the budget among the layers."""
        layers = model.reservoir.get_params()["layers"]
        for layer in range(layers):
            over = f"alpha{layer},beta{layer}" if layers > 1 else "alpha,beta"
            plan = study.plan("bayes", model, over=over, budget=self.layers_budget // layers)
            (found,) = study.search(f"gains of {name}", {f"gains-{name}-{layer}": plan}).values()
            (model,) = found.models
        return model

    def _train_masks(self, study: Study, name: str, model: Setup) -> list[Setup]:
        """Train each seed's masks and gains by gradient descent."""
        effort = {"budget": self.gradient_budget, "repeats": self.seeds}
        plan = study.plan("gradient", model, over="masks,alpha,beta", **effort)
        (found,) = study.search(f"masks of {name}", {f"masks-{name}": plan}).values()
        return found.models


FULL = DepthProtocol()
QUICK = DepthProtocol(most_layers=2, seeds=2, shared_budget=9, layers_budget=18, gradient_budget=2)


def _entry(models: list[Setup], tests: list[Record]) -> Record:
    """Combine one model's seeds. Each was tested in its own babble, so has its own baseline."""
    reservoirs = [model.reservoir.get_params() for model in models]
    return describe_size(models[0]) | {
        "settings": [{"alpha": each["alpha"], "beta": each["beta"]} for each in reservoirs],
        "readout": tests[0]["readout"],
        "errors": [each["errors"][0] for each in tests],
        "baseline": [each["baseline"][0] for each in tests],
        "clipped": any(each["clipped"] for each in tests),
    }
