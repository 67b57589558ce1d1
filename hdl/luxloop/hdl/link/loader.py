"""Writes the payload of MASK, RUN and WEIGHTS requests to memory."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from luxloop.hdl.layouts import always_ready, row_write, up_to, word_write
from luxloop.spec.build import Build
from luxloop.spec.formats import VALUE_BITS, VALUES_PER_WORD, WORD_BITS
from luxloop.spec.messages import HEADER_FIELDS


class Loader(wiring.Component):
    """Lays vectors out in rows, a word a cycle. Each vector starts a row, and zeros end it.

    Members
    -------
    start : In(1)
        Begins an upload of vectors of ``width`` values at ``first_row``.
    to_masks, to_inputs, to_weights : In(1)
        Where the words go. With none, they are only counted.
    weights, input_copy : Out(word_write)
        For the readout, which takes words just as they come.
    vector_ends : Out(1)
        Pulses after each vector.
    partial : Out(1)
        The last vector is not whole.
    overflow : Out(1)
        Words fell past the end of the memory, and were dropped.
    """

    def __init__(self, *, build: Build) -> None:
        self._build = build
        self._rows = max(build.mask_rows, build.operand_rows)
        super().__init__(
            {
                "start": In(1),
                "width": In(up_to(max(build.max_inputs, build.max_nodes))),
                "first_row": In(up_to(self._rows)),
                "to_masks": In(1),
                "to_inputs": In(1),
                "to_weights": In(1),
                "buffer": In(1),
                "weights": Out(word_write(depth=build.weight_words)),
                "input_copy": Out(word_write(depth=2 * build.input_words)),
                "i": In(always_ready(WORD_BITS)),
                "masks": Out(row_write(lanes=build.lanes, depth=build.mask_rows)),
                "inputs": Out(row_write(lanes=build.lanes, depth=2 * build.operand_rows)),
                "vectors": Out(HEADER_FIELDS["length"]),
                "vector_ends": Out(1),
                "partial": Out(1),
                "overflow": Out(1),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        build = self._build
        groups = build.lanes // VALUES_PER_WORD

        row = Signal.like(self.first_row)
        group = Signal(range(groups))
        width = Signal.like(self.width)
        values_left = Signal.like(self.width)
        full = row == Mux(self.to_masks, build.mask_rows, build.operand_rows)

        # A word is written to its own group of lanes, and zeros to the groups after it.
        enable = Cat((group <= index).replicate(VALUES_PER_WORD) for index in range(groups))
        for index in range(groups):
            word = Signal(WORD_BITS, name=f"word{index}", reset_less=True)
            m.d.sync += word.eq(Mux(group == index, self.i.payload, 0))
            for position in range(VALUES_PER_WORD):
                lane = index * VALUES_PER_WORD + position
                value = word.word_select(position, VALUE_BITS)
                m.d.comb += [self.masks.values[lane].eq(value), self.inputs.values[lane].eq(value)]
        writing = self.i.valid & ~full
        m.d.sync += [
            self.masks.row.eq(row),
            self.masks.enable.eq(Mux(writing & self.to_masks, enable, 0)),
            self.inputs.row.eq(Cat(self.buffer, row)),
            self.inputs.enable.eq(Mux(writing & self.to_inputs, enable, 0)),
            self.vector_ends.eq(0),
        ]

        words = Signal(HEADER_FIELDS["length"])
        m.d.sync += [
            words.eq(Mux(self.start, 0, words + self.i.valid)),
            self.weights.word.eq(self.i.payload),
            self.weights.index.eq(words),
            self.weights.enable.eq(self.i.valid & self.to_weights),
            self.input_copy.index.eq(Cat(self.buffer, words)),
            self.input_copy.enable.eq(writing & self.to_inputs),
        ]
        m.d.comb += self.input_copy.word.eq(self.weights.word)

        with m.If(self.start):
            m.d.sync += [row.eq(self.first_row), width.eq(self.width), values_left.eq(self.width)]
            m.d.sync += [each.eq(0) for each in (group, self.vectors, self.partial, self.overflow)]
        with m.Elif(self.i.valid):
            vector_ends = values_left <= VALUES_PER_WORD
            m.d.sync += [
                values_left.eq(Mux(vector_ends, width, values_left - VALUES_PER_WORD)),
                group.eq(group + 1),
                self.vectors.eq(self.vectors + vector_ends),
                self.vector_ends.eq(vector_ends),
                self.partial.eq(~vector_ends),
                self.overflow.eq(self.overflow | full),
            ]
            with m.If(vector_ends | (group == groups - 1)):
                m.d.sync += [group.eq(0), row.eq(row + ~full)]
        return m
