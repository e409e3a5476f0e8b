"""Saving, loading and resuming."""

import copy
import functools
import hashlib
import json
import pickle

import numpy as np
import pytest
import safetensors.numpy

import brisknet as bk
import zoo
from brisknet import loading
from brisknet._io import _files
from brisknet._io._files import settings
from support import (
    assert_same_outputs,
    assert_same_weights,
    refused,
    regression,
    regressor,
    run_python,
    squared_error,
)

X, Y = regression(60)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.safetensors"


def reloaded(net, path, **options):
    net.save(path, **options)
    return bk.load(path)


def settings_of(net):
    names = (
        "layers",
        "name",
        "input_shape",
        "loss",
        "loss_weights",
        "optimizer",
        "l2",
        "precision",
        "seed",
    )
    return [getattr(net, name) for name in (*names, "scale_targets", "steps", "epochs")]


# Round trips


@pytest.mark.parametrize("precision", ["float32", "float64", "bfloat16"])
@pytest.mark.parametrize("name", zoo.NETWORKS)
def test_a_file_a_pickle_and_a_copy_resume_to_the_bit(name, precision, path):
    net, X, y = zoo.trained(name, precision=precision)
    twins = [reloaded(net, path), pickle.loads(pickle.dumps(net)), copy.deepcopy(net)]
    unbroken = zoo.build(name, precision=precision)
    losses = unbroken.fit(X, y, epochs=5, batch_size=16)["loss"]
    for twin in twins:
        assert settings_of(twin) == settings_of(net)
        assert_same_outputs(twin.predict(X), net.predict(X))
        assert twin.fit(X, y, epochs=3, batch_size=16)["loss"] == losses[2:]
        assert_same_weights(twin, unbroken)


def test_the_zoo_holds_every_layer():
    def kinds_in(layers):
        for layer in layers:
            yield type(layer)
            yield from kinds_in(layer.graph.layers if hasattr(layer, "graph") else ())

    held = {kind for name in zoo.NETWORKS for kind in kinds_in(zoo.build(name).layers)}
    kinds = [kind for kind in bk.Layer._by_operation.values() if not kind.int8_arrays]
    assert held == {kind for kind in kinds if kind.__module__.startswith("brisknet.")}


@pytest.mark.parametrize("module", [bk.layers, bk.losses, bk.optimizers, bk.schedules])
def test_every_public_setting_has_a_name_in_the_format(module):
    bases = {"Layer", "Loss", "Optimizer", "GradientDescent", "Schedule"}
    names = getattr(module, "__all__", [name for name in vars(module) if name[0] != "_"])
    exported = [getattr(module, name) for name in set(names) - bases - {"Input", "Value"}]
    assert {kind for kind in exported if isinstance(kind, type)} <= set(settings.TYPES.values())


@pytest.mark.parametrize(
    "options",
    [
        {"optimizer": bk.LBFGS(5), "loss": bk.Huber(0.3)},
        {"optimizer": bk.Adam(bk.schedules.Step(0.1, 2))},
        {"optimizer": bk.RMSprop(bk.schedules.Exponential(0.01, 0.9))},
        {"optimizer": bk.SGD(bk.schedules.InverseTime(0.1, 0.5), clip_value=0.1), "loss": "mae"},
    ],
)
@pytest.mark.parametrize("is_trained", [False, True])
def test_settings_survive(options, is_trained, path):
    net = regressor(bk.Standardize(), **options)
    if is_trained:
        net.fit(X, Y, epochs=2)
    loaded = reloaded(net, path)
    assert settings_of(loaded) == settings_of(net)
    assert loaded.fit(X + 1, Y, epochs=2) == net.fit(X + 1, Y, epochs=2)


