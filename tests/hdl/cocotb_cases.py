"""cocotb tests of the assembled design. `test_assembled.py` runs them."""

import warnings
from dataclasses import replace
from unittest.mock import patch

import cocotb
import numpy as np
from cocotb.task import bridge
from cocotb.triggers import ClockCycles, RisingEdge, Timer
from cocotb_bench import BUILD, Rig, twin_driver

from luxloop.driver import clipping as clipping_module
from luxloop.driver.clipping import ClippingWarning
from luxloop.driver.program import compile_program
from luxloop.driver.streams.player import LateHostWarning
from luxloop.sim.twin import arithmetic
from luxloop.spec.cells import Op
from luxloop.spec.errors import BoardError, BoardResetError
from luxloop.spec.messages import Fault
from support import (
    QUICK_BENCH,
    random_cells,
    random_experiment,
    random_readout,
    random_sequences,
    random_stream,
    stream_words,
)

BOUNDED = {"timeout_time": 5, "timeout_unit": "ms"}


def small_job(seed, **settings):
    random = np.random.default_rng(seed)
    settings = {"alpha": 0.3, "bias": 0.6} | settings
    experiment = random_experiment(random, inputs=11, layers=3, nodes=10, **settings)
    return experiment, random_sequences(random, 11, [3, 1, 4])


async def assert_equals_twin(rig, experiment, sequences, **options):
    twin = twin_driver(rig.bench)
    expected = list(twin.run_codes(experiment, sequences, seed=5, **options))
    found = await rig.run(experiment, sequences, seed=5, **options)
    np.testing.assert_array_equal(np.concatenate(found), np.concatenate(expected))
    assert rig.driver.clipping == twin.clipping
    return np.concatenate(found)


async def failure_of(rig, experiment, sequences):
    try:
        await rig.run(experiment, sequences, seed=0)
    except BoardError as error:
        return error
    raise AssertionError("the job should have failed")


async def start_doomed_job(rig):
    job = cocotb.start_soon(failure_of(rig, *small_job(1)))
    await until_a_node_plays(rig)
    return job


async def until_a_node_plays(rig):
    for _ in range(2):  # the gap in which the bench settles, then the first pass
        await RisingEdge(rig.dut.active)
    await ClockCycles(rig.dut.sample_clk, 20)
    assert rig.dut.dac.value.to_signed() != 0


async def assert_muted(rig, *, within):
    await ClockCycles(rig.dut.sample_clk, within)
    for _ in range(200):
        await RisingEdge(rig.dut.sample_clk)
        assert rig.dut.dac.value.to_signed() == 0
        assert not rig.dut.active.value


@cocotb.test(**BOUNDED)
@cocotb.parametrize(
    (("link_ps", "pauses"), [(4000, 0.3), (4878, 0.0), (16666, 0.6), (1302, 0.8)]),
)
async def states_equal_the_twin_at_any_clock_ratio(dut, link_ps, pauses):
    rig = await Rig(dut, link_ps=link_ps, pauses=pauses).start()
    assert rig.driver.link.build == BUILD
    states = await assert_equals_twin(rig, *small_job(link_ps))
    assert states.std() > 1000
    await assert_muted(rig, within=8)


@cocotb.test(**BOUNDED)
async def a_run_can_start_at_a_later_layer(dut):
    rig = await Rig(dut).start()
    experiment, _ = small_job(2)
    states = [0.3 * frames for frames in random_sequences(np.random.default_rng(0), 10, [2, 3])]
    assert (await assert_equals_twin(rig, experiment, states, first_layer=1)).shape == (5, 20)


@cocotb.test(**BOUNDED)
async def the_dac_has_no_gap_between_frames_at_the_fastest_pace(dut):
    rig = await Rig(dut, pauses=0.7).start()
    random = np.random.default_rng(3)
    experiment = random_experiment(
        random, inputs=32, layers=1, nodes=9, samples_per_node=4, settle=1, cancel=False
    )
    sequences = random_sequences(random, 32, [5])
    await assert_equals_twin(rig, experiment, sequences)

    program = compile_program(experiment, rig.bench, BUILD)
    settings = program.settings
    totals = arithmetic.multiply(program.encode(sequences[0], 0)[0], program.masks[0])
    codes, _ = arithmetic.drive(
        arithmetic.round_sums(totals), *map(settings.get, ("gain0", "shift0", "offset"))
    )
    gap = [settings["offset"]] * (settings["latency"] + settings["gap"])
    assert rig.bursts == [gap + gap[:1] * settings["feedback_delay"], [*np.repeat(codes, 4), *gap]]


