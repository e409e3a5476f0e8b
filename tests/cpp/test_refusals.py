"""C++ refuses what Python refuses, and names what only Python can open."""

import functools
import json
import operator
import re
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

import brisknet as bk
from brisknet._io._files import container, networks
from support import regression, regressor

FORMAT_1 = Path(__file__).parents[1] / "format_1"


def edit(path, place=(), value=None, arrays=None):
    """Change one value of the record or some arrays, and give the file a valid checksum."""
    record, held = container.read(path)
    if place:
        functools.reduce(operator.getitem, place[:-1], record)[place[-1]] = value
    held = {name: array for name, array in (held | (arrays or {})).items() if array is not None}
    path.write_bytes(b"".join(container.pack(record, held)))


def with_header(content, change):
    start = 8 + int.from_bytes(content[:8], "little")
    header = json.loads(content[8:start])
    text = json.dumps(change(header)).encode()
    return len(text).to_bytes(8, "little") + text + content[start:]


def with_tensor(content, shape, offsets):
    entry = {"dtype": "F32", "shape": shape, "data_offsets": offsets}
    return with_header(content, lambda header: header | {"more": entry})


def with_record(content, text):
    return with_header(content, lambda header: header | {"__metadata__": {"brisknet": text}})


BROKEN = {
    "empty": (lambda c: b"", "has only 0 bytes"),
    "cut in the signature": (lambda c: c[:20], "is truncated"),
    "cut in the header": (lambda c: c[:300], "is truncated"),
    "cut in the data": (lambda c: c[:-1], "is truncated"),
    "longer": (lambda c: c + bytes(1000), "1,000 bytes follow its end"),
    "a weight": (lambda c: c[:-40] + b"\1" + c[-39:], "checksum does not match"),
    "a type": (lambda c: c.replace(b"F32", b"I32"), "checksum does not match"),
    "a shape": (lambda c: c.replace(b"[4,8]", b"[8,4]"), "checksum does not match"),
    "the record": (lambda c: c.replace(b"relu", b"tanh"), "checksum does not match"),
    "no checksum": (lambda c: c.replace(b"sha256", b"sha255"), "was altered or damaged"),
    "text": (lambda c: b"a,b\n1,2\n" * 9, "is not a brisknet model file"),
    "foreign": (lambda c: safetensors.numpy.save({"W": np.ones(3)}), "is not a brisknet model"),
    "huge header": (
        lambda c: (container.LARGEST_HEADER + 1).to_bytes(8, "little") + c[8:],
        f"header of 33,554,433 bytes, and the limit is {container.LARGEST_HEADER:,}",
    ),
    "huge tensor": (
        lambda c: with_tensor(c, [2**40], [0, 2**42]),
        f"claims .* limit is {container.LARGEST_FILE:,}",
    ),
    "overlap": (lambda c: with_tensor(c, [2], [0, 8]), "header cannot be read"),
    "nested": (lambda c: with_record(c, "[" * 10**6 + "]" * 10**6), "header cannot be read"),
    "newer": (lambda c: with_record(c, '{"format":3}'), "has the newer format 3.*Upgrade"),
}


@pytest.mark.parametrize("name", BROKEN)
def test_a_broken_file_gets_the_same_words_in_both_languages(name, run_model, path):
    alter, words = BROKEN[name]
    regressor().save(path)
    path.write_bytes(alter(path.read_bytes()))
    for load in (bk.load, run_model):
        with pytest.raises(ValueError, match=f"^load: {re.escape(str(path))} .*{words}"):
            load(path)


def test_the_layout_of_the_header_does_not_matter(run_model, path):
    regressor().save(path)
    path.write_bytes(with_header(path.read_bytes(), lambda header: dict(reversed(header.items()))))
    assert run_model(path)[1:] == ["input", "output"]


def test_format_1_is_refused_with_the_remedy(run_model):
    with pytest.raises(ValueError, match=r"has format 1 .* save it once in Python"):
        run_model(FORMAT_1 / "table.safetensors")


