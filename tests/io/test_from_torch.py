"""A converted module predicts as it does in PyTorch."""

import copy
import pickle

import numpy as np
import pytest

import brisknet as bk
from support import classification, refused, regression
from torch_models import MODELS as TRACED
from torch_models import F, Module, nn, randomized, torch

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
    "root mean square": ([nn.Linear(4, 5), nn.RMSNorm(5)], (4,)),
    "flat out": ([nn.Conv2d(2, 3, 2), nn.Flatten()], (2, 4, 4)),
    "along other axes": ([nn.Conv2d(2, 3, 2), nn.Softmax(-1), nn.LayerNorm((4, 3))], (2, 5, 4)),
    "uneven pooling": ([nn.Conv2d(2, 3, 1), nn.AdaptiveAvgPool2d((3, 2))], (2, 5, 7)),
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
    model = nn.Sequential(nn.Linear(4, 1), nn.Sigmoid(), nn.Dropout())
    with pytest.raises(ValueError, match=r"Network: the loss .* follows a 'sigmoid'"):
        bk.from_torch(model, 4, loss="binary_cross_entropy")


def test_logits_take_no_target_scale():
    with pytest.raises(ValueError, match="scale_targets is for regression"):
        bk.from_torch(logit_model(3), 4, loss="cross_entropy", scale_targets=True)


def assert_close(found, expected):
    assert found.shape == expected.shape
    np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-5)


def kinds(net):
    return [type(layer).__name__ for layer in net.layers]


def imported(name, **options):
    module = randomized(TRACED[name].module)
    return bk.from_torch(module, TRACED[name].shape, **options), module


@pytest.mark.parametrize("name", TRACED)
def test_a_traced_module_predicts_saves_and_trains(name, tmp_path):
    net, module = imported(name, loss="mse", optimizer=bk.Adam(1e-4))
    net.save(tmp_path / "model")
    X, x = TRACED[name].data(length=31)
    expected = TRACED[name].expected(module, x)
    assert_close(bk.load(tmp_path / "model").predict(X), expected)
    before = net.evaluate(X, expected + 1)["loss"]
    if "BatchNorm" in kinds(net):  # whose statistics would move too
        net.freeze(kinds(net).index("BatchNorm"))
    net.fit(X, expected + 1, epochs=5)
    assert net.evaluate(X, expected + 1)["loss"] < before


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("MNIST", "Conv2D Conv2D MaxPool2D Dropout Flatten Dense Function"),
        ("an LSTM's last step", "LSTM Dropout LSTM Dense"),
        ("final states", "Embedding LSTM LSTM Dense"),
        ("steps first", "RNN Dense"),
    ],
)
def test_moves_between_orders_of_axes_cost_no_layer(name, expected):
    assert kinds(imported(name)[0]) == expected.split()


def test_a_grey_stack_keeps_one_layer_for_each_module():
    modules = [nn.BatchNorm2d(1), nn.Conv2d(1, 2, 3), nn.ReLU(), nn.Flatten(), nn.Linear(24, 2)]
    assert kinds(bk.from_torch(randomized(modules), (6, 5))) == [
        "BatchNorm",
        "Conv2D",
        "Flatten",
        "Dense",
    ]


def test_tied_weights_and_parameters_train_as_in_pytorch():
    def forward(m, x):
        h = m.a(x).tanh()
        return m.b(m.a(h * m.gain).relu() + h)

    parts = {"a": nn.Linear(4, 4), "b": nn.Linear(4, 1), "gain": nn.Parameter(torch.ones(4))}
    model = randomized(Module(forward, **parts), torch.float64)
    net = bk.from_torch(model, 4, loss="mse", optimizer=bk.SGD(0.1))
    optimizer, x, y = torch.optim.SGD(model.parameters(), 0.1), torch.tensor(X), X[:, :1]
    for _ in range(3):
        optimizer.zero_grad()
        F.mse_loss(model(x), torch.tensor(y)).backward()
        optimizer.step()
        net.train_on_batch(X, y)
    np.testing.assert_allclose(net.predict(X), model(x).detach(), atol=1e-9)


def test_several_inputs_and_outputs():
    def forward(m, image, table):
        h = torch.cat([m.a(image).mean((2, 3)), table[:, :2], m.embed(table[:, 2].long())], 1)
        return {"kind": h.softmax(1), "price": m.b(h).squeeze(1)}

    parts = {"a": nn.Conv2d(3, 2, 1), "b": nn.Linear(6, 1), "embed": nn.Embedding(3, 2)}
    model = randomized(Module(forward, **parts))
    net = bk.from_torch(model, {"image": (4, 5, 3), "table": 3}, loss={"price": "mae"})
    image, table = torch.rand(2, 3, 4, 5), torch.tensor([[0.5, -1, 2], [3, 0.1, 0]])
    found = net.predict({"image": image.movedim(1, -1), "table": table})
    for name, expected in model(image, table).items():
        assert_close(found[name], expected.detach().view(2, -1))
    assert net.loss == {"kind": "cross_entropy", "price": "mae"}


