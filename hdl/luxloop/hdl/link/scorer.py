"""The readout on the FPGA: from a run's states to its class scores."""

from typing import Any

from amaranth import Array, Cat, Module, Mux, Signal, signed
from amaranth.lib import data, stream, wiring
from amaranth.lib.memory import Memory
from amaranth.lib.wiring import In, Out
from amaranth.utils import ceil_log2, exact_log2

from luxloop.hdl.layouts import FAULT_BITS, reply_layout, word_write
from luxloop.hdl.link.register_file import register_signals
from luxloop.hdl.memories import word_read
from luxloop.hdl.pipeline import delayed, registered
from luxloop.spec.build import Build
from luxloop.spec.formats import BIAS_OPERAND, POOLS, VALUE_BITS, VALUES_PER_WORD, WORD_BITS
from luxloop.spec.registers import Access, ReadoutKind

_LANE_BITS = exact_log2(VALUES_PER_WORD)
# Cycles from a feature's address until it is in the sums.
_SUM_LATENCY = 5


class Scorer(wiring.Component):
    """Scores each finished run on ``i`` that asks for it, while the next one plays.

    `luxloop.spec.formats` states the sums, which are exact. Eight multipliers take one feature a
    cycle for eight classes, and go over a frame once for each eight classes and each of its pools.
    Other replies pass through. Once ``running`` falls, a run is answered with ``cause``.

    Members
    -------
    weights, inputs : In(word_write)
        The readout, and a copy of each run's input. Bit 0 of an input's index picks the buffer.
    states : Out(word_read)
        The state memory, which is the scorer's while it is ``busy``.
    scores : In(word_read)
        A word for each class, laid out as the state memory is.
    """

    def __init__(self, *, build: Build) -> None:
        self._build = build
        replies = stream.Signature(reply_layout(build))
        super().__init__(
            {
                "settings": In(register_signals(build, Access.SETTING)),
                "running": In(1),
                "cause": In(FAULT_BITS),
                "i": In(replies),
                "o": Out(replies),
                "weights": In(word_write(depth=build.weight_words)),
                "inputs": In(word_write(depth=2 * build.input_words)),
                "states": Out(word_read(depth=2 * build.state_words)),
                "scores": In(word_read(depth=2 * build.state_words)),
                "busy": Out(1),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        build, settings, reply = self._build, self.settings, self.o.payload
        sum_bits = 2 * VALUE_BITS + build.max_features.bit_length()
        pool_ticks = Signal(range(POOLS * build.operand_rows + 1))
        entry = data.StructLayout(
            {"total": signed(sum_bits + len(pool_ticks)), "votes": range(build.operand_rows + 1)}
        )

        # Addresses of states and inputs count values; that of weights counts words.
        state, state_of_frame = (
            Signal(range(build.state_values + 1), name=name) for name in ("state", "state_of_frame")
        )
        value, value_of_frame = (
            Signal(range(build.input_words * VALUES_PER_WORD + 1), name=name)
            for name in ("value", "value_of_frame")
        )
        weight, weight_of_pool = (
            Signal(range(build.weight_words + 1), name=name)
            for name in ("weight", "weight_of_pool")
        )
        left = Signal(range(max(build.max_nodes, build.max_inputs, VALUES_PER_WORD) + 1))
        layers_left = Signal.like(settings.layers, name="layers_left")
        frames_left = Signal.like(reply.frames, name="frames_left")
        # A frame is three ticks long, so a third of a sequence has a tick for each frame.
        frame_ticks, share = Signal(range(POOLS + 1)), Signal(range(POOLS + 1))
        fresh, opening = Signal(), Signal()
        number, leader = (
            Signal(range(build.max_classes + VALUES_PER_WORD), name=name)
            for name in ("number", "leader")
        )
        layer_stride = registered(m, reply.frames * settings.nodes, "layer_stride")

        depth = 2 << ceil_log2(build.max_classes)
        m.submodules.entries = entries = Memory(shape=entry, depth=depth, init=[])
        current, update = entries.read_port(domain="comb"), entries.write_port()
        m.d.comb += [port.addr.eq(Cat(reply.buffer, number)) for port in (current, update)]
        m.d.comb += update.data.eq(current.data)
        sent = entries.read_port()
        score = Signal(entry, reset_less=True)
        with m.If(self.scores.enable):
            m.d.sync += score.eq(sent.data)
        m.d.comb += [
            sent.addr.eq(self.scores.row),
            sent.en.eq(self.scores.enable),
            self.scores.word[:64].eq(score.total),
            self.scores.word[64:].eq(score.votes),
        ]

        sums = [Signal(signed(sum_bits), name=f"sum{n}") for n in range(VALUES_PER_WORD)]
        output, weighted = Signal(signed(sum_bits)), Signal(entry["total"].shape)
        rank = Signal(signed(entry.size + 1))
        best = Signal.like(rank)
        with m.If(self.o.ready):
            m.d.sync += self.o.valid.eq(0)

        def track_the_best() -> None:
            with m.If((number == 0) | (rank > best)):
                m.d.sync += [best.eq(rank), leader.eq(number)]

        with m.FSM() as fsm:
            with m.State("IDLE"), m.If(~self.o.valid):
                m.d.comb += self.i.ready.eq(1)
                m.d.sync += reply.eq(self.i.payload)
                with m.If(self.i.valid & self.i.payload.scores):
                    m.next = "BEGIN"
                with m.Elif(self.i.valid):
                    m.d.sync += self.o.valid.eq(1)
            with m.State("BEGIN"):
                pooled = settings.readout == ReadoutKind.POOLED
                m.d.sync += [
                    each.eq(0) for each in (state_of_frame, value_of_frame, weight_of_pool)
                ]
                m.d.sync += [
                    pool_ticks.eq(Mux(pooled, reply.frames, reply.frames + (reply.frames << 1))),
                    frame_ticks.eq(POOLS),
                    frames_left.eq(reply.frames),
                    fresh.eq(1),
                ]
                m.next = "SHARE"
            with m.State("SHARE"):
                m.d.sync += [
                    share.eq(Mux(pool_ticks < frame_ticks, pool_ticks, frame_ticks)),
                    weight.eq(weight_of_pool),
                    number.eq(0),
                ]
                m.next = "GROUP"
            with m.State("GROUP"):
                m.d.sync += [state.eq(state_of_frame), value.eq(value_of_frame), opening.eq(1)]
                m.d.sync += [left.eq(settings.nodes), layers_left.eq(settings.layers)]
                m.next = "STATES"
            with m.State("STATES"):
                m.d.sync += [state.eq(state + 1), weight.eq(weight + 1), left.eq(left - 1)]
                m.d.sync += opening.eq(0)
                with m.If((left == 1) & (layers_left != 1)):
                    m.d.sync += [left.eq(settings.nodes), layers_left.eq(layers_left - 1)]
                    m.d.sync += state.eq(state + 1 - settings.nodes + layer_stride)
                with m.Elif((left == 1) & settings.readout_inputs):
                    m.d.sync += left.eq(settings.inputs)
                    m.next = "INPUTS"
                with m.Elif(left == 1):
                    m.next = "BIAS"
            with m.State("INPUTS"):
                m.d.sync += [value.eq(value + 1), weight.eq(weight + 1), left.eq(left - 1)]
                with m.If(left == 1):
                    m.next = "BIAS"
            with m.State("BIAS"):
                m.d.sync += [weight.eq(weight + 1), left.eq(_SUM_LATENCY)]
                m.next = "SETTLE"
            with m.State("SETTLE"):
                m.d.sync += left.eq(left - 1)
                with m.If(left == 1):
                    m.next = "TAKE"
            with m.State("TAKE"):
                m.d.sync += output.eq(Array(sums)[number[:_LANE_BITS]])
                m.next = "WEIGH"
            with m.State("WEIGH"):
                m.d.sync += weighted.eq(Mux(share[0], output, 0) + Mux(share[1], output << 1, 0))
                m.d.sync += rank.eq(output)
                m.next = "ADD"
            with m.State("ADD"):
                m.d.comb += [
                    update.data.total.eq(Mux(fresh, 0, current.data.total) + weighted),
                    update.data.votes.eq(Mux(fresh, 0, current.data.votes)),
                    update.en.eq(1),
                ]
                track_the_best()
                m.d.sync += number.eq(number + 1)
                with m.If(number + 1 == settings.classes):
                    m.next = "ADVANCE"
                with m.Elif(number[:_LANE_BITS].all()):
                    m.next = "GROUP"
                with m.Else():
                    m.next = "TAKE"
            with m.State("ADVANCE"):
                m.d.sync += [frame_ticks.eq(frame_ticks - share), pool_ticks.eq(pool_ticks - share)]
                m.d.sync += [fresh.eq(0), number.eq(leader)]
                with m.If(pool_ticks == share):
                    m.d.sync += [pool_ticks.eq(reply.frames), weight_of_pool.eq(weight)]
                with m.If(frame_ticks == share):
                    padded = (settings.inputs + VALUES_PER_WORD - 1) >> _LANE_BITS << _LANE_BITS
                    m.d.sync += [
                        frame_ticks.eq(POOLS),
                        frames_left.eq(frames_left - 1),
                        state_of_frame.eq(state_of_frame + settings.nodes),
                        value_of_frame.eq(value_of_frame + padded),
                    ]
                m.next = "VOTE"
            with m.State("VOTE"):
                m.d.comb += update.data.votes.eq(current.data.votes + 1)
                m.d.comb += update.en.eq(settings.readout == ReadoutKind.VOTE)
                m.d.sync += number.eq(0)
                with m.If(frames_left == 0):
                    m.next = "RANK"
                with m.Else():
                    m.next = "SHARE"
            with m.State("RANK"):
                # Votes first, and then totals, whose sign bit is turned so that they sort as bits.
                total = current.data.total
                m.d.sync += rank.eq(Cat(total[:-1], ~total[-1], current.data.votes))
                m.next = "PICK"
            with m.State("PICK"):
                track_the_best()
                m.d.sync += number.eq(number + 1)
                with m.If(number + 1 == settings.classes):
                    m.next = "REPLY"
                with m.Else():
                    m.next = "RANK"
            with m.State("REPLY"):
                m.d.sync += [
                    self.o.valid.eq(1),
                    reply.argument.eq(leader),
                    reply.states.eq(settings.classes << _LANE_BITS),
                ]
                m.next = "IDLE"
        m.d.comb += self.busy.eq(~fsm.ongoing("IDLE"))
        with m.If(self.busy & ~self.running):
            m.d.sync += [self.o.valid.eq(1), reply.status_word.fault.eq(self.cause)]
            m.d.sync += [reply.states.eq(0), reply.argument.eq(0), fsm.state.eq(0)]

        m.d.comb += [self.states.row.eq(Cat(reply.buffer, state[_LANE_BITS:]))]
        m.d.comb += self.states.enable.eq(self.busy)
        input_row = Cat(reply.buffer, value[_LANE_BITS:])
        input_word = _memory(m, "inputs", self.inputs, input_row, depth=2 * build.input_words)
        operand = Signal(signed(VALUE_BITS))
        m.d.sync += operand.eq(0)
        for name, word, address in (
            ("STATES", self.states.word, state),
            ("INPUTS", input_word, value),
        ):
            lane = registered(m, address[:_LANE_BITS], f"next_lane_of_{name.lower()}")
            lane = registered(m, lane, f"lane_of_{name.lower()}")
            with m.If(delayed(m, fsm.ongoing(name), 2, f"reading_{name.lower()}")):
                m.d.sync += operand.eq(word.word_select(lane, VALUE_BITS))
        with m.If(delayed(m, fsm.ongoing("BIAS"), 2, "reading_bias")):
            m.d.sync += operand.eq(BIAS_OPERAND)

        weight_row = registered(m, weight, "weight_row")
        factors = _memory(m, "weights", self.weights, weight_row, depth=build.weight_words)
        first = delayed(m, opening, _SUM_LATENCY - 1, "first_line")
        with m.If(self.busy):
            for lane, total in enumerate(sums):
                product = Signal(signed(2 * VALUE_BITS), name=f"product{lane}")
                m.d.sync += [
                    product.eq(operand * factors.word_select(lane, VALUE_BITS).as_signed()),
                    total.eq(Mux(first, 0, total) + product),
                ]
        return m


def _memory(m: Module, name: str, write: Any, address: Any, *, depth: int) -> Any:
    """A memory of link words behind ``write``. Returns the word at ``address``, 2 cycles later."""
    m.submodules[name] = memory = Memory(shape=WORD_BITS, depth=depth, init=[])
    writer, reader = memory.write_port(), memory.read_port()
    m.d.comb += [
        writer.addr.eq(write.index),
        writer.data.eq(write.word),
        writer.en.eq(write.enable),
        reader.addr.eq(address),
    ]
    return registered(m, reader.data, f"{name}_word")
