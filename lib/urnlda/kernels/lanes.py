"""Eight numbers at a time, as LLVM vectors.

numba vectorises a sum only under fastmath, which lets the order of additions depend on the
processor. Here the order is spelt out, so every machine gets the same bits, and LLVM lowers each
operation to whatever the machine has. These functions can be called from kernels only.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

LANES = 8
WIDE = 16
"""Work that never adds across lanes gives the same bits at any width, and may use this one."""
_INT32 = ir.IntType(32)
_FLOATS = ir.VectorType(ir.FloatType(), LANES)


class _Lanes(types.Type):
    def __init__(self, dtype: types.Type, count: int = LANES) -> None:
        self.dtype, self.count = dtype, count
        super().__init__(f"Lanes({dtype}, {count})")


@register_model(_Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: _Lanes) -> None:
        element = manager.lookup(lanes.dtype).get_value_type()
        super().__init__(manager, lanes, ir.VectorType(element, lanes.count))


_float_lanes = _Lanes(types.float32)
Lowering = tuple[Any, Callable[..., Any]]


def _address(context: Any, builder: Any, array_type: Any, array: Any, at: Any, span: int) -> Any:
    fields = context.make_array(array_type)(context, builder, array)
    if context.enable_boundscheck and span:
        last = builder.add(at, at.type(span - 1))
        cgutils.do_boundscheck(context, builder, last, fields.nitems)
    return builder.gep(fields.data, [at])


def _shuffle(builder: Any, first: Any, second: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.VectorType(_INT32, len(order))(order))


def _splat(builder: Any, value: Any, count: int = LANES) -> Any:
    vector = builder.insert_element(ir.VectorType(value.type, count)(None), value, _INT32(0))
    return _shuffle(builder, vector, vector, [0] * count)


@intrinsic
def zeros(typing: Any) -> Lowering:
    """Return eight float zeros."""
    return _float_lanes(), lambda *_: _FLOATS(None)


def _filled(count: int) -> Lowering:
    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _splat(builder, args[0], count)

    return _Lanes(types.float32, count)(types.float32), lower


@intrinsic
def full(typing: Any, value: Any) -> Lowering:
    """Return eight floats of one value."""
    return _filled(LANES)


@intrinsic
def full_wide(typing: Any, value: Any) -> Lowering:
    """Return sixteen floats of one value."""
    return _filled(WIDE)


def _loaded(array: Any, count: int) -> Lowering:
    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = context.get_value_type(signature.return_type)
        address = _address(context, builder, array, args[0], args[1], count)
        return builder.load(builder.bitcast(address, vector.as_pointer()), align=1)

    return _Lanes(array.dtype, count)(array, types.intp), lower


@intrinsic
def load(typing: Any, array: Any, at: Any) -> Lowering:
    """Return array[at : at + 8]."""
    return _loaded(array, LANES)


@intrinsic
def load_wide(typing: Any, array: Any, at: Any) -> Lowering:
    """Return array[at : at + 16]."""
    return _loaded(array, WIDE)


@intrinsic
def store(typing: Any, array: Any, at: Any, values: Any) -> Lowering:
    """Put the values in the array, from `at`."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address = _address(context, builder, array, args[0], args[1], values.count)
        builder.store(args[2], builder.bitcast(address, args[2].type.as_pointer()), align=1)

    return types.void(array, types.intp, values), lower


@intrinsic
def add_product(typing: Any, total: Any, left: Any, right: Any) -> Lowering:
    """Return total + left * right, rounded twice on every machine."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.fadd(args[0], builder.fmul(args[1], args[2]))

    return total(total, left, right), lower


@intrinsic
def running_sums(typing: Any, values: Any) -> Lowering:
    """Return cumsum(values)."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        sums, zero = args[0], LANES
        for order in (
            [zero, 0, 1, 2, zero, 4, 5, 6],
            [zero, zero, 0, 1, zero, zero, 4, 5],
            [zero, zero, zero, zero, 3, 3, 3, 3],
        ):
            sums = builder.fadd(sums, _shuffle(builder, sums, _FLOATS(None), order))
        return sums

    return _float_lanes(values), lower


