"""`luxloop reproduce`, with protocols that take seconds."""

import csv
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from distributed import LocalCluster

from luxloop.host import DelayReservoir, ReservoirClassifier, evaluate, read_run
from luxloop.host.evaluation.classification import Classification
from luxloop.host.reproduce import run, study
from luxloop.host.reproduce.cellular import protocol as cellular
from luxloop.host.reproduce.depth import protocol as depth
from luxloop.host.reproduce.photonic import protocol as photonic
from luxloop.host.reproduce.report import Report
from luxloop.host.reproduce.tasks import Benchmark, built_in, spoken_digits
from luxloop.host.search import trials
from luxloop.host.search.splits import Splits
from support import luxloop, luxloop_json, tone_data

pytestmark = pytest.mark.usefixtures("in_scratch_folder")


def small(name):
    if name == "vowels":
        parts = tone_data(20, seed=1, noise=0.5), tone_data(10, seed=2, noise=0.5)
    else:
        whole = built_in(name).splits.tested
        parts = whole.train.take(np.arange(3)), whole.test.take(np.arange(3))
    return Benchmark(name, name, Splits.of(Classification(*parts)))


@pytest.fixture(scope="module", autouse=True)
def tiny_protocols():
    sizes = {"most_layers": 2, "digit_nodes": 6, "vowel_nodes": 5, "folds": 2}
    budgets = {"bayes_budget": 2, "generations": 1, "population": 4, "gradient_budget": 2}
    with pytest.MonkeyPatch.context() as patch:
        tiny = photonic.PhotonicProtocol(digit_seeds=2, vowel_seeds=2, **sizes, **budgets)
        patch.setattr(photonic, "QUICK", tiny)
        patch.setattr(cellular, "QUICK", cellular.CellularProtocol(3, 2, 1, 2, 2))
        for module in (photonic, cellular):
            patch.setattr(module, "built_in", small)
        yield


@pytest.fixture
def no_report(monkeypatch):
    monkeypatch.setattr(run, "write_report", lambda *arguments: [Path("report.html")])
    empty = Report("", "", [], [], [], {})
    for paper, (protocols, _) in run._PAPERS.items():
        monkeypatch.setitem(run._PAPERS, paper, (protocols, lambda results: empty))


@pytest.fixture(scope="module")
def finished(corpus, tmp_path_factory, tiny_protocols):
    folder = tmp_path_factory.mktemp("photonic")
    options = ["--quick", "--data", corpus, "--out", folder, "--workers", 1]
    return folder, luxloop_json("reproduce", "photonic", *options)


def rows_of(path):
    return list(csv.DictReader(path.read_text().splitlines()))


def results_in(folder):
    return json.loads(Path(folder, "results.json").read_text())


def test_a_row_is_what_training_with_its_settings_gives(finished, corpus):
    folder, answer = finished
    rows = rows_of(folder / "errors.csv")
    assert [float(row["error"]) for row in rows] == [row["error"] for row in answer["errors"]]
    assert [row["task"] for row in rows[::6]] == ["digits", "digits-3dB", "vowels"]
    row = next(row for row in rows if (row["task"], row["reservoir"]) == ("digits-3dB", "2x6"))
    searched = read_run(folder / "searches" / "digits-3dB" / "2x6").evaluations
    best = min(searched, key=lambda record: record["loss"])["settings"]
    assert best == {name: float(row[name]) for name in ("alpha", "beta")}
    words = spoken_digits(corpus, speakers=5, folds=2, noisy=True)[1].splits.tested.train
    model = ReservoirClassifier(DelayReservoir(2, 6, bias=0.0, **best), readout="vote", copies=0)
    again = evaluate(model, words, repeats=2, workers=1)
    assert again.error > 0
    assert [float(row[key]) for key in ("error", "spread", "baseline_error")] == pytest.approx(
        [again.error, again.spread, again.baseline_error]
    )


def test_our_method_is_chosen_by_its_loss(finished):
    for task, measured in results_in(finished[0])["tasks"].items():
        searches = (finished[0] / "searches" / task).glob("pooled-*")
        lowest = min(record["loss"] for each in searches for record in read_run(each).evaluations)
        assert measured["entries"][f"ours-{2 * measured['nodes']}"]["losses"] == [lowest]


def test_the_twin_counts_every_node_and_the_gaps(finished):
    traffic = results_in(finished[0])["tasks"]["digits"]["traffic"]
    assert traffic["link_values"] == traffic["frames"] * (86 + 12)
    gaps = traffic["samples"] - 8 * 12 * traffic["frames"]
    assert 1000 < gaps / (2 * 60) < 20_000


def test_the_page_stands_alone_and_users_text_stays_text(finished):
    folder, answer = finished
    page = (folder / "report.html").read_text()
    assert [source[:14] for source in re.findall(r'src="(.*?)"', page)] == ["data:image/png"] * 3
    assert all(target[0] == "#" for target in re.findall(r'href="(.*?)"', page))
    assert "=1+1 &lt;img src=x&gt;" in page
    assert "<img src=x>" not in page
    assert all(words in page for words in ("is simulated", "taken for TI-46", "a quick run"))
    assert all(row["claim"] in page for row in answer["claims"])
    assert not any("1+1" in sheet.read_text() for sheet in folder.glob("*.csv"))


