from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest

from luxloop.driver.driver import Driver
from luxloop.driver.program import quantise_mask
from luxloop.host import NoReservoir, open_board
from luxloop.host.evaluation.classification import Classification
from luxloop.host.search.masks import EarlyStop
from luxloop.host.search.splits import Splits
from luxloop.spec.errors import InputError
from support import QUICK_BENCH, random_sequences, tone_data

pytestmark = pytest.mark.usefixtures("in_scratch_folder", "no_plots")
METHODS = ["bayes", "random", "csa", "sweep", "cma", "gradient"]


def column(result, key):
    return [record[key] for record in result.evaluations if key in record]


@pytest.fixture
def jobs(monkeypatch):
    """The first layer, the layers and the sequences of every job that a board is given."""
    seen, run = [], Driver.run

    def spy(self, experiment, sequences, *, seed, first_layer=0):
        seen.append((first_layer, experiment.layers, len(sequences)))
        return run(self, experiment, sequences, seed=seed, first_layer=first_layer)

    monkeypatch.setattr(Driver, "run", spy)
    return seen


def test_bayes_returns_its_lowest_loss_with_a_ridge_for_each_run(search, jobs):
    result = search("bayes", budget=12)
    losses, best = column(result, "loss"), result.model.experiment_
    assert min(losses[8:]) < min(losses[:8])
    assert column(result, "settings")[np.argmin(losses)] == {
        "alpha": best.alpha,
        "beta": best.betas[0],
    }
    assert len(set(column(result, "ridge"))) > 1
    # Twelve evaluations, and then the start and the result are each trained once.
    assert [count for *_, count in jobs] == [40] * 12 + [40, 40]


def test_bayes_prints_nothing_when_points_repeat(search, capsys):
    assert len(search("bayes", over="samples-per-node=4:6").evaluations) == 10
    assert capsys.readouterr().out == ""


def test_a_wider_space_reaches_the_model(search):
    over = "bias,betas,samples-per-node=5:7,sample-rate=1e8:2e8"
    result = search("random", over=over)
    (settings,), experiment = result.summary["settings"], result.model.experiment_
    assert (experiment.bias, list(experiment.betas)) == (settings["bias"], settings["beta"])
    assert len(set(experiment.betas)) == 2
    assert experiment.samples_per_node == settings["samples_per_node"] in (5, 6, 7)
    assert 1e8 <= result.model.bench.sample_rate == settings["sample_rate"] <= 2e8


def test_a_start_outside_the_range_is_never_the_result(search):
    result = search("bayes", over="beta=0.0001:0.0002", batch=2)
    assert np.argmin(column(result, "loss")) == 0
    assert result.model.experiment_.betas[0] <= 0.0002


@pytest.mark.parametrize("method", ["cma", "gradient"])
@pytest.mark.parametrize(
    ("layers", "over", "changed"),
    [(3, None, [1, 2]), (3, "mask1", [1]), (2, "input", [0]), (1, None, [0])],
)
def test_mask_searches_improve_just_the_masks_named(search, method, layers, over, changed):
    if method == "gradient":
        over = over or ("interlayer" if layers > 1 else "masks")
    result = search(method, layers=layers, over=over, budget={"cma": 90, "gradient": 3}[method])
    held_out = column(result, "held_out_loss")
    assert min(held_out) < held_out[0]
    assert min(column(result, "loss")) < 0.97 * column(result, "loss")[0]
    drawn = result.model.reservoir.set_params(masks="random").draw(2, seed=0).masks
    for layer, mask in enumerate(result.model.experiment_.masks):
        assert (mask != drawn[layer]).any() == (layer in changed)
        if layer in changed:
            codes, step = quantise_mask(mask)
            np.testing.assert_allclose(mask, codes * step, rtol=1e-12)


def test_unchanged_layers_run_once_and_give_the_same_loss(search, jobs):
    quiet = {"bench": replace(QUICK_BENCH, noise=0), "ridge": 1e-3}
    cached = search("cma", layers=3, over="mask2", budget=18, model=quiet)
    assert jobs[0] == (0, 2, 40)
    assert set(jobs[1:-2]) == {(2, 3, 32), (2, 3, 40)}
    whole = search("cma", layers=3, over="masks", budget=6, model=quiet)
    assert column(cached, "loss")[0] == pytest.approx(column(whole, "loss")[0], rel=1e-3)