@intrinsic
def last(typing: Any, values: Any) -> Lowering:
    """Return values[7]."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.extract_element(args[0], _INT32(LANES - 1))

    return types.float32(values), lower


@intrinsic
def count_up_to(typing: Any, values: Any, bound: Any) -> Lowering:
    """Return (values <= bound).sum()."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        below = builder.fcmp_ordered("<=", args[0], _splat(builder, args[1]))
        bits = builder.zext(builder.bitcast(below, ir.IntType(LANES)), cgutils.intp_t)
        return builder.ctpop(bits)

    return types.intp(values, types.float32), lower


@intrinsic
def prefetch(typing: Any, array: Any, at: Any) -> Lowering:
    """Start to fetch array[at] into the cache. Harmless past the array's end."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address = _address(context, builder, array, args[0], args[1], 0)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, _INT32, _INT32, _INT32])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        read, keep, data = _INT32(0), _INT32(3), _INT32(1)
        builder.call(function, [builder.bitcast(address, cgutils.voidptr_t), read, keep, data])

    return types.void(array, types.intp), lower


@intrinsic
def pick(typing: Any, values: Any, bound: Any, low: Any, high: Any) -> Lowering:
    """Return where(values <= bound, low, high)."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        below = builder.fcmp_ordered("<=", args[0], _splat(builder, args[1], values.count))
        return builder.select(below, args[2], args[3])

    return values(values, types.float32, low, high), lower


@intrinsic
def add_where_held(typing: Any, counts: Any, keys: Any, key: Any, by: Any) -> Lowering:
    """Return counts + by * ((keys == key) & (counts > 0)), of integers."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        matches = builder.icmp_unsigned("==", args[1], _splat(builder, args[2]))
        is_held = builder.icmp_unsigned("!=", args[0], args[0].type(None))
        changed = builder.add(args[0], _splat(builder, args[3]))
        return builder.select(builder.and_(matches, is_held), changed, args[0])

    return counts(counts, keys, keys.dtype, counts.dtype), lower


@intrinsic
def equal_bits(typing: Any, keys: Any, key: Any) -> Lowering:
    """Return a number with bit i set where keys[i] == key, of integers."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        matches = builder.icmp_unsigned("==", args[0], _splat(builder, args[1]))
        return builder.zext(builder.bitcast(matches, ir.IntType(LANES)), cgutils.intp_t)

    return types.intp(keys, keys.dtype), lower


@intrinsic
def put_where(typing: Any, values: Any, keys: Any, key: Any, value: Any) -> Lowering:
    """Return where(keys == key, value, values). The keys are integers."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        matches = builder.icmp_unsigned("==", args[1], _splat(builder, args[2]))
        return builder.select(matches, _splat(builder, args[3]), args[0])

    return _float_lanes(values, keys, keys.dtype, types.float32), lower


@intrinsic
def floats(typing: Any, counts: Any) -> Lowering:
    """Return unsigned integers as floats."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.uitofp(args[0], _FLOATS)

    return _float_lanes(counts), lower


@intrinsic
def look_up(typing: Any, array: Any, places: Any, at: Any) -> Lowering:
    """Return array[places[at : at + 8]], of floats.

    Plain loads, as many processors' own gather is slower. The places are loaded as atomics, or
    LLVM would load them as a vector and take it apart, which is slower too.
    """

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        values, first = _FLOATS(None), _address(context, builder, places, args[1], args[2], LANES)
        size = places.dtype.bitwidth // 8
        for lane in range(LANES):
            place = builder.load_atomic(builder.gep(first, [_INT32(lane)]), "monotonic", size)
            address = _address(
                context, builder, array, args[0], builder.zext(place, args[2].type), 1
            )
            values = builder.insert_element(values, builder.load(address), _INT32(lane))
        return values

    return _float_lanes(array, places, types.intp), lower


@intrinsic
def keep_plain(typing: Any) -> Lowering:
    """Keep LLVM from unrolling or vectorising the loop around this call.

    In a loop of a few turns, the branches that choose among its versions cost more than it does.
    """

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> None:
        nothing = ir.InlineAsm(ir.FunctionType(ir.VoidType(), []), "", "", side_effect=True)
        builder.call(nothing, [], attrs=("convergent", "nounwind"))

    return types.void(), lower


@intrinsic
def either(typing: Any, condition: Any, chosen: Any, other: Any) -> Lowering:
    """Return `chosen if condition else other`, of single integers, and never by a branch."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        selected = builder.select(*args)
        selected.set_metadata("unpredictable", builder.module.add_metadata([]))
        return selected

    return types.intp(types.boolean, types.intp, types.intp), lower
