"""Things that the compiled kernels need of LLVM, and that numba has no words for."""

from typing import Any

from numba import types
from numba.core import cgutils
from numba.extending import intrinsic


def _type_fused(typing_context: Any, a: Any, b: Any, c: Any) -> Any:
    return a(a, a, a), lambda context, builder, signature, values: builder.fma(*values)


def _type_narrow(typing_context: Any, a: Any, b: Any, c: Any, shift: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        a, b, c, shift = values
        return builder.ashr(builder.add(builder.mul(a, b), c), shift)

    return types.int32(*[types.int32] * 4), generate


def _type_move(typing_context: Any, array: Any, start: Any, count: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        front = context.make_array(array)(context, builder, values[0]).data
        size = array.dtype.bitwidth // 8
        cgutils.raw_memmove(builder, front, builder.gep(front, [values[1]]), values[2], size)
        return context.get_dummy_value()

    return types.none(array, types.intp, types.intp), generate


def _type_widest(typing_context: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        # llvmlite's own `add` takes only the attributes that it has heard of.
        set.add(builder.function.attributes, '"prefer-vector-width"="512"')
        return context.get_dummy_value()

    return types.none(), generate


# `a * b + c` with one rounding. It is the same on every processor.
fused: Any = intrinsic(_type_fused)
# `(a * b + c) >> shift` in 32 bits. numba would widen it to 64, which vectorises badly.
shifted: Any = intrinsic(_type_narrow)
# `array[:count] = array[start : start + count]`, for a contiguous array, with no checks.
move_to_front: Any = intrinsic(_type_move)
# Lets the calling function use 512-bit vectors, where there are any. It changes no result.
use_widest_vectors: Any = intrinsic(_type_widest)
