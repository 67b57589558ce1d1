"""The search methods by name, and what they have in common."""

from collections.abc import Callable, Sequence
from typing import Protocol

from luxloop.host.learning.classifier import ReservoirClassifier
from luxloop.host.search.annealing import AnnealingSearch
from luxloop.host.search.evolution import EvolutionSearch
from luxloop.host.search.gradient import GradientSearch
from luxloop.host.search.objective import Candidate
from luxloop.host.search.settings import BayesianSearch, RandomSearch, Sweep
from luxloop.host.search.splits import Splits
from luxloop.host.search.trials import Steps, Trials
from luxloop.spec.checks import whole_number
from luxloop.spec.errors import InputError


class Method(Protocol):
    """A way to search, with its options settled.

    Attributes
    ----------
    over : what it changes, in words.
    budget, batch : the most evaluations in all, and how many it asks for at once.
    first_layer : the first layer that it changes.
    holds_out : whether it stops on held-out sequences.
    counts_errors : whether it records error rates beside losses.
    extremes : candidates that the board must be able to run.
    """

    over: list[str]
    budget: int
    batch: int
    first_layer: int
    holds_out: bool
    counts_errors: bool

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
}


def choose_method(
    name: str,
    start: ReservoirClassifier,
    splits: Splits,
    over: str | Sequence[str] | None,
    budget: int | None,
    batch: int | None,
) -> Method:
    if name not in _METHODS:
        raise InputError(f"there is no method {name!r}: choose {', '.join(_METHODS)}")
    names = over.split(",") if isinstance(over, str) else over
    if names is not None and (not isinstance(names, list | tuple) or not names):
        raise InputError(f"over must be text such as 'alpha,beta=0.1:1', not {over!r}")
    method = _METHODS[name](
        start,
        start.check(splits.tuning.x),
        over=names and [str(each) for each in names],
        budget=budget if budget is None else whole_number("budget", budget, least=1),
        batch=batch if batch is None else whole_number("batch", batch, least=1),
    )
    for extreme in method.extremes:
        try:
            extreme.applied_to(start).check(splits.tuning.x[:1])
        except InputError as error:
            raise InputError(f"part of {', '.join(method.over)} cannot run: {error}") from None
    return method
