"""Sequence layers give PyTorch's outputs and gradients, each row taken alone there."""

import numpy as np
import pytest

import brisknet as bk

torch = pytest.importorskip("torch")

CHANNELS = 6
LENGTHS = {"fixed": [7] * 5, "free": [3, 1, 20, 7, 7, 2, 33]}


def compare(layer, module, run, weights_of, lengths):
    """`run` maps one sequence to its output, and `weights_of` lists the module's arrays as ours."""
    random = np.random.default_rng(0)
    X = [random.normal(size=(length, CHANNELS)) for length in LENGTHS[lengths]]
    inputs = [torch.tensor(x, requires_grad=True) for x in X]
    outputs = [run(x) for x in inputs]
    y = [random.normal(size=output.shape) for output in outputs]
    loss = sum(((a - torch.tensor(b)) ** 2).mean() for a, b in zip(outputs, y, strict=True)) / len(
        X
    )
    loss.backward()

    shape = (None if lengths == "free" else 7, CHANNELS)
    net = bk.Network([layer], shape, precision="float64")
    net.set_weights([array.detach().numpy().T for array in weights_of(module)])
    trace = net.trace(X, y)
    assert trace.loss == pytest.approx(loss.item(), rel=1e-12)
    pairs = [
        *zip(net.predict(X), [output.detach() for output in outputs], strict=True),
        *zip(trace.input_gradient, [x.grad for x in inputs], strict=True),
        *zip(trace.gradients, [array.grad.t() for array in weights_of(module)], strict=True),
    ]
    for ours, theirs in pairs:
        np.testing.assert_allclose(ours, theirs.numpy(), rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize("lengths", LENGTHS)
@pytest.mark.parametrize("bidirectional", [False, True])
@pytest.mark.parametrize("every_step", [False, True])
@pytest.mark.parametrize("units", [1, 11, 40])
@pytest.mark.parametrize(
    ("kind", "options"), [("RNN", {}), ("RNN", {"nonlinearity": "relu"}), ("GRU", {}), ("LSTM", {})]
)
def test_recurrent_layers(kind, options, units, every_step, bidirectional, lengths):
    torch.manual_seed(0)
    module = getattr(torch.nn, kind)(
        CHANNELS, units, bidirectional=bidirectional, **options
    ).double()

    def run(x):
        steps, last = module(x)
        return steps if every_step else (last[0] if kind == "LSTM" else last).reshape(-1)

    layer = getattr(bk, kind)(units, every_step, bidirectional, **options)
    compare(layer, module, run, lambda module: list(module.parameters()), lengths)


@pytest.mark.parametrize("lengths", LENGTHS)
@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.parametrize("heads", [1, 2, 6])
@pytest.mark.parametrize("bias", [False, True])
def test_self_attention(bias, heads, causal, lengths):
    torch.manual_seed(0)
    module = torch.nn.MultiheadAttention(CHANNELS, heads, bias=bias).double()
    for array in module.parameters():
        torch.nn.init.normal_(array, std=0.5)

    def run(x):
        mask = torch.ones(len(x), len(x), dtype=torch.bool).triu(1) if causal else None
        return module(x, x, x, attn_mask=mask)[0]

    layer = bk.SelfAttention(heads, causal, bias=bias)
    compare(layer, module, run, lambda module: list(module.parameters()), lengths)