def test_column_names_survive_as_text(path):
    pd = pytest.importorskip("pandas")
    frame = pd.DataFrame(X, columns=['"}', "0" * 64, "größe\n", "\\"])
    net = regressor()
    net.fit(frame, Y, epochs=1)
    loaded = reloaded(net, path)
    np.testing.assert_array_equal(loaded.predict(frame), net.predict(frame))
    with pytest.raises(ValueError, match="earlier order"):
        loaded.predict(frame.iloc[:, ::-1])


def test_equal_networks_give_equal_bytes_that_safetensors_reads(path, tmp_path):
    net, _, _ = zoo.trained("table")
    reloaded(net, path).save(tmp_path / "again")
    assert path.read_bytes() == (tmp_path / "again").read_bytes()
    arrays = safetensors.numpy.load_file(path)
    np.testing.assert_array_equal(arrays["networks/0/weights/1/W"], net.get_weights()[2])


def test_the_checksum_is_the_documented_one(path):
    zoo.trained("table")[0].save(path)
    with safetensors.safe_open(path, "np") as file:
        hashed = file.metadata()["brisknet"].encode()
    arrays = safetensors.numpy.load_file(path)
    stated = arrays.pop("sha256").tobytes()
    for name in sorted(arrays):
        shape = ",".join(map(str, arrays[name].shape))
        hashed += (
            f"\0{name}\0{arrays[name].dtype.name}\0{shape}\0".encode() + arrays[name].tobytes()
        )
    assert hashlib.sha256(hashed).digest() == stated


def test_the_layout_of_the_header_does_not_matter(path):
    net = zoo.trained("table")[0]
    net.save(path)
    content = path.read_bytes()
    start = 8 + int.from_bytes(content[:8], "little")
    header = json.dumps(dict(reversed(json.loads(content[8:start]).items())), indent=1).encode()
    path.write_bytes(len(header).to_bytes(8, "little") + header + content[start:])
    assert_same_weights(bk.load(path), net)


def test_a_network_without_weights_is_saved(path):
    assert reloaded(bk.Network([bk.Flatten()], (2, 3)), path).input_shape == (2, 3)


def test_without_optimizer_state_the_optimizer_starts_afresh(path):
    net, X, y = zoo.trained("table")
    loaded = reloaded(net, path, optimizer_state=False)
    assert not any("moment" in name for name in safetensors.numpy.load_file(path))
    net.optimizer = net.optimizer
    assert loaded.fit(X, y, epochs=2) == net.fit(X, y, epochs=2)


class Ensemble:
    @classmethod
    def _from_contents(cls, contents):
        return contents


def test_another_kind_of_model_shares_the_file(path, monkeypatch):
    monkeypatch.setitem(loading._KINDS, "ensemble", (__name__, "Ensemble"))
    nets = [regressor(seed=1), regressor(seed=2, precision="float64")]
    arrays = {"strided": X.T[::-1], "scalar": np.int64(3), "__metadata__": np.zeros(0, bool)}
    states = [net.__getstate__() for net in nets]
    _files.save(path, "ensemble", _files.Contents(states, {"classes": ["a", None]}, arrays))
    contents = bk.load(path)
    assert contents.description == {"classes": ["a", None]}
    for name, array in arrays.items():
        np.testing.assert_array_equal(contents.arrays[name], array, strict=True)
    for loaded, net in zip(contents.networks, nets, strict=True):
        assert_same_weights(loaded, net)


# What a file cannot hold


def halving(step):
    return 0.05 / (1 + step)


def test_python_functions_are_asked_for_by_name(path):
    net = regressor(loss=squared_error, optimizer=bk.Adam(halving))
    net.fit(X, Y, epochs=2)
    loaded = reloaded(reloaded(net, path), path)
    np.testing.assert_array_equal(loaded.predict(X), net.predict(X))
    check = functools.partial(bk.check_gradients, loaded)
    for method in (loaded.fit, loaded.train_on_batch, loaded.evaluate, loaded.trace, check):
        with refused(loaded, ValueError, r"'squared_error'.*net\.loss = "):
            method(X, Y)
    loaded.loss = squared_error
    assert loaded.evaluate(X, Y) == net.evaluate(X, Y)
    with refused(loaded, ValueError, r"'halving'.*net\.learning_rate = "):
        loaded.fit(X, Y)
    loaded.learning_rate = halving
    assert loaded.fit(X, Y, epochs=2) == net.fit(X, Y, epochs=2)


