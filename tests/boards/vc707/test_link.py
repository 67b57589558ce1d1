"""The blocks between the two ports and the core's link."""

import numpy as np
from amaranth.sim import Simulator

from luxloop.boards.vc707.gateware.arbiter import Arbiter
from luxloop.boards.vc707.gateware.pcie import Packer
from luxloop.spec.messages import MARKER, whole_words

OPENING = int.from_bytes(MARKER, "little")
WATCHDOG = 50


def simulate(block, bench, *background):
    simulator = Simulator(block)
    simulator.add_clock(8e-9)
    simulator.add_testbench(bench)
    for each in background:
        simulator.add_testbench(each, background=True)
    simulator.run()


async def offer(ctx, stream, payload, cycles=300):
    """The cycles until it is taken, or None."""
    ctx.set(stream.payload, payload)
    ctx.set(stream.valid, 1)
    for cycle in range(cycles):
        *_, taken = await ctx.tick().sample(stream.ready)
        if taken:
            ctx.set(stream.valid, 0)
            return cycle
    return None


def taker(stream, words, ready=lambda: 1):
    async def take(ctx):
        async for *_, valid, taken, word in ctx.tick().sample(
            stream.valid, stream.ready, stream.payload
        ):
            words.extend([word] * (valid and taken))
            ctx.set(stream.ready, ready())

    return take


def test_partial_beats_are_packed_and_each_write_ends_on_a_word():
    packer, random, words = Packer(), np.random.default_rng(0), []
    writes = [random.bytes(size) for size in (64, 128, 1, 16, 17, 64, 47, 320)]

    async def bench(ctx):
        await offer(ctx, packer.i, {"bytes": 0xDEAD, "count": 2, "last": 0})
        for level in (1, 0):
            ctx.set(packer.forget, level)
            await ctx.tick()
        for rest in writes:
            while rest:
                size = random.choice([16, random.integers(1, 17)])
                piece, rest = rest[:size], rest[size:]
                beat = {"bytes": int.from_bytes(piece, "little"), "count": len(piece)}
                assert await offer(ctx, packer.i, beat | {"last": not rest}) is not None
        await ctx.tick().repeat(20)

    simulate(packer, bench, taker(packer.o, words, lambda: int(random.random() < 0.6)))
    packed = b"".join(word.to_bytes(16, "little") for word in words)
    assert packed == b"".join(map(whole_words, writes))


def test_the_link_changes_hands_only_for_a_message_to_a_quiet_board():
    arbiter, requests, replies = Arbiter(watchdog=WATCHDOG), [], []
    first, second = (port.requests for port in arbiter.ports)

    async def bench(ctx):
        ctx.set(arbiter.link.idle, 1)
        await ctx.tick()
        assert await offer(ctx, first, 1) == 0
        assert await offer(ctx, second, 0x5441) == 0  # noise
        ctx.set(arbiter.link.running, 1)
        assert await offer(ctx, second, OPENING) is None
        ctx.set(arbiter.link.running, 0)
        # The first host has gone, and does not read its reply.
        assert await offer(ctx, arbiter.link.replies, 7) >= WATCHDOG
        ctx.set(arbiter.link.idle, 0)
        assert await offer(ctx, second, OPENING) is None
        ctx.set(arbiter.link.idle, 1)
        assert await offer(ctx, second, OPENING) is not None
        assert await offer(ctx, arbiter.link.replies, 8) == 0
        assert await offer(ctx, first, OPENING + (1 << 40)) > WATCHDOG
        await ctx.tick()

    simulate(
        arbiter,
        bench,
        taker(arbiter.link.requests, requests),
        taker(arbiter.ports[1].replies, replies),
    )
    assert (requests, replies) == ([1, OPENING, OPENING + (1 << 40)], [8])
