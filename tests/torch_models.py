"""PyTorch models as people write them, for both importers."""

import copy
from typing import NamedTuple

import numpy as np
import pytest

torch = pytest.importorskip("torch")
nn, F = torch.nn, torch.nn.functional


class Module(nn.Module):
    """A subclass whose `forward` is a function of the module and its inputs."""

    def __init__(self, forward, **parts):
        super().__init__()
        self._forward = forward
        for name, part in parts.items():
            setattr(self, name, part)

    def forward(self, *inputs):
        return self._forward(self, *inputs)


def randomized(model, dtype=torch.float32):
    """Move every parameter and statistic off its starting value, which would hide a mix-up."""
    generator = torch.Generator().manual_seed(0)
    model = copy.deepcopy(nn.Sequential(*model) if isinstance(model, list) else model).to(dtype)
    for name, tensor in model.state_dict().items():
        if tensor.is_floating_point():
            low, high = (0.5, 1.5) if name.endswith("running_var") else (-0.5, 0.5)
            tensor.uniform_(low, high, generator=generator)
    return model


class Model(NamedTuple):
    """A module, and what it takes and gives.

    Attributes:
        shape: Of one example, as brisknet takes it.
        order, output_order: Whether PyTorch has the "channels" or the "steps" first.
        tokens: The size of the vocabulary, if it takes whole numbers.
    """

    module: object
    shape: tuple
    order: str = ""
    output_order: str = ""
    tokens: int = 0

    def data(self, rows=5, length=9):
        """Return a batch for brisknet, and the same for PyTorch."""
        random = np.random.default_rng(1)
        size = (rows, *(extent or length for extent in self.shape))
        X = random.integers(self.tokens, size=size) if self.tokens else random.normal(0, 2, size)
        X = X if self.tokens else X.astype(np.float32)
        moved = {"channels": np.moveaxis(X, -1, 1), "steps": X.swapaxes(0, 1), "": X}[self.order]
        return X, torch.tensor(moved.copy())

    def expected(self, module, x):
        y = module.eval()(x).detach().numpy()
        return {"channels": np.moveaxis(y, 1, -1), "steps": y.swapaxes(0, 1), "": y}[
            self.output_order
        ]


def mnist(m, x):
    x = F.max_pool2d(F.relu(m.b(F.relu(m.a(x)))), 2)
    x = F.dropout(torch.flatten(x, 1), 0.25, m.training)
    return F.log_softmax(m.c(x), dim=1)


def residual(m, x):
    skip = x = m.stem(x)
    x = F.relu6(m.norm(m.depthwise(x)), inplace=False)
    x = x * F.hardsigmoid(m.excite(x.mean((2, 3))))[:, :, None, None]
    x += skip
    return m.head(F.adaptive_avg_pool2d(x.relu_(), 1).view(x.size(0), -1))


def u_net(m, x):
    near = m.act(m.a(x))
    far = m.b(F.max_pool2d(near, 2))
    smooth = F.interpolate(far, scale_factor=2, mode="bilinear")
    return m.c(torch.cat([near, m.up(far), F.interpolate(far, scale_factor=2), smooth], 1))


def detector(m, x):
    near = F.silu(m.a(x))
    maps = [m.b(near), m.c(F.avg_pool2d(near, 2))]
    found = torch.cat([h.permute(0, 2, 3, 1).reshape(len(h), -1, 6) for h in maps], 1)
    priors = torch.linspace(1, 2, found.shape[1] * 2).view(-1, 2)
    centres, sizes = found[..., :2] * 0.1 * priors + priors, (found[..., 2:4] * 0.2).exp() * priors
    return torch.cat([centres - sizes / 2, centres + sizes / 2, found[..., 4:].softmax(-1)], 2)


def shuffled(m, x):
    a, b = m.a(F.pad(x, (1, 1, 1, 1), "reflect")).chunk(2, 1)
    x = torch.stack([a, m.norm(b)], 2).flatten(1, 2)
    return F.pixel_shuffle(m.b(F.pad(x, (0, 1, 1, 0))), 2)


