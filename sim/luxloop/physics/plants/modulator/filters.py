"""One-pole filters, in a form that vectorises.

``y[n] = k y[n-1] + (1 - k) x[n]`` is a chain. Unrolled `REACH` times, it is two four-tap averages,
of samples one and four apart, and then a step from ``y[n - REACH]``. Every sample still gets the
same sums, wherever its block starts.

A stage is an array with the last `REACH` values at some point of a filter, then room for a block.
"""

from typing import Any

import numpy as np
from llvmlite import ir  # type: ignore[import-untyped]
from numba import njit, types
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import NDArray

from luxloop.physics.compiled import fused

Samples = NDArray[np.float32]

REACH = 16
POLE = np.dtype([("near", np.float32, 4), ("far", np.float32, 4), ("keep", np.float64)])


def unrolled_pole(keep: float) -> tuple[NDArray[np.float64], NDArray[np.float64], float]:
    """The `POLE` of a filter whose output decays by the factor ``keep`` in a sample."""
    powers = keep ** np.arange(REACH + 1.0)
    powers[powers < 1e-12] = 0
    near, far = powers[:4], powers[:REACH:4]
    return near / near.sum(), far / far.sum(), powers[REACH]


@njit(inline="always")
def average(taps: Samples, stage: Samples, spacing: int, block: Samples, count: int) -> None:
    """For each sample of a block, its weighted mean with three before it."""
    newest, newer, older, oldest = taps[0], taps[1], taps[2], taps[3]
    for n in range(count):
        total = oldest * stage[n + (REACH - 3 * spacing)]
        total = fused(older, stage[n + (REACH - 2 * spacing)], total)
        total = fused(newer, stage[n + (REACH - spacing)], total)
        block[n] = fused(newest, stage[n + REACH], total)


@njit(inline="always")
def run_pole(
    pole: Any, source: Samples, near: Samples, output: NDArray[Any], block: Samples, count: int
) -> None:
    """Filter the stage ``source`` into the stage ``output``, and in single precision ``block``.

    Both need room for ``count`` samples, rounded up to a multiple of `REACH`.
    """
    average(pole.near, source, 1, near[REACH:], count)
    average(pole.far, near, 4, block, count)
    precise = output.dtype.type
    _step(output, block, count, precise(pole.keep), precise(1 - pole.keep))


def _generate_step(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """LLVM for ``output[n + REACH] = block[n] = fused(keep, output[n], take * block[n])``."""
    output, block = (
        context.make_array(signature.args[n])(context, builder, values[n]).data for n in range(2)
    )
    count, index, lane = values[2], values[2].type, ir.IntType(32)

    def spread(weight: Any) -> Any:
        one = builder.insert_element(ir.VectorType(weight.type, REACH)(None), weight, lane(0))
        return builder.shuffle_vector(one, one, ir.VectorType(lane, REACH)(None))

    keep, take = map(spread, values[3:])
    precise, single = keep.type, ir.VectorType(ir.FloatType(), REACH)
    name = f"llvm.fma.v{REACH}{precise.element.intrinsic_name}"
    shape = ir.FunctionType(precise, [precise] * 3)
    fma = cgutils.get_or_insert_function(builder.module, shape, name)

    def at(array: Any, start: Any, kind: Any) -> Any:
        return builder.bitcast(builder.gep(array, [start]), kind.as_pointer())

    before = builder.load(at(output, index(0), precise), align=4)
    latest = cgutils.alloca_once_value(builder, before)
    with cgutils.for_range_slice(builder, index(0), count, index(REACH)) as (start, _):
        mean = builder.fpext(builder.load(at(block, start, single), align=4), precise)
        step = builder.call(fma, [keep, builder.load(latest), builder.fmul(take, mean)])
        builder.store(step, latest)
        builder.store(step, at(output, builder.add(start, index(REACH)), precise), align=4)
        builder.store(builder.fptrunc(step, single), at(block, start, single), align=4)
    return context.get_dummy_value()


def _type_step(typing: Any, output: Any, block: Any, count: Any, keep: Any, take: Any) -> Any:
    return types.none(output, block, types.intp, keep, take), _generate_step


# numba's own loop would wait for `y[n - REACH]` to pass through memory. This one keeps it at hand.
_step: Any = intrinsic(_type_step)
