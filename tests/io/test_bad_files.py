"""The loader, given files that are broken, foreign, newer or absurd."""

import contextlib
import copy
import json
import pickle
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
from hypothesis import given, settings
from hypothesis import strategies as st

import brisknet as bk
import zoo
from brisknet._io._files import container
from support import by_name, regressor


class Specimen:
    """A good file, and ways to load variants of it.

    Edited records lack the lowered graph by default, since it would contradict almost any edit.
    """

    def __init__(self, net, path, is_lowered=False):
        self.path = path
        net.save(path)
        self.content = path.read_bytes()
        self.record, self.arrays = container.read(path)
        if not is_lowered:
            del self.record["lowered"]

    def load(self, content):
        self.path.unlink()  # some file systems flush a file that is written over
        self.path.write_bytes(content)
        return bk.load(self.path)

    def load_edited(self, place, value, arrays=None):
        """Change one value of the record, and give the file a valid checksum."""
        parent = record = copy.deepcopy(self.record)
        for key in place[:-1]:
            parent = parent[key]
        parent[place[-1]] = value
        return self.load(b"".join(container.pack(record, arrays or self.arrays)))


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    return Specimen(regressor(), tmp_path_factory.mktemp("small") / "model")


@pytest.fixture(scope="module", params=zoo.NETWORKS)
def rich(request, tmp_path_factory):
    return Specimen(zoo.trained(request.param)[0], tmp_path_factory.mktemp("rich") / "model")


def test_every_truncation_is_called_so(small):
    for length in range(len(small.content)):
        with pytest.raises(ValueError, match="truncated"):
            small.load(small.content[:length])


def test_a_change_to_any_byte_is_refused(small):
    for position in range(len(small.content)):
        content = bytearray(small.content)
        content[position] ^= 1 << position % 8
        # A changed length or version cannot be told from a short or a newer file.
        with pytest.raises(ValueError, match=r"altered|truncated|newer format"):
            small.load(content)


def test_a_change_to_a_file_of_format_1_is_refused(small):
    original = (Path(__file__).parents[1] / "format_1" / "signal.safetensors").read_bytes()
    assert small.load(original).input_shape == (13, 3)
    for position in range(0, len(original), 3):
        content = bytearray(original)
        content[position] ^= 1 << position % 8
        with pytest.raises(ValueError, match=r"altered|truncated|newer format"):
            small.load(content)


@pytest.mark.parametrize(
    "alter",
    [
        lambda content: content + b"\0",
        lambda content: content[:-1] + b"\1",
        lambda content: content.replace(b"F32", b"I32"),
        lambda content: content.replace(b"[4,8]", b"[8,4]"),
        lambda content: content.replace(b"relu", b"tanh"),
    ],
)
def test_an_altered_file_is_called_so(small, alter):
    with pytest.raises(ValueError, match="was altered"):
        small.load(alter(small.content))


@pytest.mark.parametrize(
    "content",
    [
        b"a,b\n1,2\n",
        b"abc",
        b"\xff" * 1000,
        pickle.dumps({"weights": [1.0]}),
        safetensors.numpy.save({"W": np.ones(3)}),
        safetensors.numpy.save({"W": np.ones(3)}, {"format": "pt"}),
    ],
    ids=["text", "short", "noise", "pickle", "safetensors", "PyTorch's safetensors"],
)
def test_a_foreign_file_is_called_so(small, content):
    with pytest.raises(ValueError, match="not a brisknet model"):
        small.load(content)


NETWORK = ("networks", 0)
GRAPH = (*NETWORK, "graph")