def odd_pools(m, x):
    x = F.max_pool2d(F.pad(m.a(x), (1, 0, 0, 1), value=0.5), 2, ceil_mode=True)
    return F.avg_pool2d(x, 3, 2, 1, ceil_mode=True, count_include_pad=False)


def functions(m, x):
    x = m.a((x - torch.tensor([1.0, 2, 3, 4])) / torch.tensor([2.0, 3, 4, 5]))
    parts = [F.gelu(x, approximate="tanh"), F.elu(x, 0.5), F.hardswish(x), F.softsign(x), x.cos()]
    parts += [(x.abs() + 1).log(), 2 / (x**2 + 1).sqrt(), x.erf(), 1 - x.clamp(-1, 0.5), F.glu(x)]
    parts += [torch.max(x, -x * 0.5), F.normalize(x), x.amax(1, keepdim=True), F.leaky_relu(x)]
    return torch.cat(parts, -1) * m.gain


def final_states(m, x):
    _, (h, _) = m.rnn(m.embed(x))
    return m.head(torch.cat([h[-2], h[-1]], 1))


def attention_pooling(m, x):
    steps, h = m.rnn(x)
    shares = torch.bmm(steps, h[-1].unsqueeze(2)).softmax(1)
    return (shares * steps).sum(1)


def started(m, x):
    h = m.start(x[:, 0])[None]
    steps, (_, cell) = m.rnn(x, (h, torch.zeros_like(h)))
    return steps[:, -1] + cell[0]


def looped(m, x):
    h = x.new_zeros(len(x), 4)
    for step in x.unbind(1):
        h = m.cell(step, h)
    return h


def encoder(m, x):
    length = x.shape[1]
    x = m.embed(x) * 2 + m.positions(torch.arange(length))
    return m.head(m.encoder(x, nn.Transformer.generate_square_subsequent_mask(length)).mean(1))


def written_out(m, x):
    rows, steps, _ = x.shape
    q, k, v = m.qkv(m.norm(x)).view(rows, steps, 3, 2, 3).permute(2, 0, 3, 1, 4)
    scores = (q @ k.transpose(-2, -1) / 3**0.5).masked_fill(
        torch.ones(steps, steps).tril() == 0, -np.inf
    )
    mixed = scores.softmax(-1) @ v + F.scaled_dot_product_attention(q, k, v)
    return x + mixed.transpose(1, 2).reshape(rows, steps, 6)


def vision_transformer(m, x):
    x = m.patches(x).flatten(2).transpose(1, 2)
    x = torch.cat([m.token.expand(x.shape[0], -1, -1), x], 1) + m.positions
    return m.layer(x)[:, 0]


def choices(m, x):
    x = m.a(x)
    parts = [torch.where(x > 0, x.sin(), x.exp()), x.sign() * x.abs().log1p(), F.celu(x, 0.5)]
    parts += [((x >= 0.1) & ~(x > 1) | (x <= -1)).float(), x.floor(), x.ceil(), x.round()]
    parts += [(3 * x).long().float(), x.abs() ** 1.3, x.logsumexp(1, keepdim=True)]
    parts += [x.argmax(1, keepdim=True).float(), x.min(1, keepdim=True).indices.float()]
    parts += [x.cos().gather(1, x.argmax(1, keepdim=True))]
    return torch.cat([*parts, x.relu().bool().float()], 1)


def decoded_in_place(m, x):
    y = m.a(x).permute(0, 2, 3, 1).reshape(len(x), -1, 5).sigmoid().clone()
    y[..., :2] = (y[..., :2] * 2 - 0.5 + torch.arange(y.shape[1])[:, None]) * 8
    y[..., 2:4] *= 3
    y[:, 0, 4] = 1
    return y


def filled_step_by_step(m, x):
    steps, h = torch.zeros(x.shape[0], 3, 4), x.new_zeros(x.shape[0], 4)
    for t in range(3):
        steps[:, t] = h = m.cell(x[:, t], h)
    return steps


