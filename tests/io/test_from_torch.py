"""A converted `nn.Sequential` predicts as it does in PyTorch."""

import copy
import pickle

import numpy as np
import pytest

import brisknet as bk
from support import classification, refused, regression

torch = pytest.importorskip("torch")
nn = torch.nn


def randomized(modules, dtype=torch.float32):
    """Move every parameter and statistic off its starting value, which would hide a mix-up."""
    generator = torch.Generator().manual_seed(0)
    model = nn.Sequential(*modules).to(dtype)
    for name, tensor in model.state_dict().items():
        if tensor.is_floating_point():
            low, high = (0.5, 1.5) if name.endswith("running_var") else (-0.5, 0.5)
            tensor.uniform_(low, high, generator=generator)
    return model


SHARED = nn.Linear(4, 4)
ACTIVATIONS = [nn.ReLU(), nn.LeakyReLU(0.3), nn.Tanh(), nn.Sigmoid(), nn.Softmax(1), nn.ELU()]
ACTIVATIONS += [nn.SELU(), nn.GELU(), nn.SiLU(), nn.Mish(), nn.Softplus(), nn.Identity()]

# The modules, and one example's shape as PyTorch holds it.
MODELS = {
    **{type(g).__name__: ([nn.Linear(4, 5), g], (4,)) for g in ACTIVATIONS},
    "table": (
        [
            nn.Tanh(),
            nn.Linear(4, 6, bias=False),
            nn.BatchNorm1d(6, eps=0.1, momentum=None),
            nn.Sequential(nn.ReLU(), nn.Sigmoid(), nn.Dropout(0.5)),
            nn.LayerNorm(6, eps=0.01),
            nn.BatchNorm1d(6, affine=False),
            nn.LayerNorm(6, elementwise_affine=False),
        ],
        (4,),
    ),
    "a module used twice": ([SHARED, nn.Tanh(), SHARED], (4,)),
    "image": (
        [
            nn.Conv2d(3, 4, (3, 2), stride=(1, 2), padding=(2, 1)),
            nn.BatchNorm2d(4),
            nn.MaxPool2d(3, 2, 1),
            nn.Conv2d(4, 2, 3, padding="same", bias=False),
            nn.AvgPool2d((2, 3), 1, (1, 0)),
            nn.Flatten(),
            nn.BatchNorm1d(28),
            nn.LayerNorm(28),
            nn.ELU(),
            nn.Linear(28, 3),
        ],
        (3, 9, 12),
    ),
    "image out": ([nn.Conv2d(2, 3, 2), nn.AdaptiveMaxPool2d((2, None)), nn.Softmax(1)], (2, 5, 4)),
    "global pooling": ([nn.Conv2d(1, 3, 2), nn.AdaptiveAvgPool2d(1), nn.Flatten()], (1, 5, 4)),
    "flattened image": ([nn.Flatten(), nn.Linear(60, 2)], (3, 5, 4)),
    "signal": (
        [
            nn.BatchNorm1d(2),
            nn.Conv1d(2, 3, 3, 2, 1),
            nn.MaxPool1d(2, 1),
            nn.AvgPool1d(3, 1, 1),
            nn.AdaptiveAvgPool1d(4),
            nn.AdaptiveMaxPool1d(2),
            nn.Flatten(),
            nn.Linear(6, 2),
        ],
        (2, 17),
    ),
}


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-5), (torch.float64, 1e-9)])
@pytest.mark.parametrize("name", MODELS)
def test_it_agrees_with_pytorch(name, dtype, tolerance):
    modules, shape = MODELS[name]
    model = randomized(modules, dtype).train()
    X = 2 * torch.randn(7, *shape, dtype=dtype, generator=torch.Generator().manual_seed(1))
    ours = X.movedim(1, -1).numpy()
    outputs = bk.from_torch(model, ours.shape[1:]).predict(ours)
    assert model.training
    expected = model.eval()(X).detach().movedim(1, -1).numpy()
    assert (outputs.shape, outputs.dtype) == (expected.shape, expected.dtype)
    np.testing.assert_allclose(outputs, expected, rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize(
    "modules",
    [[nn.Conv2d(1, 2, 3), nn.Flatten(), nn.Linear(24, 2)], [nn.Flatten(), nn.Linear(30, 2)]],
)
def test_a_grey_image_needs_no_channel_axis(modules):
    model = randomized(modules)
    X = np.random.default_rng(0).standard_normal((3, 6, 5), np.float32)
    expected = model(torch.from_numpy(X)[:, None]).detach()
    np.testing.assert_allclose(bk.from_torch(model, (6, 5)).predict(X), expected, atol=1e-5)


def test_the_network_trains_on_its_own_copy():
    model = randomized([nn.Linear(4, 1)])
    weight = model[0].weight.detach().clone()
    net = bk.from_torch(model, 4, optimizer=bk.SGD(0.1), loss="mae")
    losses = net.fit(np.eye(4), np.full(4, 3.0), epochs=3)["loss"]
    assert losses[-1] < losses[0]
    assert net.loss == "mae"
    assert torch.equal(model[0].weight, weight)


def test_a_module_without_a_bias_gains_none_in_training():
    model = randomized([nn.Conv1d(1, 2, 3, bias=False), nn.Flatten(), nn.Linear(4, 1, bias=False)])
    net = bk.from_torch(model, 4)
    net.fit(*regression(20), epochs=1)
    assert [W.shape for W in net.get_weights()] == [(3, 1, 2), (4, 1)]
    assert not net.predict(np.zeros((1, 4))).any()


def test_frozen_modules_stay_frozen():
    model = randomized([nn.Linear(4, 3), nn.ReLU(), nn.LayerNorm(3), nn.Linear(3, 1)])
    model[:3].requires_grad_(False)
    net = bk.from_torch(model, 4)
    before = net.get_weights()
    net.fit(*regression(20), epochs=1)
    kept = list(map(np.array_equal, before, net.get_weights()))
    assert kept == [True] * 4 + [False] * 2


X, CLASSES = classification(60)
# The targets, the loss that they call for, and PyTorch's form of it.
LABELS = {
    "indices": (CLASSES, "cross_entropy", nn.CrossEntropyLoss()),
    "one-hot": (np.eye(3)[CLASSES], "cross_entropy", nn.CrossEntropyLoss()),
    "one logit": (1.0 * (X[:, :1] > 0), "binary_cross_entropy", nn.BCEWithLogitsLoss()),
    "several labels": (1.0 * (X[:, :3] > 0), "binary_cross_entropy", nn.BCEWithLogitsLoss()),
}


def logit_model(outputs):
    return randomized([nn.Linear(4, 8), nn.Tanh(), nn.Linear(8, outputs)], torch.float64)


@pytest.mark.parametrize("name", LABELS)
def test_a_classifier_that_ends_in_logits_trains_as_in_pytorch(name, tmp_path):
    y, loss, criterion = LABELS[name]
    outputs = 1 if name == "one logit" else 3
    model = logit_model(outputs)
    bk.from_torch(model, 4, loss=loss, optimizer=bk.SGD(0.5)).save(tmp_path / "model")
    net = bk.load(tmp_path / "model")
    optimizer = torch.optim.SGD(model.parameters(), 0.5)
    for _ in range(5):
        optimizer.zero_grad()
        value = criterion(model(torch.tensor(X)), torch.tensor(y))
        value = value * outputs if loss == "binary_cross_entropy" else value  # ours is a sum
        value.backward()
        optimizer.step()
        assert net.train_on_batch(X, y) == pytest.approx(value.item())
    logits = model(torch.tensor(X)).detach().numpy()
    np.testing.assert_allclose(net.predict(X), logits, atol=1e-9)
    classes = logits[:, 0] > 0 if outputs == 1 else logits.argmax(axis=1)
    np.testing.assert_array_equal(net.predict_classes(X), classes)
    hits = classes == CLASSES if loss == "cross_entropy" else (logits > 0) == y
    assert net.evaluate(X, y)["accuracy"] == pytest.approx(hits.mean())


@pytest.mark.parametrize(
    ("outputs", "y", "loss"),
    [
        *((1 if name == "one logit" else 3, y, loss) for name, (y, loss, _) in LABELS.items()),
        (1, X[:, 0] > 0, "binary_cross_entropy"),
        (1, np.sign(X[:, 0]).astype(int), "binary_cross_entropy"),
    ],
)
def test_labels_without_a_loss_ask_for_one(outputs, y, loss, tmp_path):
    net = bk.from_torch(logit_model(outputs), 4, loss=None)
    net.save(tmp_path / "model")
    copies = [bk.load(tmp_path / "model"), copy.deepcopy(net), pickle.loads(pickle.dumps(net))]
    net.freeze(0)
    for twin in (net, *copies):
        for method in (twin.fit, twin.train_on_batch, twin.evaluate):
            with refused(twin, ValueError, f"labels.*net.loss = '{loss}'"):
                method(X, y)


def test_regression_needs_no_loss_and_labels_may_be_given_squared_error():
    X, y = regression(60)
    unstated, stated = (bk.from_torch(logit_model(1), 4, loss=loss) for loss in (None, "mse"))
    assert unstated.fit(X, y.round(), epochs=2) == stated.fit(X, y.round(), epochs=2)
    unstated.loss = "mse"
    assert unstated.fit(X, y > 0, epochs=2) == stated.fit(X, y > 0, epochs=2)


def test_probabilities_are_not_taken_for_logits():
    model = nn.Sequential(nn.Linear(4, 1), nn.Sigmoid(), nn.Flatten())
    with pytest.raises(ValueError, match=r"Network: the loss .* follows a 'sigmoid'"):
        bk.from_torch(model, 4, loss="binary_cross_entropy")


def test_logits_take_no_target_scale():
    with pytest.raises(ValueError, match="scale_targets is for regression"):
        bk.from_torch(logit_model(3), 4, loss="cross_entropy", scale_targets=True)


class Scaled(nn.Linear):
    def forward(self, x):
        return 2 * super().forward(x)


def hooked(module):
    module.register_forward_hook(lambda module, inputs, output: -output)
    return module


IMAGE = (8, 8, 2)


@pytest.mark.parametrize(
    ("modules", "shape", "match"),
    [
        ([nn.ReLU(), nn.Sequential(nn.LSTM(4, 4))], 4, r"module\[1\]\[0\] \(LSTM\) has no"),
        ([Scaled(4, 4)], 4, "Scaled"),
        ([hooked(nn.ReLU())], 4, "hook"),
        ([nn.utils.spectral_norm(nn.Linear(4, 4))], 4, "hook"),
        ([nn.GELU("tanh")], 4, "GELU.*approximate='tanh'"),
        ([nn.ELU(0.5)], 4, "alpha=0.5"),
        ([nn.Softplus(2)], 4, "beta=2"),
        ([nn.Softplus(threshold=1)], 4, "threshold=1"),
        ([nn.Softmax(0)], 4, "dim=0"),
        ([nn.BatchNorm1d(4, track_running_stats=False)], 4, "track_running_stats"),
        ([nn.Linear(5, 1)], 4, r"Linear.*\(4,\).*takes 5"),
        ([nn.Conv2d(2, 2, 3, dilation=(1, 2))], IMAGE, "dilation"),
        ([nn.Conv2d(2, 2, 3, groups=2)], IMAGE, "groups=2"),
        ([nn.Conv2d(2, 2, 3, padding=1, padding_mode="reflect")], IMAGE, "reflect"),
        ([nn.MaxPool2d(3, ceil_mode=True)], IMAGE, "ceil_mode"),
        ([nn.AvgPool2d(3, 1, 1, count_include_pad=False)], IMAGE, "count_include_pad"),
        ([nn.AdaptiveAvgPool2d(3)], IMAGE, "divide"),
        ([nn.Softmax(-1)], IMAGE, "dim=-1"),
        ([nn.LayerNorm(8)], IMAGE, "LayerNorm.*positions"),
        ([nn.Flatten(2)], IMAGE, "start_dim=2"),
        ([nn.Conv2d(2, 2, 3), nn.Flatten()], IMAGE, "another order"),
        ([nn.Conv2d(2, 2, 3)], (2, 8, 8), "channels last"),
        ([nn.Flatten(), nn.Linear(128, 1)], (2, 8, 8), "channels last"),
    ],
)
def test_anything_else_is_refused_by_name(modules, shape, match):
    with pytest.raises(ValueError, match=match):
        bk.from_torch(nn.Sequential(*modules), shape)


def test_only_a_sequential_is_taken():
    with pytest.raises(TypeError, match="Sequential, not Linear"):
        bk.from_torch(nn.Linear(4, 1), 4)
