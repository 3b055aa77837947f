"""Eight floats at a time.

Rows of a grid are a few dozen numbers long. At that length an automatically vectorised loop
spends most of its time getting started, so the hot loops name their vectors. LLVM maps them onto
whatever registers the processor has. Offsets count elements of a C-contiguous array and are not
checked: every row that is read this way is padded to a multiple of `LANES`.
"""

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.datamodel import DataModelManager
from numba.core.typing import Context, Signature
from numba.extending import intrinsic, models, overload, register_jitable, register_model
from numba.np.arrayobj import populate_array

from ..irt.maths import Ints
from .compiling import INLINED_PART, inlined, kernel

LANES = 8
type Lanes = Any  # eight floats, which exist only in compiled code
type LanesArray = Any  # an array whose every element is Lanes
type _Build = Callable[[ir.IRBuilder, ir.Value, ir.Value], ir.Value]
_FLOATS = ir.VectorType(ir.DoubleType(), LANES)
_INTS = ir.VectorType(ir.IntType(64), LANES)


class _VectorType(types.Type):
    def __init__(self) -> None:
        super().__init__(name="Lanes")


_vector = _VectorType()


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: DataModelManager, numba_type: _VectorType) -> None:
        super().__init__(manager, numba_type, _FLOATS)


@register_jitable(**INLINED_PART)
def padded[Count: (int, Ints)](count: Count) -> Count:
    """The least multiple of `LANES` that holds `count` numbers."""
    return -(-count // LANES) * LANES


def _address(
    context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]
) -> ir.Value:
    data = context.make_array(signature.args[0])(context, builder, args[0]).data
    return builder.bitcast(builder.gep(data, [args[1]]), _FLOATS.as_pointer())


def _shuffle(builder: ir.IRBuilder, vector: ir.Value, order: list[int]) -> ir.Value:
    mask = ir.Constant(ir.VectorType(ir.IntType(32), len(order)), order)
    return builder.shuffle_vector(vector, vector, mask)


def _is_rows(array: types.Array) -> bool:
    return bool(array.dtype == types.float64 and array.layout == "C")


@intrinsic
def load(_: Context, array: types.Array, offset: types.Integer) -> Any:
    def emit(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]
    ) -> ir.Value:
        return builder.load(_address(context, builder, signature, args), align=8)

    return (_vector(array, types.intp), emit) if _is_rows(array) else None


@intrinsic
def store(_: Context, array: types.Array, offset: types.Integer, vector: _VectorType) -> Any:
    def emit(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]
    ) -> None:
        builder.store(args[2], _address(context, builder, signature, args), align=8)

    return (types.void(array, types.intp, _vector), emit) if _is_rows(array) else None


@intrinsic
def _viewed(_: Context, flat: types.Array, shape: types.UniTuple) -> Any:
    """A flat array's memory, from its first whole line of the cache on, as a `LanesArray`."""
    kind = types.Array(_vector, len(shape), "C")

    def emit(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]
    ) -> ir.Value:
        source = context.make_array(flat)(context, builder, args[0])
        line = cgutils.intp_t(8 * LANES)
        past_start = builder.add(builder.ptrtoint(source.data, line.type), line)
        start = builder.inttoptr(builder.and_(past_start, builder.neg(line)), _FLOATS.as_pointer())
        sizes = cgutils.unpack_tuple(builder, args[1])
        strides = [line]
        for size in reversed(sizes[1:]):
            strides.insert(0, builder.mul(size, strides[0]))
        view = context.make_array(kind)(context, builder)
        populate_array(view, start, sizes, strides, line, source.meminfo)
        context.nrt.incref(builder, flat, args[0])
        return view._getvalue()

    return kind(flat, shape), emit


@kernel
def lanes_array(shape: tuple[int, ...]) -> LanesArray:
    """Zeros. It is indexed like any array, but takes no arithmetic as a whole."""
    count = 1
    for size in shape:
        count *= size
    return _viewed(np.zeros((count + 1) * LANES), shape)


@intrinsic
def lane(_: Context, vector: _VectorType, number: types.Integer) -> Any:
    signature = types.float64(_vector, types.intp)
    return signature, lambda _, builder, __, args: builder.extract_element(*args)


@intrinsic
def splat(_: Context, value: types.Number) -> Any:
    """The same number in every lane."""

    def emit(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]
    ) -> ir.Value:
        first = builder.insert_element(ir.Constant(_FLOATS, None), args[0], ir.IntType(32)(0))
        return _shuffle(builder, first, [0] * LANES)

    return _vector(types.float64), emit


@intrinsic
def ramp(_: Context) -> Any:
    """The numbers 0 to 7."""
    return _vector(), lambda *_: ir.Constant(_FLOATS, [float(k) for k in range(LANES)])


def _folded(build: _Build) -> Any:
    def emit(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]
    ) -> ir.Value:
        rest = args[0]
        for half in (4, 2, 1):
            low = _shuffle(builder, rest, list(range(half)))
            rest = build(builder, low, _shuffle(builder, rest, list(range(half, 2 * half))))
        return builder.extract_element(rest, ir.IntType(32)(0))

    @intrinsic
    def apply(_: Context, vector: _VectorType) -> Any:
        return types.float64(_vector), emit

    return apply


def _lanewise(build: _Build) -> Any:
    @intrinsic
    def apply(_: Context, left: _VectorType, right: _VectorType) -> Any:
        return _vector(_vector, _vector), lambda _, builder, __, args: build(builder, *args)

    return apply