@pytest.mark.usefixtures("no_report")
def test_an_interrupted_run_resumes_and_repeats_nothing(finished, corpus, monkeypatch):
    calls = []

    def interrupting(real):
        def counted(*arguments):
            calls.append(real)
            if len(calls) in (7, 25, 42):  # in a search of settings, in one of masks, and in tests
                raise KeyboardInterrupt
            return real(*arguments)

        return counted

    monkeypatch.setattr(trials, "score", interrupting(trials.score))
    monkeypatch.setattr(study, "_test", interrupting(study._test))
    for _ in range(3):
        result = luxloop("reproduce", "photonic", "--quick", "--data", corpus, "--workers", 1)
        assert result.exit_code == 130
        assert "resumes from runs/photonic-own-data-quick" in result.stderr
    folder = Path("runs/photonic-own-data-quick")
    for _ in range(2):
        run.reproduce("photonic", folder, quick=True, data=corpus, workers=1)
    assert results_in(folder) == results_in(finished[0])
    searched = sum(len(read_run(each).evaluations) for each in folder.glob("searches/*/*"))
    assert len(calls) == 3 + searched + len(list(folder.glob("tests/*/*")))


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["cellular", "--quick"], "paper was photonic, and is now cellular"),
        (["photonic"], "quick was True, and is now False"),
        (["photonic", "--quick", "--data", "vowels"], "(other data)"),
        (["photonic", "--quick", "--data", "waveform"], "a label for each frame"),
        (["photonic", "--quick", "--data", "missing"], "no such file"),
        (["photonic", "--quick", "--out", "mine"], "holds other files"),
        (["photonic", "--quick", "--out", "later"], "format version 2"),
        (["photonic", "--quick", "--workers", "0"], "workers"),
    ],
)
def test_what_cannot_run_there_is_refused(finished, corpus, arguments, words):
    Path("mine").mkdir()
    Path("mine/report.html").touch()
    Path("later").mkdir()
    Path("later/reproduction.json").write_text('{"format": "luxloop-reproduction", "version": 2}')
    result = luxloop("reproduce", "--data", corpus, "--out", finished[0], *arguments)
    assert (result.exit_code, words in result.stderr) == (2, True), result.stderr


def test_too_few_words_are_refused_before_anything_runs(corpus):
    shutil.copytree(corpus / "ti20" / "train" / "f1", "few")
    result = luxloop("reproduce", "photonic", "--quick", "--data", "few")
    assert (result.exit_code, "may see only 4" in result.stderr) == (2, True)
    assert not Path("runs").exists()


def test_the_cellular_maps_and_table_are_the_same_on_a_cluster(corpus, request):
    options = ["--quick", "--data", corpus, "--out", "here", "--workers", 1]
    result = luxloop("reproduce", "cellular", *options)
    assert re.search(r"Digits, in the paper +3.6 % +6 % +2 % +11 %", result.stdout)
    assert len(list(Path("here").glob("maps-*.png"))) == 4
    grid = {
        (row["diagonal"], row["lateral"], row["self"]): float(row["error"])
        for row in rows_of(Path("here/sweeps.csv"))
        if (row["task"], row["board"], row["seed"]) == ("waveform", "chip", "1")
    }
    records = read_run("here/searches/waveform/sweep-chip").evaluations[-27:]
    templates = [record["settings"]["template"] for record in records]
    assert [grid[str(t[0]), str(t[1]), str(t[4])] for t in templates] == [
        record["error"] for record in records
    ]

    request.getfixturevalue("no_report")
    with LocalCluster(
        n_workers=1,
        threads_per_worker=1,
        processes=False,
        protocol="tcp",
        host="127.0.0.1",
        dashboard_address=None,
    ) as cluster:
        address = cluster.scheduler_address
        run.reproduce("cellular", Path("there"), quick=True, data=corpus, scheduler=address)
    assert results_in("there") == results_in("here")


def test_depth_gives_deep_and_shallow_the_same_effort_and_each_layer_its_gains(corpus, monkeypatch):
    small = replace(depth.QUICK, nodes=10, shared_budget=3, layers_budget=6)
    monkeypatch.setattr(depth, "QUICK", small)
    options = ["--quick", "--data", corpus, "--out", "run", "--workers", 1]
    answer = luxloop_json("reproduce", "depth", *options)
    assert [(row["layers"], row["nodes"], row["seeds"]) for row in answer["errors"]] == [
        *[(2, 10, 2)] * 3,
        *[(1, 20, 2)] * 3,
    ]
    deep, shallow = (
        [r for run in Path("run/searches").glob(f"*/*{size}*") for r in read_run(run).evaluations]
        for size in ("2x10", "1x20")
    )
    assert len(deep) == len(shallow) == 3 + 6 + 2 * 2
    assert any(len(set(np.ravel(record["settings"].get("alpha")))) == 2 for record in deep)
    assert "only to recordings" in luxloop("reproduce", "depth", "--data", "vowels").stderr


@pytest.mark.slow
@pytest.mark.usefixtures("fsdd")
@pytest.mark.parametrize("paper", ["photonic", "cellular"])
def test_a_quick_run_on_all_cores_survives_a_kill(paper):
    command = [Path(sys.executable).with_name("luxloop"), "reproduce", paper, "--quick", "--json"]
    with subprocess.Popen(command, start_new_session=True) as process:
        while not any(Path("runs").glob("*/tests/*/*.json")):
            assert process.poll() is None
            time.sleep(0.1)
        os.killpg(process.pid, signal.SIGKILL)
    answer = json.loads(subprocess.check_output(command))
    words = [row for row in answer["errors"] if row["task"] == "digits"]
    assert all(row["error"] < row["baseline_error"] + 0.02 for row in words)
    assert "The digits are not the paper's" in Path(answer["files"][0]).read_text()
