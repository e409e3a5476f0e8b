"""A JSON record and named arrays in one safetensors file, with a version and a checksum."""

import hashlib
import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import safetensors.numpy

from brisknet._base._types import Array
from brisknet._base._version import VERSION

FORMAT = 2
LARGEST_HEADER = 2**25
LARGEST_FILE = 2**35

# What code raises when it walks JSON that has another structure than it expects.
MALFORMED = (ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RecursionError)

_KEY = "brisknet"
_CHECKSUM = "sha256"
_LENGTH_BYTES = 8
# Enough to tell a broken model file from a file that never was one.
_SIGNATURES = (f'"{_KEY}":'.encode(), rb"{\"format\":")
_OPENING_BYTES = 256  # where to look for them when the length of the header is absurd
_FOREIGN = "is not a brisknet model file. bk.load opens only what a model's save method wrote."
_REMEDY = "Copy it again in binary mode, or restore a backup."


class UnknownNameError(Exception):
    """A file names something that a later release added. The message is a noun phrase."""


class _RefusalError(Exception):
    """The message continues "load: <path> ..."."""


def pack(record: Mapping[str, Any], arrays: Mapping[str, Array]) -> list[bytes]:
    """Return the file's bytes, as the parts that `_atomic.write` takes."""
    record = {"format": FORMAT, "release": VERSION, **record}
    text = json.dumps(record, allow_nan=False, separators=(",", ":"))
    # safetensors ignores strides, and orders several metadata keys at random.
    arrays = {
        name: np.asarray(array, array.dtype.newbyteorder("<"), order="C")
        for name, array in arrays.items()
    }
    checksum = np.frombuffer(_checksum(text, arrays), np.uint8)
    content = safetensors.numpy.save({**arrays, _CHECKSUM: checksum}, {_KEY: text})
    if excess := _excess(int.from_bytes(content[:_LENGTH_BYTES], "little"), len(content)):
        raise ValueError(f"save: the file would need {excess}. Make the model smaller.")
    return [content]


def _checksum(text: str, arrays: Mapping[str, Array]) -> bytes:
    """Hash what the file means, so that it does not matter how safetensors lays that out."""
    checksum = hashlib.sha256(text.encode())
    for name, array in sorted(arrays.items()):
        shape = ",".join(map(str, array.shape))
        checksum.update(f"\0{name}\0{array.dtype.name}\0{shape}\0".encode())
        checksum.update(array.reshape(-1).data)
    return checksum.digest()


def _is_whole_in_format_1(content: bytes, start: int, stated: str) -> bool:
    """Format 1 hashed the file's own bytes, with zeros in the place of the checksum's digits."""
    checksum = hashlib.sha256(content[:start].replace(stated.encode(), b"0" * 64, 1))
    checksum.update(memoryview(content)[start:])
    return checksum.hexdigest() == stated


def read(path: Path) -> tuple[dict[str, Any], dict[str, Array]]:
    """Return the record and arrays of a file of any format so far, as they were packed.

    Nothing beyond the header is read unless the sizes add up.
    """
    # One descriptor serves throughout, since a checkpoint may replace the file meanwhile.
    with path.open("rb") as file:
        try:
            return _unpack(file, os.fstat(file.fileno()).st_size)
        except _RefusalError as refusal:
            raise ValueError(f"load: {path} {refusal}") from None
        except (*MALFORMED, safetensors.SafetensorError) as error:
            raise ValueError(
                f"load: {path} was altered or damaged: its header cannot be read. {_REMEDY}"
            ) from error


def _unpack(file: BinaryIO, size: int) -> tuple[dict[str, Any], dict[str, Array]]:
    start = _LENGTH_BYTES + _header_length(file, size)
    file.seek(0)
    tensors = json.loads(file.read(start)[_LENGTH_BYTES:])
    text = tensors.pop("__metadata__")[_KEY]
    record = json.loads(text)
    if record["format"] > FORMAT:
        raise _RefusalError(
            f"has the newer format {record['format']}, and this release reads up to format "
            f"{FORMAT}. Upgrade brisknet."
        )
    if record["format"] not in range(1, FORMAT + 1):
        raise ValueError(f"there is no format {record['format']}")
    end = start + max((tensor["data_offsets"][1] for tensor in tensors.values()), default=0)
    _check_sizes(start - _LENGTH_BYTES, end, size)
    if size > end:
        raise _RefusalError(f"was altered: {size - end:,} bytes follow its end. {_REMEDY}")

    file.seek(0)
    content = file.read(size)
    arrays = safetensors.numpy.load(content)
    if record["format"] == 1:
        is_whole = _is_whole_in_format_1(content, start, record.pop(_CHECKSUM))
    else:
        stated = arrays.pop(_CHECKSUM)
        is_whole = stated.dtype == np.uint8 and stated.tobytes() == _checksum(text, arrays)
    if not is_whole:
        raise _RefusalError(f"was altered or damaged: its checksum does not match. {_REMEDY}")
    return record, arrays


def _header_length(file: BinaryIO, size: int) -> int:
    if size <= _LENGTH_BYTES:
        raise _RefusalError(
            f"has only {size} bytes, so it is truncated or not a brisknet model file. {_REMEDY}"
        )
    opening = file.read(_OPENING_BYTES)
    length = int.from_bytes(opening[:_LENGTH_BYTES], "little")
    if length <= LARGEST_HEADER:  # the record may stand anywhere in the header
        opening += file.read(length)
    if not any(signature in opening for signature in _SIGNATURES):
        is_cut_short = b'{"__metadata__":{"brisknet":'.startswith(opening[_LENGTH_BYTES:])
        if not (is_cut_short and length <= LARGEST_HEADER):
            raise _RefusalError(_FOREIGN)
    _check_sizes(length, _LENGTH_BYTES + length, size)
    return length


def _check_sizes(header: int, claimed: int, size: int) -> None:
    if excess := _excess(header, claimed):
        raise _RefusalError(f"was altered or damaged: it claims {excess}. {_REMEDY}")
    if size < claimed:
        raise _RefusalError(
            f"is truncated: it has {size:,} bytes of at least {claimed:,}. {_REMEDY}"
        )


def _excess(header: int, size: int) -> str | None:
    if header > LARGEST_HEADER:
        return f"a header of {header:,} bytes, and the limit is {LARGEST_HEADER:,}"
    if size > LARGEST_FILE:
        return f"{size:,} bytes, and the limit is {LARGEST_FILE:,}"
    return None
