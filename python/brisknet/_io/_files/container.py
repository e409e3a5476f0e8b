"""A JSON record and named arrays in one safetensors file, with a version and a checksum."""

import hashlib
import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import safetensors.numpy

from brisknet import __version__
from brisknet._base._types import Array

FORMAT = 1
LARGEST_HEADER = 2**25
LARGEST_FILE = 2**35

# What code raises when it walks JSON that has another structure than it expects.
MALFORMED = (ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RecursionError)

_KEY = "brisknet"
_LENGTH_BYTES = 8
_BLANK_CHECKSUM = "0" * 64
# Enough to tell a broken model file from a file that never was one.
_SIGNATURES = (f'"{_KEY}":'.encode(), rb"{\"format\":")
_FOREIGN = "is not a brisknet model file. bk.load opens only what a model's save method wrote."
_REMEDY = "Copy it again in binary mode, or restore a backup."


class UnknownNameError(Exception):
    """A file names something that a later release added. The message is a noun phrase."""


class _RefusalError(Exception):
    """The message continues "load: <path> ..."."""


def pack(record: Mapping[str, Any], arrays: Mapping[str, Array]) -> list[bytes | memoryview]:
    """Return the file's bytes, in parts so that the arrays are not copied once more."""
    record = {"format": FORMAT, "sha256": _BLANK_CHECKSUM, "release": __version__, **record}
    text = json.dumps(record, allow_nan=False, separators=(",", ":"))
    # safetensors ignores strides, and orders several metadata keys at random.
    arrays = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    content = safetensors.numpy.save(arrays, {_KEY: text})
    length = int.from_bytes(content[:_LENGTH_BYTES], "little")
    if excess := _excess(length, len(content)):
        raise ValueError(f"save: the file would need {excess}. Make the model smaller.")
    start = _LENGTH_BYTES + length
    checksum = hashlib.sha256(content).hexdigest()
    header = content[:start].replace(_BLANK_CHECKSUM.encode(), checksum.encode(), 1)
    return [header, memoryview(content)[start:]]


def read(path: Path) -> tuple[dict[str, Any], dict[str, Array]]:
    """Return what `pack` was given. Nothing beyond the header is read unless the sizes add up."""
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
    start = _LENGTH_BYTES + _header_length(file.read(256), size)
    file.seek(0)
    header = file.read(start)
    tensors = json.loads(header[_LENGTH_BYTES:])
    record = json.loads(tensors.pop("__metadata__")[_KEY])
    if record["format"] > FORMAT:
        raise _RefusalError(
            f"has the newer format {record['format']}, and this release reads up to format "
            f"{FORMAT}. Upgrade brisknet."
        )
    if record["format"] != FORMAT:
        raise ValueError(f"there is no format {record['format']}")
    end = start + max((tensor["data_offsets"][1] for tensor in tensors.values()), default=0)
    _check_sizes(start - _LENGTH_BYTES, end, size)
    if size > end:
        raise _RefusalError(f"was altered: {size - end:,} bytes follow its end. {_REMEDY}")

    file.seek(0)
    content = file.read(size)
    blanked = header.replace(record["sha256"].encode(), _BLANK_CHECKSUM.encode(), 1)
    checksum = hashlib.sha256(blanked)
    checksum.update(memoryview(content)[start:])
    if checksum.hexdigest() != record["sha256"]:
        raise _RefusalError(f"was altered or damaged: its checksum does not match. {_REMEDY}")
    return record, safetensors.numpy.load(content)


def _header_length(opening: bytes, size: int) -> int:
    if size <= _LENGTH_BYTES:
        raise _RefusalError(
            f"has only {size} bytes, so it is truncated or not a brisknet model file. {_REMEDY}"
        )
    length = int.from_bytes(opening[:_LENGTH_BYTES], "little")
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