def padded_text(m, x):
    is_word = (x != 0).unsqueeze(-1)
    steps = m.layer(m.embed(x), src_key_padding_mask=x == 0)
    return (steps * is_word).sum(1) / is_word.sum(1).clamp(min=1)


def parameter(*shape):
    return nn.Parameter(torch.ones(shape))


def conv(channels, filters, **options):
    return nn.Conv2d(channels, filters, 3, padding=1, **options)


def layer(**options):
    return nn.TransformerEncoderLayer(6, 2, 8, batch_first=True, **options)


def last_step(m, x):
    return m.head(m.rnn(x)[0][:, -1])


IMAGES = "channels", "channels"
MODELS = {
    "MNIST": Model(
        Module(mnist, a=nn.Conv2d(1, 3, 3), b=nn.Conv2d(3, 4, 3), c=nn.Linear(24, 5)),
        (10, 8, 1),
        "channels",
    ),
    "a flattened image": Model(
        Module(lambda m, x: m.a(x.view(-1, 60)), a=nn.Linear(60, 2)), (4, 5, 3), "channels"
    ),
    "a mobile block": Model(
        Module(
            residual,
            stem=conv(3, 4, stride=2),
            depthwise=conv(4, 4, groups=4),
            norm=nn.BatchNorm2d(4),
            excite=nn.Linear(4, 4),
            head=nn.Linear(4, 2),
        ),
        (8, 6, 3),
        "channels",
    ),
    "U-Net": Model(
        Module(
            u_net,
            a=conv(2, 3),
            act=nn.PReLU(3),
            b=nn.Conv2d(3, 2, 3, padding=2, dilation=2),
            up=nn.ConvTranspose2d(2, 2, 3, 2, 1, 1),
            c=conv(9, 1),
        ),
        (6, 8, 2),
        *IMAGES,
    ),
    "a detector": Model(
        Module(detector, a=conv(3, 4), b=conv(4, 12), c=conv(4, 6)), (4, 6, 3), "channels"
    ),
    "a head with its boxes last": Model(
        Module(lambda m, x: m.a(x).flatten(2), a=conv(3, 6)), (2, 3, 3), "channels"
    ),
    "shuffles": Model(
        Module(shuffled, a=nn.Conv2d(3, 8, 3), norm=nn.GroupNorm(2, 4), b=nn.Conv2d(8, 8, 2)),
        (4, 5, 3),
        *IMAGES,
    ),
    "odd pools": Model(Module(odd_pools, a=conv(2, 3)), (10, 6, 2), *IMAGES),
    "a decoder": Model(
        Module(lambda m, x: m.a(x).view(-1, 2, 3, 4).sigmoid(), a=nn.Linear(3, 24)),
        (3,),
        "",
        "channels",
    ),
    "an image that comes channels-last": Model(
        Module(lambda m, x: m.a(x.permute(0, 3, 1, 2)).amax((2, 3)), a=conv(4, 2)), (4, 4, 4)
    ),
    "Einstein sums": Model(
        Module(
            lambda m, x: torch.einsum(
                "bhd,bth->btd", torch.einsum("btc,chd->bhdt", x, m.w)[..., 1], x[..., :2]
            ),
            w=parameter(3, 2, 5),
        ),
        (4, 3),
    ),
    "a forecast along the steps": Model(
        Module(
            lambda m, x: m.a(F.avg_pool1d(x.transpose(1, 2), 3, 1, 1)).transpose(1, 2),
            a=nn.Linear(6, 4),
        ),
        (6, 3),
    ),
    "a resized signal": Model(
        nn.Sequential(nn.Conv1d(2, 3, 1), nn.Upsample(7, mode="linear")), (5, 2), *IMAGES
    ),
    "a square signal": Model(
        nn.Sequential(nn.Conv1d(5, 5, 1), nn.ConvTranspose1d(5, 2, 3, 2)), (5, 5), *IMAGES
    ),
    "a signal that the model transposes": Model(
        Module(lambda m, x: m.a(x.transpose(1, 2))[..., -1], a=nn.Conv1d(5, 3, 2)), (5, 5)
    ),
    "functions": Model(Module(functions, a=nn.Linear(4, 4), gain=parameter(51)), (4,)),
    "choices": Model(Module(choices, a=nn.Linear(4, 5)), (4,)),
    "boxes that are decoded in place": Model(
        Module(decoded_in_place, a=conv(3, 10)), (2, 3, 3), "channels"
    ),
    "an output that is filled step by step": Model(
        Module(filled_step_by_step, cell=nn.RNNCell(2, 4)), (3, 2)
    ),
    "a padding mask": Model(
        Module(padded_text, embed=nn.Embedding(4, 6), layer=layer()), (7,), tokens=4
    ),
    "transposed convolutions with groups and dilation": Model(
        nn.Sequential(
            nn.ConvTranspose2d(4, 4, 4, 2, 1, groups=4),
            nn.ConvTranspose2d(4, 6, (2, 3), (1, 3), (2, 1), (0, 2), groups=2, dilation=(1, 2)),
        ),
        (3, 2, 4),
        *IMAGES,
    ),
    "hard activations": Model(
        nn.Sequential(
            nn.Linear(4, 9), nn.Hardswish(), nn.Linear(9, 9), nn.ReLU6(), nn.Hardsigmoid()
        ),
        (4,),
    ),
    "an LSTM's last step": Model(
        Module(
            last_step, rnn=nn.LSTM(3, 4, 2, batch_first=True, dropout=0.1), head=nn.Linear(4, 2)
        ),
        (None, 3),
    ),
    "a two-way GRU's last step": Model(
        Module(
            last_step, rnn=nn.GRU(3, 4, batch_first=True, bidirectional=True), head=nn.Linear(8, 2)
        ),
        (6, 3),
    ),
    "final states": Model(
        Module(
            final_states,
            embed=nn.Embedding(11, 3),
            rnn=nn.LSTM(3, 4, 2, batch_first=True, bidirectional=True),
            head=nn.Linear(8, 2),
        ),
        (None,),
        tokens=11,
    ),
    "steps first": Model(
        Module(
            lambda m, x: m.head(m.rnn(x)[0]),
            rnn=nn.RNN(3, 4, nonlinearity="relu", bias=False),
            head=nn.Linear(4, 2),
        ),
        (None, 3),
        "steps",
        "steps",
    ),
    "attention pooling": Model(
        Module(attention_pooling, rnn=nn.GRU(3, 4, batch_first=True)), (5, 3)
    ),
    "a starting state": Model(
        Module(started, start=nn.Linear(3, 4), rnn=nn.LSTM(3, 4, batch_first=True)), (3, 3)
    ),
    "a loop over a cell": Model(Module(looped, cell=nn.GRUCell(2, 4)), (3, 2)),
    "an encoder": Model(
        Module(
            encoder,
            embed=nn.Embedding(11, 6),
            positions=nn.Embedding(40, 6),
            encoder=nn.TransformerEncoder(layer(), 2),
            head=nn.Linear(6, 2),
        ),
        (None,),
        tokens=11,
    ),
    "attention, written out": Model(
        Module(written_out, norm=nn.LayerNorm(6), qkv=nn.Linear(6, 18)), (4, 6)
    ),
    "cross-attention": Model(
        Module(
            lambda m, x: m.a(x[:, :2], x, x.tanh())[0],
            a=nn.MultiheadAttention(6, 2, batch_first=True),
        ),
        (4, 6),
    ),
    "a vision transformer": Model(
        Module(
            vision_transformer,
            patches=nn.Conv2d(3, 6, 2, 2),
            token=parameter(1, 1, 6),
            positions=parameter(1, 7, 6),
            layer=layer(activation="gelu", norm_first=True),
        ),
        (4, 6, 3),
        "channels",
    ),
}
