"""What works on a stack works on each network of the zoo."""

import numpy as np
import pytest

import brisknet as bk
import zoo
from support import assert_same_outputs, assert_same_weights, by_name, rows_of

pytestmark = pytest.mark.parametrize("name", zoo.NETWORKS)


def test_the_gradients_are_right(name):
    net, X, y = zoo.trained(name)
    report = bk.check_gradients(net, rows_of(X, slice(5)), rows_of(y, slice(5)), samples=4)
    assert report, report


@pytest.mark.filterwarnings("ignore:precision=:RuntimeWarning")
@pytest.mark.parametrize(("precision", "tolerance"), [("float32", 1e-4), ("bfloat16", 0.05)])
def test_the_precisions_agree(name, precision, tolerance):
    exact, X, _ = zoo.trained(name, precision="float64")
    net = zoo.build(name, precision=precision)
    net.set_weights(exact.get_weights())
    expected = {key: array.astype(np.float32) for key, array in by_name(exact.predict(X)).items()}
    assert_same_outputs(by_name(net.predict(X)), expected, tolerance)


def test_chunks_train_as_their_batches_do(name):
    (chunked, X, y), (stepped, *_) = (zoo.trained(name, optimizer="adam") for _ in range(2))
    chunks = [(rows_of(X, rows), rows_of(y, rows)) for rows in (slice(25), slice(25, None))]
    chunked.fit(chunks, epochs=2, shuffle=False)
    for chunk in chunks * 2:
        stepped.train_on_batch(*chunk)
    assert_same_weights(chunked, stepped)


def test_a_trace_is_the_next_step(name):
    net, X, y = zoo.trained(name, optimizer=bk.SGD(0.01), precision="float64")
    net.unfreeze()
    trace, weights = net.trace(X, y), net.get_weights()
    for arrays in (trace.z, trace.a, trace.delta):
        for array, shape in zip(arrays, net.output_shapes, strict=True):
            assert array.shape[1:] == (shape[0] or array.shape[1], *shape[1:])
    assert {key: rows.shape for key, rows in by_name(trace.input_gradient).items()} == {
        key: rows.shape for key, rows in by_name(X).items()
    }
    assert net.train_on_batch(X, y) == pytest.approx(trace.loss)
    for before, after, gradient in zip(weights, net.get_weights(), trace.gradients, strict=True):
        if gradient.any():  # a layer's own rate factor may shorten the step
            step = before - after
            assert np.vdot(step, gradient) == pytest.approx(
                np.linalg.norm(step) * np.linalg.norm(gradient)
            )


def test_a_checkpoint_in_a_fit_with_validation_resumes_to_the_bit(name, tmp_path):
    unbroken, net = zoo.build(name), zoo.build(name)
    X, y = zoo.data(net)
    options = {"batch_size": 8, "validation_fraction": 0.25}
    losses = unbroken.fit(X, y, 4, **options)["val_loss"]
    callbacks = [bk.Checkpoint(tmp_path / "model"), lambda run: run.stop()]
    net.fit(X, y, 4, callbacks=callbacks, **options)
    resumed = bk.load(tmp_path / "model")
    assert resumed.fit(X, y, 3, **options)["val_loss"] == losses[1:]
    assert_same_weights(resumed, unbroken)
    assert resumed.summary() == net.summary()