def test_a_subclass_is_not_saved_as_its_parent(path):
    class Wide(bk.Dense):
        def __call__(self):
            pass

    class Slow(bk.schedules.Step):
        pass

    with pytest.raises(TypeError, match="your class Wide"):
        regressor(Wide(3)).save(path)
    assert not path.exists()
    with pytest.raises(ValueError, match="'Slow'"):
        reloaded(regressor(optimizer=bk.SGD(Slow(0.1, 2))), path).fit(X, Y)


# Checkpoints


def interrupt_after(epochs):
    def interrupt(run):
        if run.epoch + 1 == epochs:
            raise KeyboardInterrupt

    return interrupt


@pytest.mark.parametrize("rate", [0.01, bk.schedules.Cosine(0.05), bk.schedules.OneCycle(0.05)])
def test_a_checkpoint_finishes_the_interrupted_fit(rate, path):
    options = {"batch_size": 16, "validation_fraction": 0.2}
    unbroken, net = (regressor(bk.Dropout(0.1), optimizer=bk.Adam(rate)) for _ in range(2))
    unbroken.fit(X, Y, epochs=9, **options)
    for saved in (2, 4):
        callbacks = [bk.Checkpoint(path, every=2), interrupt_after(3)]
        with pytest.raises(KeyboardInterrupt):
            net.fit(X, Y, epochs=9 - net.epochs, callbacks=callbacks, **options)
        net = bk.load(path)
        assert net.epochs == saved
    net.fit(X, Y, epochs=5, callbacks=bk.Checkpoint(path, every=2), **options)
    assert_same_weights(bk.load(path), unbroken)


def test_any_other_fit_gets_a_whole_schedule():
    def interrupted():
        net = regressor(optimizer=bk.Adam(bk.schedules.Cosine(0.05)))
        net.fit(X, Y, epochs=5, callbacks=lambda run: run.stop())
        return net

    assert interrupted().fit(X, Y, epochs=4)["learning_rate"][0] < 0.05
    assert interrupted().fit(X, Y, epochs=3)["learning_rate"][0] == 0.05
    net = interrupted()
    net.learning_rate = bk.schedules.Cosine(0.02)
    assert net.fit(X, Y, epochs=4)["learning_rate"][0] == 0.02


def test_a_checkpoint_keeps_the_best_epoch(path):
    validation = (X, 0.3 * Y)
    history = regressor(optimizer=bk.Adam(0.05)).fit(
        X, Y, 20, validation_data=validation, callbacks=bk.Checkpoint(path, monitor="val_loss")
    )
    best = np.argmin(history["val_loss"])
    assert 0 < best < 19
    assert bk.load(path).evaluate(*validation)["loss"] == history["val_loss"][best]


def test_a_checkpoint_is_checked_before_training(tmp_path, path):
    net = regressor()
    with refused(net, FileNotFoundError, "Checkpoint: create the folder"):
        net.fit(X, Y, callbacks=bk.Checkpoint(tmp_path / "absent" / "model"))
    with refused(net, ValueError, "validation_data"):
        net.fit(X, Y, callbacks=bk.Checkpoint(path, monitor="val_loss"))
    with pytest.raises(ValueError, match="not both"):
        bk.Checkpoint(path, 2, monitor="loss")


def test_the_import_leaves_out_the_slow_libraries():
    result = run_python("import sys, brisknet; print(*sys.modules)")
    imported = set(result.stdout.split())
    assert "brisknet" in imported
    assert not imported & {"onnx", "scipy", "sklearn", "torch", "tqdm", "matplotlib"}