@cocotb.test(**BOUNDED)
async def extreme_values_saturate_and_are_counted(dut):
    warnings.simplefilter("ignore", ClippingWarning)
    tolerant = patch.object(clipping_module, "_MAX_AT_RAILS", 1)
    rig = await Rig(dut, bench=replace(QUICK_BENCH, adc_full_scale=0.4)).start()
    random = np.random.default_rng(4)
    experiment = random_experiment(random, inputs=32, layers=2, nodes=24, samples_per_node=4)
    masks = [np.sign(mask) for mask in experiment.masks]
    masks[0][:2] = [[-1], [1]]
    experiment = replace(experiment, masks=tuple(masks), betas=(0.05, 3.0), settle=0)
    sequences = [np.full((2, 32), -1e3), 1e3 * np.sign(random.normal(size=(4, 32)))]
    with tolerant:
        states = await assert_equals_twin(rig, experiment, sequences)
    clipping = rig.driver.clipping
    assert min(clipping.inputs, clipping.dac, clipping.adc, clipping.limited) > 0
    assert (states.min(), states.max()) == (-32768, 32764)


@cocotb.test(**BOUNDED)
async def a_stalled_host_delays_runs_but_loses_nothing(dut):
    rig = await Rig(dut).start()
    job = cocotb.start_soon(assert_equals_twin(rig, *small_job(6)))
    await RisingEdge(dut.active)
    rig.sink.clear_pause_generator()
    rig.sink.pause = True
    await Timer(40, "us")
    assert len(rig.bursts) == 1 + 2 * 3, "both buffers fill, and then no pass may start"
    rig.sink.pause = False
    await job


@cocotb.test(**BOUNDED)
@cocotb.parametrize(domains=[("link",), ("sample",), ("link", "sample")])
async def a_reset_in_mid_run_mutes_and_the_next_job_is_right(dut, domains):
    rig = await Rig(dut).start()
    job = await start_doomed_job(rig)
    cocotb.start_soon(rig.reset(*domains, cycles=3))
    await assert_muted(rig, within=6)
    error = await job
    assert type(error) is BoardResetError if "link" in domains else error.fault == Fault.CORE_RESET
    await assert_equals_twin(rig, *small_job(7))


@cocotb.test(**BOUNDED)
async def a_link_reset_mutes_even_with_the_link_clock_stopped(dut):
    rig = await Rig(dut).start()
    job = await start_doomed_job(rig)
    rig.link_clock.stop()
    dut.link_rst.value = 1
    await assert_muted(rig, within=6)
    rig.link_clock.start()
    await rig.reset("link")
    await job
    await assert_equals_twin(rig, *small_job(8))


@cocotb.test(**BOUNDED)
async def garbage_in_mid_run_mutes_and_the_job_starts_again(dut):
    rig = await Rig(dut, pauses=0).start()
    job = cocotb.start_soon(assert_equals_twin(rig, *small_job(9)))
    await until_a_node_plays(rig)
    await bridge(rig.write)(b"\x55" * 16)
    await assert_muted(rig, within=16)
    await job
    assert rig.driver.retries == 1


@cocotb.test(**BOUNDED)
async def the_link_answers_with_the_sample_clock_stopped(dut):
    rig = await Rig(dut).start(sample_clock=False)
    await Timer(5, "us")
    assert await rig.read_register("clock_alive") == 0
    await bridge(rig.driver.link.write)("nodes", 17)
    assert await rig.read_register("nodes") == 17
    assert (await failure_of(rig, *small_job(10))).fault == Fault.NO_CLOCK
    rig.sample_clock.start()
    await assert_equals_twin(rig, *small_job(10))


@cocotb.test(**BOUNDED)
async def a_sample_clock_that_stops_in_mid_run_is_named(dut):
    rig = await Rig(dut).start()
    job = await start_doomed_job(rig)
    rig.sample_clock.stop()
    assert (await job).fault == Fault.NO_CLOCK
    rig.sample_clock.start()
    await assert_muted(rig, within=6)
    await assert_equals_twin(rig, *small_job(11))


def cell_job(seed, **settings):
    random = np.random.default_rng(seed)
    experiment = random_cells(random, inputs=11, rows=3, columns=5, **settings)
    return experiment, random_sequences(random, 11, [3, 1, 4])


@cocotb.test(**BOUNDED)
@cocotb.parametrize(
    (("array", "pauses"), [("chip", 0.0), ("chip", 0.7), ("fabric", 0.3)]),
)
async def cells_equal_the_twin_with_the_dac_muted(dut, array, pauses):
    rig = await Rig(dut, pauses=pauses).start()
    await assert_equals_twin(rig, *small_job(12))
    job = cocotb.start_soon(assert_equals_twin(rig, *cell_job(1, array=array)))
    await RisingEdge(dut.stepping)
    await assert_muted(rig, within=1)
    assert (await job).std() > 5000
    frame = [Op.PIXEL] * 15 + [Op.STEP]
    played = [op for frames in (3, 1, 4) for op in (Op.CLEAR, *frame * frames)]
    expected = [*range(Op.WEIGHT), *[Op.WEIGHT] * 9, *played] if array == "chip" else []
    assert [op for op, _ in rig.commands] == expected
    await assert_equals_twin(rig, *small_job(13))


