"""Avro's binary encoding of an Arrow array, a column at a time.

It gives the same bytes as fastavro, which a property test holds it to, several times faster.
"""

from decimal import Context

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .avro_schema import avro_equal
from .types import Type
from .values import list_offsets

Pieces = list[pa.Array | bytes]
"""Each value's bytes, in pieces to be joined. A piece that is bytes is the same for all values."""

_is = pa.types
_VARINT_LIMITS = np.array([1 << bits for bits in range(7, 64, 7)], np.uint64)
_EXACT = Context(prec=100)


def encode_rows(array: pa.Array, type: Type) -> pa.Array:
    """Returns a binary array with the encoding of each value."""
    return _join(_encode(array, type), len(array))


def _encode(array: pa.Array, type: Type) -> Pieces:
    if type.kind == "null" or not len(array):
        return []
    if not type.nullable:
        return _present(array, type)
    null = _varint(type.null_branch)
    if array.null_count == len(array):
        return [null]
    branch: Pieces = [] if type.kind == "union" else [_varint(1 - type.null_branch)]
    if not array.null_count:
        return branch + _present(array, type)
    return [_where_valid(array, branch + _present(array.drop_null(), type), null)]


def _present(array: pa.Array, type: Type) -> Pieces:
    """Encodes values of which none is null."""
    if type.kind == "struct":
        fields = zip(array.flatten(), type.fields, strict=True)
        return [piece for child, field in fields for piece in _encode(child, field.type)]
    if type.kind == "union":
        pieces: Pieces = []
        for index, (child, member) in enumerate(zip(array.flatten(), type.fields, strict=True)):
            branch = _varint(index + (type.nullable and index >= type.null_branch))
            pieces.append(_where_valid(child, [branch, *_encode(child.drop_null(), member.type)], b""))
        return pieces
    if type.kind == "map":
        entry = pa.struct([array.type.key_field, array.type.item_field])
        lists = array.view(pa.list_(pa.field("entries", entry, False)))
        keys, values = lists.flatten().flatten()
        return _block(lists, _encode(keys, type.fields[0].type) + _encode(values, type.fields[1].type))
    if type.kind == "list":
        return _block(array, _encode(array.flatten(), type.fields[0].type))
    if type.kind == "enum":
        return [_varints(pc.index_in(array, pa.array(type.symbols)).to_numpy())]
    return _scalars(array if array.type != pa.uint64() else array.cast(avro_equal(array.type)), type)


def _scalars(array: pa.Array, type: Type) -> Pieces:
    kind = array.type
    if _is.is_decimal(kind):
        numbers = (int(value.scaleb(kind.scale, _EXACT)) for value in array.to_pylist())
        spelled = [n.to_bytes(type.fixed_size or n.bit_length() // 8 + 1, signed=True) for n in numbers]
        array = pa.array(spelled, pa.binary())
        return [array] if type.fixed_size else _scalars(array, type)
    if _is.is_string(kind) or _is.is_binary(kind):
        return [_varints(pc.binary_length(array).to_numpy()), array.view(pa.binary())]
    if _is.is_fixed_size_binary(kind):
        return [array.cast(pa.binary())]
    if _is.is_boolean(kind) or _is.is_floating(kind):
        values = array.to_numpy(zero_copy_only=False)
        data = np.ascontiguousarray(values, values.dtype.newbyteorder("<"))
        return [_binary(np.arange(len(array) + 1, dtype=np.int32) * data.itemsize, data)]
    if _is.is_temporal(kind):
        array = array.view(pa.int32() if kind.bit_width == 32 else pa.int64())
    return [_varints(array.to_numpy())]


def _block(lists: pa.Array, items: Pieces) -> Pieces:
    """A count, the items, and a zero; or the zero alone."""
    offsets = list_offsets(lists)
    counts = np.diff(offsets)
    joined = pc.binary_join(pa.ListArray.from_arrays(offsets, _join(items, offsets[-1])), b"")
    return [_varints(counts), joined, b"\0" if counts.all() else pc.if_else(counts > 0, b"\0", b"")]


def _where_valid(array: pa.Array, pieces: Pieces, otherwise: bytes) -> pa.Array:
    """Spreads the encodings of an array's valid values over all its positions."""
    valid = array.is_valid().to_numpy(zero_copy_only=False)
    choices = pa.concat_arrays([pa.array([otherwise]), _join(pieces, len(array) - array.null_count)])
    return choices.take(valid.cumsum() * valid)


def _join(pieces: Pieces, size: int) -> pa.Array:
    merged: Pieces = [b""]
    for piece in pieces:
        if isinstance(piece, bytes) and isinstance(merged[-1], bytes):
            merged[-1] += piece
        else:
            merged.append(piece)
    if len(merged) == 1:
        return pa.repeat(pa.scalar(merged[0], pa.binary()), size)
    return pc.binary_join_element_wise(*merged, b"")


def _varint(number: int) -> bytes:
    return bytes([2 * number]) if number < 64 else bytes(_varints(np.array([number]))[0].as_py())


def _varints(numbers: np.ndarray) -> pa.Array:
    """Zigzag, then seven bits to a byte, with the top bit set on all bytes but the last."""
    numbers = numbers.astype(np.int64, copy=False)
    zigzag = ((numbers << 1) ^ (numbers >> 63)).view(np.uint64)
    width = int(_VARINT_LIMITS.searchsorted(zigzag.max(initial=0), "right")) + 1
    if width == 1:
        return _binary(np.arange(len(numbers) + 1, dtype=np.int32), zigzag.astype(np.uint8))
    digits, used = np.empty((len(numbers), width), np.uint8), np.ones((len(numbers), width + 1), bool)
    sizes = np.ones(len(numbers) + 1, np.int32)
    sizes[0] = 0
    for place in range(width):
        low, zigzag = zigzag.astype(np.uint8) & 0x7F, zigzag >> np.uint64(7)
        used[:, place + 1] = more = zigzag > 0
        digits[:, place] = low | (more.view(np.uint8) << 7)
        sizes[1:] += more
    return _binary(sizes.cumsum(dtype=np.int32), digits[used[:, :-1]])


def _binary(offsets: np.ndarray, data: np.ndarray) -> pa.Array:
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(data.view(np.uint8))]
    return pa.Array.from_buffers(pa.binary(), len(offsets) - 1, buffers)