def test_an_estimator_is_refused_by_its_kind(run_model, path):
    from brisknet.tabular import TabularRegressor

    TabularRegressor(effort=1e-4, n_members=2).fit(*regression(50)).save(path)
    for file in (path, FORMAT_1 / "house_prices.safetensors"):
        with pytest.raises(ValueError, match="kind 'tabular_regressor', which needs Python"):
            run_model(file)


def test_a_name_that_is_not_unicode_is_called_so(run_model, path):
    regressor(name="caf\udce9").save(path)
    with pytest.raises(ValueError, match="not valid Unicode"):
        run_model(path)


LAYER = ("layers", 0)


@pytest.mark.parametrize(
    ("place", "value", "match"),
    [
        ([*LAYER, "operation"], "fourier", "the operation 'fourier'.*upgrade"),
        ([*LAYER, "activation"], "snake", "the activation 'snake'.*upgrade"),
        ([*LAYER, "colour"], 2, "the option 'colour' of 'dense'.*upgrade"),
        (["precision"], "float8", "the precision 'float8'.*upgrade"),
        ([*LAYER, "attributes", "colour"], 2, "layer 0 .* has no attribute 'colour'"),
        ([*LAYER, "attributes", "units"], 2**24, r"takes float32 of shape \(4,16777216\)"),
        ([*LAYER, "attributes", "units"], 2**63, "expected an integer"),
        (["precision"], "float64", "takes float64"),
        (["calls", 0, 1], [1], "from 0 to 0, but found 1"),
        (["calls", 1, 0], 0, "must call each"),
        (["outputs", 0, "value"], 3, "from 0 to 2, but found 3"),
        (["outputs"], [], "needs inputs and outputs"),
        (["inputs", 0], {}, "'name' not found"),
        (["calls"], [[0, [0]]] * (networks.MOST_LAYERS + 1), f"limit is {networks.MOST_LAYERS:,}"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_description_is_checked(place, value, match, run_model, path):
    regressor().save(path)
    edit(path, ["lowered", *place], value)
    with pytest.raises(ValueError, match=match):
        run_model(path)


@pytest.mark.parametrize(
    ("name", "array", "match"),
    [
        ("2/b", np.full(8, np.nan, np.float32), "NaN or infinity"),
        ("2/b", None, "'networks/0/weights/2/b' is missing"),
        ("2/c", np.zeros(1), "belongs to no layer"),
        ("1/variance", np.full(4, -1, np.float32), "must not be negative"),
        ("0/deviation", np.zeros(4, np.float32), "must be positive"),
    ],
)
def test_weights_are_checked_in_both_languages(name, array, match, run_model, path):
    regressor(bk.Standardize(), bk.BatchNorm()).save(path)
    edit(path, arrays={f"networks/0/weights/{name}": array})
    with pytest.raises(ValueError, match=match):
        run_model(path)
    with pytest.raises(ValueError, match="describes no valid model"):
        bk.load(path)


@pytest.mark.parametrize(
    ("layers", "shape", "limit"),
    [
        ([bk.Flatten()], [2**24 + 1], networks.MOST_OUTPUTS),
        ([bk.MaxPool2D(3, padding=1)], [4095, 4095, 1], networks.MOST_PIXELS),
        ([bk.Flatten()] * 16, [2**24], networks.MOST_VALUES),
    ],
)
def test_both_languages_count_sizes_alike(layers, shape, limit, run_model, path):
    bk.Network(layers, [3] * len(shape)).save(path)
    edit(path, ["networks", 0, "graph", "inputs", 0, "shape"], shape)
    edit(path, ["lowered", "inputs", 0, "shape"], shape)
    with pytest.raises(ValueError, match=f"limit is {limit:,}") as in_python:
        bk.load(path)
    with pytest.raises(ValueError, match=re.escape(str(in_python.value))):
        run_model(path)


def test_shared_attributes_cannot_multiply_without_limit(run_model, path):
    bk.Network([bk.layers.Take((1,), [[0]])], 1).save(path)
    edit(path, ["lowered", *LAYER, "attributes", "offsets"], [0] * 100_000)
    edit(path, ["lowered", "calls"], [[0, [0]]] * 10_000)
    with pytest.raises(ValueError, match="items in the attributes"):
        run_model(path)
