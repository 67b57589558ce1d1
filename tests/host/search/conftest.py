import pytest

from luxloop.host import DelayReservoir, ReservoirClassifier, tune
from support import QUICK_BENCH, tone_data


@pytest.fixture
def search():
    """A quick search on noisy tones, in this process unless told otherwise."""

    def run(method="bayes", *, layers=2, train=None, test=None, model=None, **options):
        start = ReservoirClassifier(DelayReservoir(layers, 7), readout="mean", bench=QUICK_BENCH)
        train = train or tone_data(40, seed=1, noise=0.3)
        test = tone_data(10, seed=2, noise=0.3) if test is None else test or None
        budget = {"bayes": 10, "random": 6, "csa": 15, "sweep": 10, "cma": 40, "gradient": 4}.get(
            method
        )
        options = {"budget": budget, "workers": 1} | options
        return tune(start.set_params(**model or {}), train, test, method=method, **options)

    return run


@pytest.fixture
def no_plots(monkeypatch):
    monkeypatch.setattr("luxloop.host.search.tuning.Tuning.plots", lambda self: {})
