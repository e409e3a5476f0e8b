"""The accuracies that docs/sequences.md states, each from one seed."""

import re
import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import brisknet as bk
from brisknet.reference.randomness import shuffled

EXAMPLES = Path(__file__).parents[2] / "examples"


def vowel_accuracy(folder, seed):
    table = pd.read_csv(folder / "japanese_vowels.csv.gz")

    def read(part):
        series = [steps for _, steps in table[table.part == part].groupby("series")]
        return [steps.loc[:, "c0":] for steps in series], [
            steps.speaker.iloc[0] for steps in series
        ]

    block = [bk.Conv1D(64, 3, padding="same"), bk.BatchNorm(activation="relu")]
    net = bk.Network(
        [bk.Standardize(), *block, *block, bk.GlobalAvgPool1D(), bk.Dense(9, "softmax")],
        (None, 12),
        loss=bk.CrossEntropy(0.1),
        optimizer=bk.AdamW(bk.schedules.OneCycle(0.01)),
        seed=seed,
    )
    net.fit(*read("train"), epochs=30, batch_size=16)
    return net.evaluate(*read("test"))["accuracy"]


def sentiment_accuracies(folder, seed):
    """Return ours and PyTorch's, from the same starting weights and the same batches."""
    torch = pytest.importorskip("torch")
    table = pd.read_csv(folder / "sst2.csv.gz")
    words, train, test = table.text.str.split(), table.part == "train", table.part == "test"
    counts = words[train].explode().value_counts()
    tokens = {word: i for i, word in enumerate(sorted(counts.index[counts > 1]), 1)}
    X, y = words.map(lambda text: [tokens.get(word, 0) for word in text]), table.label
    layers = [bk.Embedding(len(tokens) + 1, 32), bk.LSTM(32, True, True), bk.GlobalAvgPool1D()]
    net = bk.Network([*layers, bk.Dense(2, "softmax")], (None,), optimizer=bk.Adam(2e-3), seed=seed)

    nn = torch.nn
    modules = (
        nn.Embedding(len(tokens) + 1, 32),
        nn.LSTM(32, 32, bidirectional=True),
        nn.Linear(64, 2),
    )
    parameters = [parameter for module in modules for parameter in module.parameters()]
    for i, (parameter, array) in enumerate(zip(parameters, net.get_weights(), strict=True)):
        parameter.data.copy_(torch.from_numpy(array.T if i else array))

    def logits(sentences):
        packed = nn.utils.rnn.pack_sequence(list(map(torch.tensor, sentences)), False)
        steps, _ = modules[1](packed._replace(data=modules[0](packed.data)))
        steps, lengths = nn.utils.rnn.pad_packed_sequence(steps)
        return modules[2](steps.sum(0) / lengths[:, None])

    optimizer, order = torch.optim.Adam(parameters, 2e-3), shuffled(train.sum(), seed, 0)
    for rows in np.split(table.index[train].to_numpy()[order], range(64, len(order), 64)):
        optimizer.zero_grad()
        nn.functional.cross_entropy(logits(X[rows]), torch.tensor(list(y[rows]))).backward()
        optimizer.step()
    with torch.no_grad():
        theirs = np.mean(logits(X[test]).argmax(1).numpy() == y[test])
    net.fit(X[train], y[train], epochs=1, batch_size=64)
    return net.evaluate(X[test], y[test])["accuracy"], theirs


def test_vowels_at_their_true_lengths(data_dir):
    assert vowel_accuracy(data_dir / "sequences", seed=0) >= 0.97


def test_sentiment_as_in_pytorch(data_dir):
    ours, theirs = sentiment_accuracies(data_dir / "sequences", seed=0)
    assert ours >= max(theirs - 0.002, 0.78)  # rounding may turn a sentence or two


def test_activity(data_dir, capsys):
    """Seeds give 93.5% to 94.7%, and another CPU's rounding acts like another seed."""
    runpy.run_path(str(EXAMPLES / "activity.py"))["main"](
        [str(data_dir / "sequences/activity.npz")]
    )
    assert float(re.search(r"Test accuracy: ([\d.]+)", capsys.readouterr().out)[1]) >= 93
