"""A converted `nn.Sequential` predicts as it does in PyTorch."""

import numpy as np
import pytest

import brisknet as bk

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
    expected = model.eval()(X).detach().movedim(1, -1).flatten(1).numpy()
    assert outputs.dtype == expected.dtype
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
