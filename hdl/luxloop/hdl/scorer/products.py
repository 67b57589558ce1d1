"""The scorer's second stage: eight classes' outputs for one frame."""

from typing import Any

from amaranth import Cat, EnableInserter, Module, Mux, Signal, signed
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from luxloop.hdl.layouts import LANE_BITS, VALUE, word_read
from luxloop.hdl.pipeline import registered
from luxloop.hdl.scorer.scan import SHARE, feature_layout
from luxloop.spec.build import Build
from luxloop.spec.formats import BIAS_OPERAND, VALUE_BITS, VALUES_PER_WORD


def outputs_layout(build: Build) -> Any:
    output = signed(2 * VALUE_BITS + build.max_features.bit_length())
    return data.StructLayout({"outputs": data.ArrayLayout(output, VALUES_PER_WORD), "share": SHARE})


class DotProducts(wiring.Component):
    """Fetches each feature from ``buffer``, and adds it times its weights to eight exact sums.

    The sums leave ``latency`` cycles after the bias. The whole pipeline stalls while they wait.
    """

    latency = 5

    def __init__(self, *, build: Build) -> None:
        super().__init__(
            {
                "i": In(stream.Signature(feature_layout(build))),
                "o": Out(stream.Signature(outputs_layout(build))),
                "buffer": In(1),
                "states": Out(word_read(depth=2 * build.state_words)),
                "inputs": Out(word_read(depth=2 * build.input_words)),
                "weights": Out(word_read(depth=build.weight_words)),
            }
        )

    def elaborate(self, platform: Any) -> Any:
        m = Module()
        advance, feature = ~self.o.valid | self.o.ready, self.i.payload
        stage = [feature, *(Signal.like(feature, name=f"stage{n}") for n in range(self.latency))]
        m.d.sync += stage[1].eq(Mux(self.i.valid, feature, 0))
        m.d.sync += [stage[n + 1].eq(stage[n]) for n in range(1, self.latency)]

        row = Cat(self.buffer, feature.index[LANE_BITS:])
        m.d.comb += [self.states.row.eq(row), self.inputs.row.eq(row), self.i.ready.eq(advance)]
        m.d.comb += [port.enable.eq(advance) for port in (self.states, self.inputs, self.weights)]
        m.d.comb += self.weights.row.eq(stage[1].weight)

        operand, lane = Signal(VALUE), stage[2].index[:LANE_BITS]
        m.d.sync += operand.eq(Mux(stage[2].is_bias, BIAS_OPERAND, 0))
        for chosen, port in ((stage[2].is_state, self.states), (stage[2].is_input, self.inputs)):
            with m.If(chosen):
                m.d.sync += operand.eq(port.word.word_select(lane, VALUE_BITS))

        for n, output in enumerate(self.o.payload.outputs):
            weight = self.weights.word.word_select(n, VALUE_BITS).as_signed()
            product = registered(m, operand * weight, f"product{n}")
            total = Signal(output.shape(), name=f"sum{n}", reset_less=True)
            m.d.sync += total.eq(Mux(stage[4].first, 0, total) + product)
            m.d.comb += output.eq(total)
        m.d.comb += [self.o.valid.eq(stage[-1].is_bias), self.o.payload.share.eq(stage[-1].share)]
        return EnableInserter(advance)(m)
