"""The assembled design in cocotb, closed around loop and chip, with the real driver as host."""

import itertools
from collections import deque

import cocotb
import numpy as np
from cocotb.clock import Clock
from cocotb.task import bridge, resume
from cocotb.triggers import ClockCycles, FallingEdge, RisingEdge, SimTimeoutError, with_timeout
from cocotbext.axi import AxiStreamBus, AxiStreamSink, AxiStreamSource

from luxloop.driver.driver import Driver
from luxloop.physics.plants.modulator.loop import OpticalLoop
from luxloop.sim.cells.ace16k import Ace16k
from luxloop.sim.cells.port import ChipPort
from luxloop.sim.twin.board import Twin
from luxloop.spec.build import Build
from support import QUICK_BENCH

# Not the Virtex-7 build, which the rtl board covers: another size shows that sizes are parameters.
BUILD = Build(
    lanes=8,
    max_inputs=32,
    max_layers=4,
    max_nodes=64,
    max_deep_nodes=24,
    operand_rows=64,
    state_words=64,
    feedback_depth=64,
    max_classes=11,
)


def twin_driver(bench=QUICK_BENCH):
    loop = OpticalLoop(bench)
    twin = Twin(loop, BUILD, Ace16k(bench.chip))
    wiring = {"attenuator": loop.attenuate, "restart": twin.restart, "watch": False}
    return Driver(twin, name="twin", bench=bench, **wiring)


class Rig:
    """Clocks, streams and physics around `dut`. It is also the driver's transport."""

    watchdog = 1 << 20

    def __init__(self, dut, *, link_ps=4000, sample_ps=4878, pauses=0.3, bench=QUICK_BENCH):
        self.dut, self.bench = dut, bench
        self.link_clock = Clock(dut.link_clk, link_ps, "ps")
        self.sample_clock = Clock(dut.sample_clk, sample_ps, "ps")
        self.source = AxiStreamSource(
            AxiStreamBus.from_prefix(dut, "h2c"), dut.link_clk, dut.link_rst
        )
        self.sink = AxiStreamSink(AxiStreamBus.from_prefix(dut, "c2h"), dut.link_clk, dut.link_rst)
        self.random = np.random.default_rng(link_ps)
        for end in (self.source, self.sink):
            end.log.setLevel("ERROR")
            end.set_pause_generator(self.random.random() < pauses for _ in itertools.count())
        self.loop = OpticalLoop(bench)
        self.chip = ChipPort(Ace16k(bench.chip))
        self.chip_pauses = pauses
        self.chip_answers = lambda answers: answers  # a test's way to break the chip
        self.commands = []
        self.restart(0)
        self.received = bytearray()

    async def start(self, *, sample_clock=True):
        self.dut.lockstep.value = 1
        for pin in ("adc", "chip_ready", "chip_answer_valid", "chip_answer"):
            getattr(self.dut, pin).value = 0
        self.link_clock.start()
        if sample_clock:
            self.sample_clock.start()
        cocotb.start_soon(self._physics())
        cocotb.start_soon(self._frame_port())
        await self.reset("link", "sample")
        self.driver = await bridge(Driver)(
            self,
            name="cocotb",
            bench=self.bench,
            attenuator=self.loop.attenuate,
            watch=False,
            restart=self.restart,
        )
        return self

    async def reset(self, *domains, cycles=8):
        for level in (1, 0):
            for domain in domains:
                getattr(self.dut, f"{domain}_rst").value = level
            await ClockCycles(self.dut.link_clk, cycles)

    async def run(self, experiment, sequences, **options):
        return await bridge(lambda: list(self.driver.run_codes(experiment, sequences, **options)))()

    async def read_register(self, name):
        return await bridge(self.driver.link.read)(name)

    def restart(self, seed):
        self.loop.restart(seed)
        self.chip.chip.restart(seed)
        self.in_flight = deque([0] * self.loop.latency)
        self.bursts = []  # the DAC codes of each unbroken stretch of `active`

    async def _physics(self):
        was_active = False
        while True:
            await FallingEdge(self.dut.sample_clk)
            active = bool(self.dut.active.value)
            if active:
                code = self.dut.dac.value.to_signed()
                if not (was_active and self.bursts):
                    self.bursts.append([])
                self.bursts[-1].append(code)
                self.in_flight.append(int(self.loop.step(np.array([code], np.int16))[0]))
                self.dut.adc.value = self.in_flight.popleft()
            else:
                self.dut.adc.value = int(self.random.integers(-8192, 8192))  # must not matter
            was_active = active

    async def _frame_port(self):
        dut = self.dut
        while True:
            await RisingEdge(dut.chip_select)
            owed, refused = deque(), None
            while True:
                await FallingEdge(dut.sample_clk)
                selected = bool(dut.chip_select.value)
                ready, answering = (selected & (self.random.random(2) >= self.chip_pauses)).tolist()
                dut.chip_ready.value = ready
                dut.chip_answer_valid.value = answering = answering and bool(owed)
                dut.chip_answer.value = owed.popleft() if answering else -99  # must not matter
                if not selected:
                    break
                command = int(dut.chip_op.value), int(dut.chip_data.value)
                command = command if dut.chip_valid.value else None
                assert refused in (None, command), "a command must be held until it is taken"
                refused = None if ready else command
                if command and ready:
                    self.commands.append(command)
                    owed.extend(self.chip_answers(self.chip.take(*command)))

    @resume
    async def write(self, data):
        # `tlast` falls anywhere, as it does when the driver splits a transfer.
        cut = 16 * int(self.random.integers(len(data) // 16))
        for part in filter(None, (data[:cut], data[cut:])):
            await self.source.send(part)

    @resume
    async def read(self, count):
        try:
            while len(self.received) < count:
                frame = await with_timeout(self.sink.recv(), 60, "us")
                assert len(frame.tdata) % 64 == 0, "`tlast` must end a whole message"
                self.received += frame.tdata
        except SimTimeoutError:
            pass
        data, self.received = bytes(self.received[:count]), self.received[count:]
        return data

    def close(self):
        pass