def _define(operators: list[Callable[..., object]], instruction: str) -> None:
    """Arithmetic between two vectors, or between a vector and a number."""
    apply = _lanewise(lambda builder, x, y: getattr(builder, instruction)(x, y, flags=["contract"]))

    def implement(left: types.Type, right: types.Type) -> Callable[..., object] | None:
        if left == right == _vector:
            return lambda left, right: apply(left, right)
        if left == _vector and isinstance(right, types.Number):
            return lambda left, right: apply(left, splat(right))
        if right == _vector and isinstance(left, types.Number):
            return lambda left, right: apply(splat(left), right)
        return None

    for symbol in operators:
        overload(symbol, jit_options=INLINED_PART, strict=False)(implement)


_define([operator.add, operator.iadd], "fadd")
_define([operator.sub, operator.isub], "fsub")
_define([operator.mul, operator.imul], "fmul")
_define([operator.truediv, operator.itruediv], "fdiv")


@overload(operator.neg, jit_options=INLINED_PART, strict=False)
def _negate(vector: types.Type) -> Callable[..., object] | None:
    return (lambda vector: -1.0 * vector) if vector == _vector else None


def _pick(comparison: str) -> _Build:
    return lambda builder, x, y: builder.select(builder.fcmp_ordered(comparison, x, y), x, y)


larger = _lanewise(_pick(">"))
smaller = _lanewise(_pick("<"))
total = _folded(lambda builder, x, y: builder.fadd(x, y))
highest = _folded(_pick(">"))


def _by_llvm(name: str) -> Any:
    def emit(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]
    ) -> ir.Value:
        kind = ir.FunctionType(_FLOATS, [_FLOATS])
        function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{LANES}f64")
        return builder.call(function, args)

    @intrinsic
    def apply(_: Context, vector: _VectorType) -> Any:
        return _vector(_vector), emit

    return apply


sqrt = _by_llvm("sqrt")
floor = _by_llvm("floor")


@intrinsic
def gather(_: Context, array: types.Array, offsets: _VectorType) -> Any:
    """Each lane from an offset of its own, which is a whole number."""

    def emit(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]
    ) -> ir.Value:
        data = context.make_array(signature.args[0])(context, builder, args[0]).data
        whole = builder.fptosi(args[1], ir.VectorType(ir.IntType(32), LANES))
        found = ir.Constant(_FLOATS, None)
        for lane in map(ir.IntType(32), range(LANES)):
            address = builder.gep(data, [builder.extract_element(whole, lane)])
            found = builder.insert_element(found, builder.load(address), lane)
        return found

    return (_vector(array, _vector), emit) if _is_rows(array) else None


@inlined
def clip(x: Lanes, low: float, high: float) -> Lanes:
    return smaller(larger(x, splat(low)), splat(high))


def _add_to_exponent(builder: ir.IRBuilder, value: ir.Value, rounded: ir.Value) -> ir.Value:
    shift = builder.shl(builder.bitcast(rounded, _INTS), ir.Constant(_INTS, [52] * LANES))
    return builder.bitcast(builder.add(builder.bitcast(value, _INTS), shift), _FLOATS)


_scale = _lanewise(_add_to_exponent)
_ROUNDER = 1.5 * 2.0**52  # adding it leaves the nearest integer in a float's lowest bits
_TAYLOR = tuple(1 / math.factorial(power) for power in range(11, -1, -1))


@inlined
def exp(x: Lanes) -> Lanes:
    """The exponential, to 13 digits, of numbers that are first clipped to -700..700.

    exp(x) = 2^n exp(rest), where n is the integer nearest x / log 2; exp(rest) is a Taylor series.
    """
    x = clip(x, -700.0, 700.0)
    rounded = x * (1 / math.log(2)) + _ROUNDER
    rest = x - (rounded - _ROUNDER) * math.log(2)
    square = rest * rest
    odd = splat(_TAYLOR[0])
    even = splat(_TAYLOR[1])
    for power in range(2, len(_TAYLOR), 2):  # two short chains of multiplies beat one long one
        odd = odd * square + _TAYLOR[power]
        even = even * square + _TAYLOR[power + 1]
    return _scale(odd * rest + even, rounded)


def _floor_of_log2(builder: ir.IRBuilder, value: ir.Value, _: ir.Value) -> ir.Value:
    biased = builder.lshr(builder.bitcast(value, _INTS), ir.Constant(_INTS, [52] * LANES))
    return builder.sitofp(builder.sub(biased, ir.Constant(_INTS, [1023] * LANES)), _FLOATS)


_exponent = _lanewise(_floor_of_log2)
_ATANH = tuple(1 / power for power in range(17, 0, -2))


@inlined
def log(x: Lanes) -> Lanes:
    """The logarithm, to 14 digits, of numbers that are first clipped to 1e-300..1e300.

    x = 2^n rest, where n is the integer nearest log2(x); log(rest) = 2 atanh((rest - 1) / (rest + 1)).
    """
    x = clip(x, 1e-300, 1e300)
    n = _exponent(x * math.sqrt(2), x)
    rest = _scale(x, _ROUNDER - n)
    ratio = (rest - 1) / (rest + 1)
    series = splat(0.0)
    for coefficient in _ATANH:
        series = series * (ratio * ratio) + coefficient
    return n * math.log(2) + 2 * ratio * series
