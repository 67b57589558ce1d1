"""The bring-up guide from `doctor` to `predict`: a serial port, the Verilog, and the adversary."""

import re

import numpy as np
import pytest

from adversary import Adversary
from far_end import serving
from luxloop.driver import attenuator
from luxloop.driver.transports.uart import Uart
from luxloop.physics.plants.own import ValidatedPlant
from luxloop.sim.rtl.board import Rtl
from luxloop.spec.build import Build
from support import ROOT, luxloop_json

GUIDE = ROOT / "docs" / "bring-up.md"


@pytest.mark.slow
@pytest.mark.usefixtures("in_scratch_folder")
@pytest.mark.filterwarnings("ignore:the DAC", "ignore:the delay of")
def test_the_guide_from_doctor_to_predict(vowels, monkeypatch):
    bench, asked = Adversary(3, latency=600), []

    def turn_the_knob():
        decibels = re.search(r"([\d.]+) dB", asked[-1])
        bench.attenuate(float(decibels[1]) if decibels else np.inf)

    monkeypatch.setattr(attenuator, "print", lambda text, **_: asked.append(text), raising=False)
    monkeypatch.setattr("builtins.input", turn_the_knob)
    # Simulated time passes thousands of times more slowly than the port's time-out expects.
    monkeypatch.setitem(Uart.__init__.__kwdefaults__, "time_out", 120.0)
    # A UART is slow, so a few sequences of three speakers stand in for the vowels.
    train = vowels[0]
    chosen = [n for n in range(90) if n % 3 == 0]
    x = np.array([train.x[n][:7] for n in chosen])
    np.savez("few.npz", x=x, y=np.asarray(train.y)[chosen])

    commands = re.findall(
        r"^luxloop ((?:doctor|calibrate|train|predict) [^#\n]*)", GUIDE.read_text(), re.M
    )
    rtl = Rtl(ValidatedPlant(bench), Build(), sample_rate=205e6, serial=True, free_running=True)
    with serving("serial", rtl.write, lambda count: rtl.poll(count, 2000)) as name:
        results = []
        for command in commands:
            words = command.replace("xdma:0", name).split()
            words = ["few.npz" if word == "vowels" else word for word in words]
            results.append(luxloop_json(*words, *("--layers", 2) * (words[0] == "train")))
    doctor, measured, on_twin, on_bench, predicted = results
    assert doctor["ok"] and list(doctor["checks"])[-1] == "light"
    assert measured["has_twin"] and measured["misfit"] < 0.02
    assert 0 < measured["delay_samples"] - bench.delay < 6
    assert max(on_twin["error"], on_bench["error"]) <= 0.2
    assert np.mean(np.array(predicted["predictions"]) == predicted["labels"]) >= 0.9