def test_hooks_and_computed_weights_are_traced_and_the_module_is_left_alone():
    model = nn.Sequential(nn.utils.parametrizations.weight_norm(nn.Linear(4, 3)), nn.BatchNorm1d(3))
    model[0].register_forward_hook(lambda module, inputs, output: -output)
    model[0].eval()
    state, random = copy.deepcopy(model.state_dict()), torch.get_rng_state()
    net = bk.from_torch(model, 4)
    assert (model.training, model[0].training, model[1].training) == (True, False, True)
    assert all(torch.equal(state[name], value) for name, value in model.state_dict().items())
    assert torch.equal(random, torch.get_rng_state())
    assert_close(net.predict(X), model.eval()(torch.tensor(X).float()).detach())


def test_a_constant_output_and_a_module_from_inference_mode():
    with torch.inference_mode():
        model = Module(lambda m, x: (m.a(x), m.a.bias.expand(len(x), 2)), a=nn.Linear(4, 2))
        found = bk.from_torch(model, 4).predict(X)
        for ours, theirs in zip(found.values(), model(torch.tensor(X).float()), strict=True):
            assert_close(ours, theirs.detach())


def test_half_precision_weights_give_float32():
    model = randomized([nn.Linear(4, 2)], torch.bfloat16)
    net = bk.from_torch(model, 4)
    assert model[0].weight.dtype == torch.bfloat16
    assert_close(net.predict(X), model.float()(torch.tensor(X).float()).detach())


def test_one_error_lists_all_that_is_unsupported():
    def forward(m, x):
        x = m.norm(x.cumsum(1).sort(1).values.cumsum(1))
        return x if x[0, 0] else F.softplus(x, threshold=1)

    model = Module(forward, norm=nn.BatchNorm1d(4, track_running_stats=False))
    with pytest.raises(ValueError, match="from_torch") as caught:
        bk.from_torch(model, 4)
    for part in [
        "cumsum",
        "and 1 more",
        "sort",
        "module.norm (BatchNorm1d)",
        "control flow",
        "threshold=1",
    ]:
        assert part in str(caught.value)


def with_loose_parameters(m, x):
    x = m.norm(m.a(x)) * m.temperature + m.shift
    return (
        torch.cat([m.token.expand(len(x), 1, 4), x.flatten(2).transpose(1, 2)], 1).flatten(1).tanh()
    )


def test_a_step_moves_loose_parameters_as_pytorch_does():
    shapes = {"temperature": (), "shift": (4, 1, 3), "token": (1, 1, 4)}
    loose = {name: nn.Parameter(torch.ones(shape)) for name, shape in shapes.items()}
    parts = {"a": nn.Conv2d(2, 4, 1), "norm": nn.GroupNorm(2, 4)}
    module = randomized(Module(with_loose_parameters, **parts, **loose), torch.float64)
    x = torch.randn(5, 2, 2, 3, generator=torch.Generator().manual_seed(0)).double()
    net = bk.from_torch(module, (2, 3, 2), loss="mse", optimizer=bk.SGD(0.5, momentum=0))
    net.train_on_batch(x.movedim(1, -1), np.full((5, 28), 0.5))
    (module(x) - 0.5).square().mean().backward()
    torch.optim.SGD(module.parameters(), 0.5).step()
    np.testing.assert_allclose(net.predict(x.movedim(1, -1)), module(x).detach(), atol=1e-12)


def test_loose_parameters_leave_a_length_free():
    loose = {"gain": nn.Parameter(torch.tensor(2.0)), "shift": nn.Parameter(torch.arange(3.0))}
    net = bk.from_torch(Module(lambda m, x: x * m.gain + m.shift, **loose), (None, 3))
    assert net.predict(np.ones((1, 2, 3))).tolist() == [[[2, 3, 4]] * 2]
    assert [weights.size for weights in net.get_weights()] == [1, 3]


def changed_through_views(m, x):
    x = x * 2
    left, result = x[:, :3], torch.zeros(len(x), 5)
    x[:, 2:].relu_()
    x[x > 2] = -1
    result[:, 1:4].copy_(left)
    result[:, 2:] += x[:, 1:]
    return result


def gaussian_policy(m, x):
    actions = torch.distributions.Normal(m.a((x - m.centre.float()).clamp(-5, 5)), m.spread.exp())
    return torch.cat([actions.mean, actions.log_prob(actions.mean * 0.5)], 1)


def attending_to_positive_steps(m, x):
    return F.scaled_dot_product_attention(x, x, x, x[:, None, :, 0] > 0.5)


