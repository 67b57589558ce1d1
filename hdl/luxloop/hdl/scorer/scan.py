"""The scorer's first stage: generates the addresses of features and their weights."""

from typing import Any

from amaranth import EnableInserter, Module, Mux, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from luxloop.hdl.layouts import LANE_BITS, reply_layout, up_to
from luxloop.hdl.link.register_file import settings_port
from luxloop.hdl.pipeline import registered
from luxloop.spec.build import Build
from luxloop.spec.formats import POOLS, VALUES_PER_WORD
from luxloop.spec.registers import ReadoutKind

# The ticks for which a frame counts in one pool, and whether they are the run's last.
SHARE = data.StructLayout({"ticks": up_to(POOLS), "final": 1})


def feature_layout(build: Build) -> Any:
    """A feature's ``index`` in its buffer, and the word of eight classes' weights for it."""
    return data.StructLayout(
        dict.fromkeys(("first", "is_state", "is_input", "is_bias"), 1)
        | {"index": up_to(max(build.state_words, build.input_words) * VALUES_PER_WORD)}
        | {"weight": up_to(build.weight_words), "share": SHARE}
    )


class FeatureScan(wiring.Component):
    """Lists the features of the run on ``i``, one a cycle: states, any inputs, then the bias.

    Each frame is listed once for each of its pools and each eight classes.
    """

    def __init__(self, *, build: Build) -> None:
        self._build = build
        runs, features = (stream.Signature(each(build)) for each in (reply_layout, feature_layout))
        super().__init__({"settings": settings_port(build), "i": In(runs), "o": Out(features)})

    def elaborate(self, platform: Any) -> Any:
        m = Module()
        build, settings, frames = self._build, self.settings, self.i.payload.frames
        feature, index, share = self.o.payload, self.o.payload.index, self.o.payload.share
        frame_state, frame_input = Signal.like(index), Signal.like(index)  # where the frame starts
        pool_weight, frames_left = Signal.like(feature.weight), Signal.like(frames)
        layers_left, classes_left = Signal.like(settings.layers), Signal.like(settings.classes)
        left = Signal(up_to(max(build.max_nodes, build.max_inputs)))
        # A frame is three ticks long, so a third of a sequence has a tick for each frame.
        frame_ticks, pool_ticks = Signal(up_to(POOLS)), Signal(up_to(POOLS * build.operand_rows))
        layer_states = registered(m, frames * settings.nodes, "layer_states")
        next_layer = registered(m, layer_states - settings.nodes + 1, "next_layer")

        m.d.comb += self.o.valid.eq(feature.is_state | feature.is_input | feature.is_bias)
        m.d.comb += share.final.eq((frames_left == 1) & (frame_ticks == share.ticks))
        with m.If(self.o.valid):
            m.d.sync += [index.eq(index + 1), feature.weight.eq(feature.weight + 1)]
            m.d.sync += [left.eq(left - 1), feature.first.eq(0)]
        with m.FSM():
            with m.State("IDLE"), m.If(self.i.valid):
                pooled = settings.readout == ReadoutKind.POOLED
                m.d.sync += [each.eq(0) for each in (frame_state, frame_input, pool_weight)]
                m.d.sync += pool_ticks.eq(Mux(pooled, frames, frames + (frames << 1)))
                m.d.sync += [frame_ticks.eq(POOLS), frames_left.eq(frames)]
                m.next = "SHARE"
            with m.State("SHARE"):
                m.d.sync += share.ticks.eq(Mux(pool_ticks < frame_ticks, pool_ticks, frame_ticks))
                m.d.sync += [feature.weight.eq(pool_weight), classes_left.eq(settings.classes)]
                m.next = "GROUP"
            with m.State("GROUP"):
                m.d.sync += [index.eq(frame_state), feature.first.eq(1)]
                m.d.sync += [left.eq(settings.nodes), layers_left.eq(settings.layers)]
                m.next = "STATES"
            with m.State("STATES"):
                m.d.comb += feature.is_state.eq(1)
                with m.If((left == 1) & (layers_left != 1)):
                    m.d.sync += [left.eq(settings.nodes), layers_left.eq(layers_left - 1)]
                    m.d.sync += index.eq(index + next_layer)
                with m.Elif((left == 1) & settings.readout_inputs):
                    m.d.sync += [left.eq(settings.inputs), index.eq(frame_input)]
                    m.next = "INPUTS"
                with m.Elif(left == 1):
                    m.next = "BIAS"
            with m.State("INPUTS"):
                m.d.comb += feature.is_input.eq(1)
                with m.If(left == 1):
                    m.next = "BIAS"
            with m.State("BIAS"):
                m.d.comb += feature.is_bias.eq(1)
                m.d.sync += classes_left.eq(classes_left - VALUES_PER_WORD)
                m.next = "GROUP"
                with m.If(classes_left <= VALUES_PER_WORD):
                    m.next = "ADVANCE"
            with m.State("ADVANCE"):
                m.d.comb += self.i.ready.eq(share.final)
                m.d.sync += [each.eq(each - share.ticks) for each in (frame_ticks, pool_ticks)]
                with m.If(pool_ticks == share.ticks):
                    m.d.sync += [pool_ticks.eq(frames), pool_weight.eq(feature.weight)]
                with m.If(frame_ticks == share.ticks):
                    padded = (settings.inputs + VALUES_PER_WORD - 1) >> LANE_BITS << LANE_BITS
                    m.d.sync += [frame_ticks.eq(POOLS), frames_left.eq(frames_left - 1)]
                    m.d.sync += frame_state.eq(frame_state + settings.nodes)
                    m.d.sync += frame_input.eq(frame_input + padded)
                m.next = "SHARE"
                with m.If(share.final):
                    m.next = "IDLE"
        return EnableInserter(~self.o.valid | self.o.ready)(m)