def test_early_stopping_keeps_the_lowest_and_waits_for_its_patience():
    stop = EarlyStop(patience=3)
    ends = [stop.should_stop(name, loss) for name, loss in enumerate([5, 6, 7, 4, 4, 9, 9])]
    assert (ends, stop.best) == ([False] * 6 + [True], 3)


def test_a_search_that_only_overfits_stops_early(search):
    random = np.random.default_rng(0)
    noise = replace(tone_data(40), x=random_sequences(random, 2, [6] * 40))
    result = search("gradient", train=noise, over="masks", budget=23)
    held_out = column(result, "held_out_loss")
    assert len(held_out) == np.argmin(held_out) + 6 < 23


@pytest.mark.parametrize("method", METHODS)
def test_test_data_steers_nothing_and_global_randomness_is_left_alone(search, method):
    before = np.random.get_state()[1:3]  # noqa: NPY002
    one, other = (search(method, test=tone_data(10, seed, noise=seed)) for seed in (3, 4))
    assert one.evaluations == other.evaluations
    np.testing.assert_array_equal(one.model.readout_.fit.weights, other.model.readout_.fit.weights)
    np.testing.assert_equal(np.random.get_state()[1:3], before)  # noqa: NPY002


@pytest.mark.parametrize("folds", [None, 3, "speaker"])
def test_with_no_split_nothing_that_is_searched_is_tested(folds):
    data = replace(tone_data(48), speakers=np.repeat(list("abcd"), 12))
    splits = Splits.of(Classification(data, None, folds))
    searched, tested = splits.tuning, splits.tested.train
    assert (len(searched), len(tested), len(splits.whole.train)) == (12, 36, 48)
    assert set(searched.names).isdisjoint(tested.names)
    assert set(searched.speakers).isdisjoint(tested.speakers) == (folds == "speaker")


def test_with_no_split_the_rest_is_tested_and_the_model_learns_from_everything(search):
    result = search("random", test=False)
    assert result.summary["test_count"] == 30
    assert result.model.provenance_["utterances"] == 40


def test_rtl_and_an_open_board_search_as_the_twin_does(search):
    options = {"train": tone_data(10), "test": tone_data(10, seed=1), "budget": 2}
    twin = search("gradient", **options)
    assert search("gradient", model={"board": "rtl"}, **options).evaluations == twin.evaluations
    with closing(open_board("twin", QUICK_BENCH)) as board:
        opened = search("gradient", model={"board": board}, workers=None, run_dir="o", **options)
        assert opened.evaluations == twin.evaluations
        with pytest.raises(InputError, match="one job at a time"):
            search(model={"board": board}, workers=2)


@pytest.mark.parametrize(
    ("method", "options", "cause"),
    [
        ("annealing", {}, "no method"),
        ("bayes", {"over": "gamma"}, "cannot search 'gamma'"),
        ("bayes", {"over": "alpha=0.9:0.1"}, "LOW:HIGH"),
        ("bayes", {"over": "alpha=0:nan"}, "LOW:HIGH"),
        ("bayes", {"over": "alpha=0:1"}, "never empty"),
        ("bayes", {"over": "samples-per-node=2:8"}, "cannot run"),
        ("bayes", {"over": "beta,betas"}, "the same setting"),
        ("bayes", {"over": "sample-rate", "model": {"board": "ideal", "bench": None}}, "no effect"),
        ("bayes", {"budget": 0}, "budget"),
        ("bayes", {"model": {"reservoir": NoReservoir()}}, "nothing to search"),
        ("bayes", {"train": tone_data(8), "test": False}, "too small"),
        ("bayes", {"workers": 0}, "workers"),
        ("random", {"budget": 10**9}, "budget must be at most 100,000"),
        ("cma", {"batch": 10**9}, "batch must be at most 1,000"),
        ("bayes", {"repeats": 10**9}, "repeats must be at most 1,000"),
        ("random", {"budget": 10**5, "repeats": 1000}, "budget times repeats"),
        ("cma", {"over": "mask2"}, "cannot search 'mask2'"),
        ("cma", {"over": "alpha"}, "cannot search 'alpha'"),
        ("cma", {"budget": 5}, "at least 6"),
        ("gradient", {"train": tone_data(8)}, "hold some out"),
    ],
)
def test_a_bad_search_is_refused_before_anything_runs(
    search, jobs, tmp_path, method, options, cause
):
    with pytest.raises(InputError, match=cause):
        search(method, **options)
    assert not jobs
    assert not list(tmp_path.iterdir())
