"""Learn to predict the next character of a text, and then write more of it.

    python examples/write_text.py TEXT [--transformer]

TEXT is a UTF-8 file, which may be gzipped. Its last tenth validates. The model is a GRU, or with
--transformer the one of nanoGPT's recipe for CPUs, by Andrej Karpathy.
"""

import argparse
import gzip
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

import brisknet as bk

CONTEXT, BATCH_SIZE, WIDTH = 64, 12, 128
BLOCKS, HEADS = 4, 4


def build_recurrent(characters: int, seed: int = 0, precision: str = "float32") -> bk.Network:
    return bk.Network(
        [bk.Embedding(characters, 32), bk.GRU(WIDTH, True), bk.Dense(characters, "softmax")],
        input_shape=(None,),
        optimizer=bk.Adam(bk.schedules.Cosine(0.01), clip_norm=1.0),
        precision=precision,
        seed=seed,
    )


def build_transformer(
    characters: int, steps: int = 2000, seed: int = 0, precision: str = "float32"
) -> bk.Network:
    """Unlike nanoGPT's, the last layer does not share its weights with the embedding."""
    random = np.random.default_rng(seed)

    def draw(rows: int, columns: int, deviation: float = 0.02) -> NDArray[Any]:
        return random.normal(0, deviation, (rows, columns))

    def dense(weights: NDArray[Any], activation: str | None = None) -> bk.Dense:
        return bk.Dense(weights.shape[1], activation, bias=False, weights=[weights])

    norm = bk.LayerNorm(bias_rate_factor=0)  # so that its bias stays 0
    small = 0.02 / np.sqrt(2 * BLOCKS)  # for the layers whose results all add up
    layers: list[Any] = [
        bk.Embedding(characters, WIDTH, weights=[draw(characters, WIDTH)]),
        bk.PositionEmbedding(CONTEXT, weights=[draw(CONTEXT, WIDTH)]),
    ]
    for _ in range(BLOCKS):
        projections = [draw(WIDTH, 3 * WIDTH), draw(WIDTH, WIDTH, small)]
        attention = bk.SelfAttention(HEADS, causal=True, bias=False, weights=projections)
        wide, narrow = dense(draw(WIDTH, 4 * WIDTH), "gelu"), dense(draw(4 * WIDTH, WIDTH, small))
        layers += [bk.Residual([norm, attention]), bk.Residual([norm, wide, narrow])]
    rate = bk.schedules.Cosine(1e-3, warmup_steps=steps // 20, final_rate=1e-4)
    return bk.Network(
        [*layers, norm, dense(draw(WIDTH, characters), "softmax")],
        input_shape=(None,),
        optimizer=bk.AdamW(rate, beta2=0.99, weight_decay=0.1, decay_biases=False, clip_norm=1.0),
        precision=precision,
        seed=seed,
    )


def write(net: bk.Network, token: int, streams: bool, seed: int) -> Iterator[int]:
    """Draw each token from the network's probabilities, and feed it back."""
    random, recent = np.random.default_rng(seed), [token]
    stream = net.stream() if streams else None
    while True:
        # A stream remembers the earlier steps. Attention has to be shown them again.
        chances = stream.step(recent[-1:])[0] if stream else net.predict([recent])[0][-1]
        recent = [*recent[1 - CONTEXT :], int(random.choice(len(chances), p=chances))]
        yield recent[-1]


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("text", type=Path)
    parser.add_argument("--transformer", action="store_true")
    parser.add_argument("--steps", type=int, default=2000)
    parser.add_argument("--length", type=int, default=400, help="how many characters to write")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument(
        "--precision", choices=["float32", "bfloat16", "float64"], default="float32"
    )
    options = parser.parse_args(argv)
    try:
        content = options.text.read_bytes()
        text = (gzip.decompress(content) if options.text.suffix == ".gz" else content).decode()
    except (OSError, UnicodeDecodeError) as error:
        parser.error(f"{error}. Name a UTF-8 text file.")
    if len(text) <= 10 * CONTEXT:
        parser.error(f"the text has {len(text)} characters. It needs more than {10 * CONTEXT}.")

    alphabet, tokens = np.unique(list(text), return_inverse=True)
    # A window's targets are its own characters, one step later.
    training, validation = (
        sliding_window_view(part, CONTEXT + 1) for part in np.split(tokens, [len(text) * 9 // 10])
    )
    drawn = np.random.default_rng(options.seed).integers(
        len(training), size=options.steps * BATCH_SIZE
    )
    training, validation = training[drawn], validation[::CONTEXT]

    if options.transformer:
        net = build_transformer(len(alphabet), options.steps, options.seed, options.precision)
    else:
        net = build_recurrent(len(alphabet), options.seed, options.precision)
    start = time.perf_counter()
    net.fit(training[:, :-1], training[:, 1:], epochs=1, batch_size=BATCH_SIZE)
    print(f"Trained for {net.steps:,} steps in {time.perf_counter() - start:.0f} s")
    print(f"Validation loss: {net.evaluate(validation[:, :-1], validation[:, 1:])['loss']:.3f}\n")

    written = write(net, tokens[0], not options.transformer, options.seed)
    print("".join(alphabet[next(written)] for _ in range(options.length)))


if __name__ == "__main__":
    main()
