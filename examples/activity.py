"""Tell what a person is doing from a phone's accelerometer and gyroscope.

    python examples/activity.py NPZ

NPZ holds x_train and x_test as (windows, steps, channels), y_train and y_test as class indices, and
for --validate, person_train. The recipe was made for the windows of 128 steps in the HAPT data of
Reyes-Ortiz, Anguita et al., which is not for commercial use.
"""

import argparse
import time
from pathlib import Path

import numpy as np

import brisknet as bk


def build_network(shape: tuple[int, ...], classes: int, seed: int = 0) -> bk.Network:
    layers: list[bk.layers.Layer] = [bk.Standardize()]
    for filters in (32, 48, 64):
        layers += [bk.Conv1D(filters, 5, 2, "same", bias=False), bk.BatchNorm(activation="relu")]
    return bk.Network(
        [*layers, bk.GlobalMaxPool1D(), bk.Dropout(0.2), bk.Dense(classes, "softmax")],
        input_shape=shape,
        loss=bk.CrossEntropy(label_smoothing=0.1),
        optimizer=bk.AdamW(bk.schedules.OneCycle(0.005), weight_decay=0.05),
        seed=seed,
    )


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("npz", type=Path)
    parser.add_argument("--epochs", type=int, default=16)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument(
        "--validate",
        action="store_true",
        help="to compare recipes: score on a quarter of the training people, not on the test ones",
    )
    options = parser.parse_args(argv)
    try:
        with np.load(options.npz) as data:
            X, y = data["x_train"], data["y_train"]
            if options.validate:
                # One person's windows are alike, so whole people are held out.
                people = data["person_train"]
                held = np.isin(people, np.unique(people)[options.seed % 4 :: 4])
                X, y, x_test, y_test = X[~held], y[~held], X[held], y[held]
            else:
                x_test, y_test = data["x_test"], data["y_test"]
    except (OSError, KeyError, ValueError) as error:
        parser.error(f"{error}. Name an .npz file with the arrays that --help lists.")

    net = build_network(X.shape[1:], int(y.max()) + 1, options.seed)
    start = time.perf_counter()
    net.fit(X, y, options.epochs, batch_size=64)
    print(f"Trained for {options.epochs} epochs in {time.perf_counter() - start:.0f} s")

    is_right = net.predict_classes(x_test) == y_test
    part = "Validation" if options.validate else "Test"
    print(f"{part} accuracy: {is_right.mean():.2%} of {len(y_test):,}")
    for label in np.unique(y_test):
        print(f"  activity {label}{is_right[y_test == label].mean():8.1%}")


if __name__ == "__main__":
    main()