BEYOND_ONNX = {
    "views": (Module(changed_through_views), (4,)),
    "a NaN that is not chosen": (
        Module(lambda m, x: torch.where(x > 0, x.log(), x.sqrt().nan_to_num(2))),
        (4,),
    ),
    "a policy": (
        Module(
            gaussian_policy,
            a=nn.Linear(4, 2),
            spread=nn.Parameter(torch.ones(2)),
            centre=nn.Buffer(torch.ones(4).double()),
        ),
        (4,),
    ),
    "a mask that may hide every key": (Module(attending_to_positive_steps), (2, 3)),
    "a local response norm": (Module(lambda m, x: F.local_response_norm(x, 2, 0.9)), (5, 3)),
    "a threshold": (nn.Threshold(0.3, -2), (4,)),
    "a bag of words": (Module(lambda m, x: m.a(x.long()), a=nn.EmbeddingBag(3, 2)), (4,)),
}


@pytest.mark.parametrize("name", BEYOND_ONNX)
def test_modules_that_the_exporter_to_onnx_fails_on(name):
    module, shape = BEYOND_ONNX[name]
    x = 2 * torch.randn(40, *shape, generator=torch.Generator().manual_seed(0))
    x = x.abs().long() % 3 if "words" in name else x
    expected = module(x).detach().numpy()
    np.testing.assert_allclose(
        bk.from_torch(module, shape).predict(x), expected, 1e-4, 1e-5, strict=True
    )


@pytest.mark.parametrize("name", ["log1p", "expm1"])
def test_functions_for_small_values_keep_their_precision(name):
    x = torch.tensor([[1e-9, -1e-9, 1e-4, -0.9, 0, 3, 40]])
    net = bk.from_torch(Module(lambda m, x: getattr(x, name)()), 7)
    np.testing.assert_allclose(net.predict(x), getattr(x, name)(), 1e-5)


def changed_through_an_alias(m, x):
    x = x * 2
    x.detach()[:, :2].relu_()
    return x


IMAGE = (8, 8, 2)


@pytest.mark.parametrize(
    ("model", "shape", "match"),
    [
        (nn.Softmax(0), 4, "mixes the rows"),
        (lambda m, x: x - x.mean(0), 4, "mixes the rows"),
        (lambda m, x: x + x.flip(0), 4, "mixes the rows"),
        (lambda m, x: x[:1], 4, "mixes the rows|reshape"),
        (lambda m, x: x + torch.arange(len(x))[:, None], 4, "for each row"),
        (lambda m, x: x / len(x), 4, "differs from the model's"),
        (lambda m, x: x + torch.randn(4) * (len(x) > 2), 4, "differs from the model's"),
        (lambda m, x: x.to(torch.float16).float(), 4, "cannot be cast to torch.float16"),
        (lambda m, x: F.pad(x / len(x), (0, 1), value=-1e9), 4, "differs from the model's"),
        (lambda m, x: x.sum(1), (None, 3), "differs from the model's"),
        (lambda m, x: x[:, :512], (None, 3), "differs from the model's"),
        (nn.MaxPool1d(3, ceil_mode=True), (None, 3), "differs from the model's"),
        (lambda m, x: x[:, 1], (None, 3), "takes no free length"),
        (lambda m, x: F.dropout(x), 4, "training=self.training"),
        (lambda m, x: torch.from_numpy(x.numpy() * 2), 4, "reads a tensor's values"),
        (lambda m, x: x.argmax(), 4, "mixes the rows"),
        (lambda m, x: torch.ones(5), 4, "does not depend on the input"),
        (lambda m, x: (x - 9).log(), 4, "NaN"),
        (changed_through_an_alias, 4, "in place through an alias"),
        (nn.LSTM(4, 3, proj_size=2, batch_first=True), (5, 4), "proj_size"),
        (nn.Linear(5, 1), 4, r"\(2, 4\).*Linear.*Check input_shape"),
        (nn.MaxPool2d(2, dilation=2), IMAGE, "dilation"),
        (nn.AdaptiveMaxPool2d(3), IMAGE, "divide"),
        (nn.Conv2d(2, 2, 3), (2, 8, 8), "move the channels last"),
        (nn.Conv2d(1, 2, 3), (1, 8, 8), "move the channels last"),
        (nn.Conv1d(2, 2, 3), (2, 8), "move the channels last"),
        (nn.Sequential(nn.Flatten(), nn.Linear(128, 1)), (2, 8, 8), "move the channels last"),
    ],
)
def test_what_would_predict_differently_is_refused(model, shape, match):
    with pytest.raises(ValueError, match=match):
        bk.from_torch(model if isinstance(model, nn.Module) else Module(model), shape)


def test_only_a_module_is_taken():
    with pytest.raises(TypeError, match="Module, not OrderedDict"):
        bk.from_torch(nn.Linear(4, 1).state_dict(), 4)
