"""One-pole filters in a form that vectorises, and what else the two loop kernels share.

``y[n] = k y[n-1] + (1 - k) x[n]`` is a serial recursion. Unrolled `UNROLL` times, it becomes two
four-tap FIR filters, with taps one and four samples apart, and a recursion on ``y[n - UNROLL]``.
Every sample still gets the same operations, wherever its block starts.

A stage is a buffer for one signal in a filter: its last `UNROLL` values, then room for a block.
"""

from typing import Any

import numpy as np
from llvmlite import ir  # type: ignore[import-untyped]
from numba import njit, types
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import NDArray

from luxloop.physics.compiled import Kernel, fma
from luxloop.spec.arrays import Floats
from luxloop.spec.formats import ADC_BITS, signed_range

Samples = NDArray[np.float32]

# Arrays of a structured dtype, and one element of them. numba gives the fields as attributes.
Records = NDArray[np.void]
Record = Any

# Noise, drift and hum are looked up once a segment. Segments are counted from the restart.
SEGMENT = 512
ADC_LOW, ADC_HIGH = (np.float32(limit) for limit in signed_range(ADC_BITS))
# Keeps a quiet loop from decaying into denormal numbers, which processors handle slowly.
FLOOR = np.float32(1e-9)

UNROLL = 16
POLE = np.dtype([("near", np.float32, 4), ("far", np.float32, 4), ("keep", np.float64)])


def unrolled_pole(keep: float) -> tuple[NDArray[np.float64], NDArray[np.float64], float]:
    """Return the `POLE` coefficients of a filter that decays by ``keep`` per sample."""
    powers = keep ** np.arange(UNROLL + 1.0)
    powers[powers < 1e-12] = 0
    near, far = powers[:4], powers[:UNROLL:4]
    return near / near.sum(), far / far.sum(), powers[UNROLL]


@njit(inline="always")
def move_to_front(array: Floats, start: int, count: int) -> None:
    """Copy ``count`` items from ``start`` to the front of ``array``."""
    for n in range(count):
        array[n] = array[np.uintp(start + n)]


@njit(inline="always")
def fir4(taps: Samples, stage: Samples, spacing: int, block: Samples, count: int) -> None:
    """Apply a four-tap FIR filter, whose taps are ``spacing`` samples apart, to a stage."""
    newest, newer, older, oldest = taps[0], taps[1], taps[2], taps[3]
    for n in range(count):
        total = oldest * stage[n + (UNROLL - 3 * spacing)]
        total = fma(older, stage[n + (UNROLL - 2 * spacing)], total)
        total = fma(newer, stage[n + (UNROLL - spacing)], total)
        block[n] = fma(newest, stage[n + UNROLL], total)


@njit(inline="always")
def apply_pole(
    pole: Record, source: Samples, near: Samples, output: Floats, block: Samples, count: int
) -> None:
    """Filter the stage ``source`` into the stage ``output``, with a float32 copy in ``block``.

    Both need room for ``count`` samples, rounded up to a multiple of `UNROLL`.
    """
    fir4(pole.near, source, 1, near[UNROLL:], count)
    fir4(pole.far, near, 4, block, count)
    precise = output.dtype.type
    _step(output, block, count, precise(pole.keep), precise(1 - pole.keep))


def _generate_step(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """LLVM for ``output[n + UNROLL] = block[n] = fma(keep, output[n], take * block[n])``."""
    output, block = (
        context.make_array(signature.args[n])(context, builder, values[n]).data for n in range(2)
    )
    count, index, lane = values[2], values[2].type, ir.IntType(32)

    def broadcast(weight: Any) -> Any:
        one = builder.insert_element(ir.VectorType(weight.type, UNROLL)(None), weight, lane(0))
        return builder.shuffle_vector(one, one, ir.VectorType(lane, UNROLL)(None))

    keep, take = map(broadcast, values[3:])
    precise, single = keep.type, ir.VectorType(ir.FloatType(), UNROLL)
    name = f"llvm.fma.v{UNROLL}{precise.element.intrinsic_name}"
    shape = ir.FunctionType(precise, [precise] * 3)
    fma = cgutils.get_or_insert_function(builder.module, shape, name)

    def at(array: Any, start: Any, kind: Any) -> Any:
        return builder.bitcast(builder.gep(array, [start]), kind.as_pointer())

    before = builder.load(at(output, index(0), precise), align=4)
    latest = cgutils.alloca_once_value(builder, before)
    with cgutils.for_range_slice(builder, index(0), count, index(UNROLL)) as (start, _):
        mean = builder.fpext(builder.load(at(block, start, single), align=4), precise)
        step = builder.call(fma, [keep, builder.load(latest), builder.fmul(take, mean)])
        builder.store(step, latest)
        builder.store(step, at(output, builder.add(start, index(UNROLL)), precise), align=4)
        builder.store(builder.fptrunc(step, single), at(block, start, single), align=4)
    return context.get_dummy_value()


def _type_step(typing: Any, output: Any, block: Any, count: Any, keep: Any, take: Any) -> Any:
    return types.none(output, block, types.intp, keep, take), _generate_step


# numba's own loop would wait for `y[n - UNROLL]` to pass through memory. This one uses a register.
_step: Kernel = intrinsic(_type_step)
