"""Eight floats at a time.

Rows of a grid are a few dozen numbers long. At that length an automatically vectorised loop
spends most of its time getting started, so the hot loops name their vectors. LLVM maps them onto
whatever registers the processor has. Offsets count elements of a C-contiguous array and are not
checked: every row that is read this way is padded to a multiple of `LANES`.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, models, overload, register_model

from .compiling import step

LANES = 8
_FLOATS = ir.VectorType(ir.DoubleType(), LANES)
_INTS = ir.VectorType(ir.IntType(64), LANES)


class _VectorType(types.Type):
    def __init__(self) -> None:
        super().__init__(name="Lanes")


_vector = _VectorType()


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _FLOATS)


def padded(count: int) -> int:
    """The least multiple of `LANES` that holds `count` numbers."""
    return -(-count // LANES) * LANES


def _address(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, args[0]).data
    return builder.bitcast(builder.gep(data, [args[1]]), _FLOATS.as_pointer())


def _shuffle(builder: Any, vector: Any, order: list[int]) -> Any:
    mask = ir.Constant(ir.VectorType(ir.IntType(32), len(order)), order)
    return builder.shuffle_vector(vector, vector, mask)


def _is_rows(array: Any) -> bool:
    return bool(array.dtype == types.float64 and array.layout == "C")


@intrinsic
def load(_: Any, array: Any, offset: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, signature, args), align=8)

    return (_vector(array, types.intp), emit) if _is_rows(array) else None


@intrinsic
def store(_: Any, array: Any, offset: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _address(context, builder, signature, args), align=8)

    return (types.void(array, types.intp, _vector), emit) if _is_rows(array) else None


@intrinsic
def splat(_: Any, value: Any) -> Any:
    """The same number in every lane."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        first = builder.insert_element(ir.Constant(_FLOATS, None), args[0], ir.IntType(32)(0))
        return _shuffle(builder, first, [0] * LANES)

    return _vector(types.float64), emit


@intrinsic
def ramp(_: Any) -> Any:
    """The numbers 0 to 7."""
    return _vector(), lambda *_: ir.Constant(_FLOATS, [float(k) for k in range(LANES)])


def _folded(build: Callable[[Any, Any, Any], Any]) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        rest = args[0]
        for half in (4, 2, 1):
            low = _shuffle(builder, rest, list(range(half)))
            rest = build(builder, low, _shuffle(builder, rest, list(range(half, 2 * half))))
        return builder.extract_element(rest, ir.IntType(32)(0))

    @intrinsic
    def apply(_: Any, vector: Any) -> Any:
        return types.float64(_vector), emit

    return apply


def _lanewise(build: Callable[[Any, Any, Any], Any]) -> Any:
    @intrinsic
    def apply(_: Any, left: Any, right: Any) -> Any:
        return _vector(_vector, _vector), lambda _, builder, __, args: build(builder, *args)

    return apply


def _define(symbol: Any, instruction: str) -> None:
    apply = _lanewise(lambda builder, x, y: getattr(builder, instruction)(x, y, flags=["contract"]))

    def implementation(left: Any, right: Any) -> Any:
        return apply(left, right)

    @overload(symbol)
    def _(left: Any, right: Any) -> Any:
        return implementation if left == right == _vector else None


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")


def _pick(comparison: str) -> Callable[[Any, Any, Any], Any]:
    return lambda builder, x, y: builder.select(builder.fcmp_ordered(comparison, x, y), x, y)


larger, smaller = _lanewise(_pick(">")), _lanewise(_pick("<"))
total, highest = _folded(lambda builder, x, y: builder.fadd(x, y)), _folded(_pick(">"))


def _add_to_exponent(builder: Any, value: Any, rounded: Any) -> Any:
    shift = builder.shl(builder.bitcast(rounded, _INTS), ir.Constant(_INTS, [52] * LANES))
    return builder.bitcast(builder.add(builder.bitcast(value, _INTS), shift), _FLOATS)


_scale = _lanewise(_add_to_exponent)
_ROUNDER = 1.5 * 2.0**52  # adding it leaves the nearest integer in a float's lowest bits
_TAYLOR = tuple(1 / math.factorial(power) for power in range(11, -1, -1))


@step
def exp(x: Any) -> Any:
    """The exponential, to 13 digits, of numbers that are first clipped to -700..700."""
    x = smaller(larger(x, splat(-700.0)), splat(700.0))
    rounded = x * splat(1 / math.log(2)) + splat(_ROUNDER)
    rest = x - (rounded - splat(_ROUNDER)) * splat(math.log(2))
    square, odd, even = rest * rest, splat(_TAYLOR[0]), splat(_TAYLOR[1])
    for power in range(2, len(_TAYLOR), 2):  # two short chains of multiplies beat one long one
        odd, even = odd * square + splat(_TAYLOR[power]), even * square + splat(_TAYLOR[power + 1])
    return _scale(odd * rest + even, rounded)