@pytest.mark.parametrize(
    ("place", "value", "match"),
    [
        (["format"], 3, "newer format 3.*Upgrade"),
        (["format"], 0, "altered"),
        (["kind"], "forest", "kind 'forest'.*upgrade"),
        ([*GRAPH, "layers", 0, "type"], "os.system", "type 'os.system'.*upgrade"),
        ([*GRAPH, "layers", 0, "colour"], 2, "argument 'colour' of 'dense'.*upgrade"),
        ([*GRAPH, "layers", 0, "units"], 2**27, r"its layer takes float32 of shape \(4, 134"),
        ([*GRAPH, "layers", 0, "units"], 10**30, "at most"),
        ([*GRAPH, "layers"], [{"type": "flatten"}] * 10_001, "limit is 10,000"),
        ([*GRAPH, "calls", 0, 1], [1], "a value must be at most 0"),
        ([*GRAPH, "calls", 1, 0], 0, "must call each"),
        ([*GRAPH, "outputs", 0, 1], 3, "an output must be at most 2"),
        ([*NETWORK, "precision"], "float64", "takes float64"),
        ([*NETWORK, "moments"], ["first_moment"], "first_moment/0/W' is missing"),
        ([*NETWORK, "steps"], -1, "steps must be at least 0"),
        ([*NETWORK, "seed"], None, "seed"),
        (["networks"], [], "belongs to no layer"),
        (["networks"], [{}] * 1001, "limit is 1,000"),
    ],
)
def test_a_description_is_checked(small, place, value, match):
    with pytest.raises(ValueError, match=match):
        small.load_edited(place, value)


def test_weights_must_be_finite(small):
    arrays = small.arrays | {"networks/0/weights/1/b": np.full(1, np.nan, np.float32)}
    with pytest.raises(ValueError, match=r"b of layer 1.*NaN"):
        small.load_edited(["kind"], "network", arrays)


def test_absurd_sizes_are_refused(small):
    with pytest.raises(ValueError, match=r"claims a header of .* limit is 33,554,432"):
        small.load((2**60).to_bytes(8, "little") + small.content[8:])
    header = json.loads(small.content[8 : 8 + int.from_bytes(small.content[:8], "little")])
    header["huge"] = {"dtype": "F32", "shape": [2**40], "data_offsets": [0, 2**42]}
    text = json.dumps(header).encode()
    with pytest.raises(ValueError, match=r"claims .* limit is 34,359,738,368"):
        small.load(len(text).to_bytes(8, "little") + text)


@pytest.mark.parametrize(
    ("place", "value", "match"),
    [
        (["inputs", 0, "shape"], [20_000, 20_000, 1], "an image may have at most"),
        (["inputs", 0, "shape"], [5_000, 5_000, 1], "pixels .* limit is 16,777,216"),
        (["layers", 0, "padding"], 2_500, "pixels"),
    ],
)
def test_an_enormous_image_is_refused_though_its_weights_are_few(place, value, match, tmp_path):
    specimen = Specimen(zoo.build("grey image"), tmp_path / "model")
    with pytest.raises(ValueError, match=match):
        specimen.load_edited([*GRAPH, *place], value)


def test_an_enormous_value_is_refused_though_it_has_no_weights(tmp_path):
    x = bk.Input(2)
    specimen = Specimen(bk.Network.from_graph(x, (2 * x)[..., :1]), tmp_path / "model")
    with pytest.raises(ValueError, match=r"values .* limit is 268,435,456"):
        specimen.load_edited([*GRAPH, "inputs", 0, "shape"], [2**28])


def test_an_enormous_output_is_refused_though_it_has_no_weights(tmp_path):
    specimen = Specimen(bk.Network([bk.Flatten()], 1), tmp_path / "model")
    with pytest.raises(ValueError, match="outputs, and the limit is 16,777,216"):
        specimen.load_edited([*GRAPH, "inputs", 0, "shape"], [2**26])


@pytest.mark.parametrize(("depth", "width"), [(10_001, 1), (300, 2**20)])
def test_save_refuses_what_load_would(depth, width, tmp_path):
    net = bk.Network([bk.Flatten()] * depth, width)
    with pytest.raises(ValueError, match=r"save: .* limit is"):
        net.save(tmp_path / "model")