@cocotb.test(**BOUNDED)
@cocotb.parametrize(fault=["never ready", "silent", "one short", "one too many"])
async def a_broken_chip_is_named_and_the_next_job_is_right(dut, fault):
    rig = await Rig(dut, pauses=0).start()
    sound = rig.chip_answers
    rig.chip_pauses = 1.0 if fault == "never ready" else 0.0
    rig.chip_answers = {
        "silent": lambda answers: [],
        "one short": lambda answers: answers[:-1],
        "one too many": lambda answers: answers + answers[:1],
    }.get(fault, sound)
    with patch("luxloop.physics.experiment.cellular._CHIP_TIMEOUT", 1e-6):
        assert (await failure_of(rig, *cell_job(2))).fault == Fault.NO_CHIP
        assert not dut.chip_select.value
        rig.chip_pauses, rig.chip_answers = 0.5, sound
        await assert_equals_twin(rig, *cell_job(3))


@cocotb.test(**BOUNDED)
@cocotb.parametrize(array=["chip", "fabric"])
async def a_reset_in_mid_frame_leaves_nothing_behind(dut, array):
    rig = await Rig(dut).start()
    job = cocotb.start_soon(failure_of(rig, *cell_job(4, array=array)))
    for _ in range(2):
        await RisingEdge(dut.stepping)
    await ClockCycles(dut.sample_clk, 60)
    await rig.reset("sample", cycles=3)
    assert (await job).fault == Fault.CORE_RESET
    await assert_equals_twin(rig, *cell_job(5, array=array))


@cocotb.test(**BOUNDED)
async def each_layer_has_its_own_alpha_under_a_dac_limit(dut):
    warnings.simplefilter("ignore", ClippingWarning)
    rig = await Rig(dut, bench=replace(QUICK_BENCH, dac_limit=0.15)).start()
    await assert_equals_twin(rig, *small_job(14, alpha=(0.8, -0.3, 0.1)))
    assert max(abs(code) for burst in rig.bursts for code in burst) == int(0.15 * 32767)
    assert rig.driver.clipping.limited > 0


@cocotb.test(**BOUNDED)
@cocotb.parametrize(
    (("kind", "job"), [("MEAN", cell_job), ("VOTE", small_job), ("POOLED", cell_job)]),
)
async def scores_equal_the_twin(dut, kind, job):
    rig = await Rig(dut, pauses=0.6).start()
    experiment, sequences = job(15)
    readout = random_readout(np.random.default_rng(0), experiment, kind, classes=11)
    expected = list(twin_driver().classify(experiment, readout, sequences, seed=0))
    found = await bridge(
        lambda: list(rig.driver.classify(experiment, readout, sequences, seed=0))
    )()
    np.testing.assert_equal(list(map(vars, found)), list(map(vars, expected)))


STREAM_MODES = ["readout", "decisions", "feedback"]


def small_stream(mode, frames):
    """Eleven inputs take three rows, so that a run has 21 frames."""
    random = np.random.default_rng(frames)
    settings = {"alpha": 0.2, "betas": (0.2,), "samples_per_node": 4, "settle": 1}
    nodes, used = (27, 6) if mode == "feedback" else (16, 16)
    experiment = random_experiment(random, inputs=14, layers=1, nodes=nodes, **settings)
    return experiment, random_stream(random, experiment, frames, mode, used=used)


async def streamed(rig, experiment, job):
    try:
        return await bridge(rig.driver.stream)(experiment, job, seed=5)
    except BoardError as error:
        return error


@cocotb.test(**BOUNDED)
@cocotb.parametrize(mode=STREAM_MODES)
async def a_stream_outlasts_stalls_and_a_reset(dut, mode):
    rig, job = await Rig(dut, pauses=0.4).start(), small_stream(mode, 45)
    doomed = cocotb.start_soon(streamed(rig, *job))
    await until_a_node_plays(rig)
    await ClockCycles(dut.sample_clk, 500)
    cocotb.start_soon(rig.reset("link" if mode == "decisions" else "sample", cycles=3))
    await assert_muted(rig, within=6)
    error = await doomed
    assert (
        type(error) is BoardResetError if mode == "decisions" else error.fault == Fault.CORE_RESET
    )

    found, expected = await streamed(rig, *job), twin_driver().stream(*job, seed=5)
    np.testing.assert_array_equal(stream_words(found), stream_words(expected))
    assert len(rig.bursts) == 2, "the gap in which the bench settles, and then one unbroken pass"


@cocotb.test(**BOUNDED)
@cocotb.parametrize(mode=STREAM_MODES)
async def a_stream_is_taken_up_again_after_a_long_stall(dut, mode):
    warnings.simplefilter("ignore", LateHostWarning)
    rig, job = await Rig(dut, bench=replace(QUICK_BENCH, noise=0)).start(), small_stream(mode, 44)
    result = cocotb.start_soon(streamed(rig, *job))
    await until_a_node_plays(rig)
    rig.sink.clear_pause_generator()
    rig.sink.pause = True
    await Timer(26, "us")
    rig.sink.pause = False
    found, expected = await result, twin_driver(rig.bench).stream(*job, seed=5)
    assert found.late == 1 == await rig.read_register("underruns")
    np.testing.assert_allclose(stream_words(found), stream_words(expected), atol=4e-3)
