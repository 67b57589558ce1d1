"""The search methods by name, and what they have in common."""

from collections.abc import Callable, Sequence
from typing import Protocol

from luxloop.host import defaults
from luxloop.host.learning.reservoirs.axes import Axis
from luxloop.host.learning.running.runner import check_runs
from luxloop.host.learning.settings.setup import Setup
from luxloop.host.search.methods.annealing import AnnealingSearch
from luxloop.host.search.methods.evolution import EvolutionSearch
from luxloop.host.search.methods.gradient import GradientSearch, InSituSearch
from luxloop.host.search.methods.settings import BayesianSearch, RandomSearch, Sweep
from luxloop.host.search.methods.staged import StagedSearch
from luxloop.host.search.objective import Candidate
from luxloop.host.search.trials import Steps, Trials
from luxloop.spec.arrays import Floats
from luxloop.spec.checks import whole_number
from luxloop.spec.errors import InputError, LimitError


class Method(Protocol):
    """A way to search, with its options settled.

    Attributes
    ----------
    over : what it changes, in words.
    budget, batch : the most evaluations in all, and how many it asks for at once.
    first_layer : the first layer that it changes.
    holds_out : whether it stops on held-out sequences.
    is_grid : whether it evaluates an even grid, for a map.
    axes : the settings that it changes, if any.
    extremes : candidates that the board must be able to run.
    """

    over: list[str]
    budget: int
    batch: int
    first_layer: int
    holds_out: bool
    is_grid: bool

    @property
    def axes(self) -> Sequence[Axis]: ...

    @property
    def extremes(self) -> Sequence[Candidate]: ...

    def search(self, trials: Trials) -> Steps[Candidate]: ...


_METHODS: dict[str, Callable[..., Method]] = {
    "bayes": BayesianSearch,
    "random": RandomSearch,
    "csa": AnnealingSearch,
    "sweep": Sweep,
    "cma": EvolutionSearch,
    "gradient": GradientSearch,
    "in-situ": InSituSearch,
}


def choose_method(
    name: str,
    start: Setup,
    sequences: Sequence[Floats],
    repeats: int,
    over: str | Sequence[str] | None,
    budget: int | None,
    batch: int | None,
) -> Method:
    if name not in defaults.METHODS:
        raise InputError(f"there is no method {name!r}: choose {', '.join(defaults.METHODS)}")
    names = over.split(",") if isinstance(over, str) else over
    if names is not None and (not isinstance(names, list | tuple) or not names):
        raise InputError(f"over must be text such as 'alpha,beta=0.1:1', not {over!r}")
    experiment = check_runs(start, sequences)
    assert experiment is not None
    sizes = {
        "budget": _bounded("budget", budget, defaults.MAX_BUDGET),
        "batch": _bounded("batch", batch, defaults.MAX_BATCH),
    }
    method: Method
    if name in _METHODS:
        method = _METHODS[name](start, experiment, over=names and list(map(str, names)), **sizes)
    elif names:
        raise InputError("the staged search chooses what to search: with over, name another method")
    else:
        method = StagedSearch(start, experiment, sequences, **sizes)
    _bounded("budget times repeats", method.budget * repeats, 10 * defaults.MAX_BUDGET)
    for extreme in method.extremes:
        try:
            check_runs(extreme.applied_to(start), sequences[:1])
        except InputError as error:
            raise InputError(f"part of {', '.join(method.over)} cannot run: {error}") from None
    return method


def _bounded(name: str, count: int | None, most: int) -> int | None:
    if count is not None and whole_number(name, count, least=1) > most:
        raise LimitError(f"{name} must be at most {most:,}, not {count:,}")
    return None if count is None else int(count)