def places(value, place=()):
    """Yield the keys that lead to each part of some JSON."""
    if isinstance(value, (dict, list)):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield (*place, key)
            yield from places(value[key], (*place, key))


@pytest.mark.parametrize("name", ["two inputs and outputs", "table"])
def test_any_change_to_the_lowered_graph_is_refused(name, tmp_path):
    specimen = Specimen(zoo.build(name), tmp_path / "model", is_lowered=True)
    specimen.load_edited(["kind"], "network")
    for place in places(specimen.record["lowered"], ["lowered"]):
        with pytest.raises(ValueError, match="describes no valid model"):
            specimen.load_edited(place, 77)


@pytest.mark.parametrize(
    ("place", "value", "key"),
    [
        ([*GRAPH, "layers", 0, "activation"], "elu", "layers"),
        ([*GRAPH, "outputs", 0, 0], "price", "outputs"),
        ([*NETWORK, "feature_names", 0], ["a", "b", "c", "d"], "inputs"),
        (["lowered", "layers", 0, "attributes", "bias"], False, "layers"),
        (["lowered", "layers", 0, "slope"], 0.5, "layers"),
        (["lowered", "precision"], "bfloat16", "precision"),
        (["lowered", "outputs", 0, "value"], 1, "outputs"),
    ],
)
def test_the_two_descriptions_must_agree(place, value, key, tmp_path):
    specimen = Specimen(regressor(), tmp_path / "model", is_lowered=True)
    with pytest.raises(ValueError, match=f"lowered graph and its layers disagree on '{key}'"):
        specimen.load_edited(place, value)


def test_a_lowered_graph_may_lack_an_attribute_only_at_its_default(tmp_path):
    """So a file still opens in a release that has added an attribute."""
    place = ["lowered", "layers", 0, "attributes"]
    specimen = Specimen(bk.Network([bk.Dense(2)], 3), tmp_path / "model", is_lowered=True)
    assert specimen.load_edited(place, {"units": 2}).layers[0].bias
    specimen = Specimen(bk.Network([bk.Dense(2, bias=False)], 3), specimen.path, is_lowered=True)
    with pytest.raises(ValueError, match="disagree"):
        specimen.load_edited(place, {"units": 2})


NUMBERS = [-1, 0, 1, 2, 3, 0.5, 1e-300, 1e300, 2**31 - 1, 2**31, 2**63, 10**400]
WORDS = ["", "same", "softmax", "dense", "flatten", "unsaved", "lbfgs", "custom", "float64"]
JSON = st.recursive(
    st.sampled_from([None, True, *NUMBERS, *WORDS]),
    lambda inner: st.lists(inner, max_size=3) | st.fixed_dictionaries({"type": inner}),
    max_leaves=4,
)


@settings(max_examples=150)
@given(data=st.data())
def test_any_description_gives_a_working_network_or_a_value_error(rich, data):
    place = data.draw(st.sampled_from(list(places(rich.record))))
    try:
        net = rich.load_edited(place, data.draw(JSON))
    except ValueError as error:
        assert str(error).startswith("load: ")  # noqa: PT017
        return
    X, y = zoo.data(net, 3)
    with np.errstate(all="ignore"):
        shapes = {name: outputs.shape for name, outputs in by_name(net.predict(X)).items()}
        assert list(shapes.values()) == [(3, *shape) for shape in zoo.output_shapes(net)]
        with contextlib.suppress(ValueError):  # it may diverge, or have lost a function
            net.fit(X, y, epochs=1)


@settings(max_examples=200)
@given(start=st.integers(0, 1200), length=st.integers(0, 20), patch=st.binary(max_size=20))
def test_any_splice_is_refused(small, start, length, patch):
    content = small.content[:start] + patch + small.content[start + length :]
    if content != small.content:
        with pytest.raises(ValueError, match="load: "):
            small.load(content)
