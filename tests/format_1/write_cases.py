"""How the files in cases/ were written. It runs only on release 0.1.0, and need never run again."""

from pathlib import Path

import numpy as np

import brisknet as bk

FOLDER = Path(__file__).parent / "cases"

# The layers, the input's shape and further arguments.
CASES = {
    "scaled": (
        [bk.Standardize(), bk.Dense(3, "tanh"), bk.Dropout(0.2), bk.Dense(2)],
        3,
        {"scale_targets": True, "optimizer": bk.Adam(bk.schedules.Cosine(0.05))},
    ),
    "shifted_grey_image": (
        [
            bk.Standardize(),
            bk.RandomShift(1),
            bk.RandomFlip(),
            bk.Flatten(),
            bk.Dense(2, "softmax"),
        ],
        (4, 3),
        {"optimizer": bk.RMSprop(0.01, momentum=0.5)},
    ),
    "standardized_codes": (
        [bk.Standardize(), bk.CategoryEmbedding(3, 2), bk.Dense(1)],
        2,
        {"optimizer": bk.AdamW(0.05), "scale_targets": True},
    ),
    "embeddings": (
        [
            bk.CategoryEmbedding(3, 2),
            bk.PiecewiseEmbedding(1, 1, 3),
            bk.PeriodicEmbedding(1, 1, 2),
            bk.Scale(trainable=False),
            bk.Blend("mish"),
            bk.Dense(1, "softplus"),
        ],
        2,
        {"optimizer": bk.Adam(0.05), "scale_targets": True, "precision": "float64"},
    ),
    "image_output": (
        [bk.Conv2D(2, 2), bk.BatchNorm(activation="tanh"), bk.Conv2D(2, 1)],
        (3, 4),
        {"optimizer": bk.SGD(0.05, 0.9), "scale_targets": True, "l2": 0.01},
    ),
    "plain_signal": (
        [bk.Standardize(), bk.Conv1D(2, 3, activation="tanh"), bk.GlobalAvgPool1D(), bk.Dense(1)],
        5,
        {"optimizer": bk.LBFGS(), "precision": "float64", "loss": bk.Huber(50)},
    ),
}

if __name__ == "__main__":
    random, stored = np.random.default_rng(0), {}
    FOLDER.mkdir()
    for name, (layers, shape, options) in CASES.items():
        net = bk.Network(layers, shape, **options)
        X = random.normal(3, 2, (12, *net.input_shape)).astype(np.float32)
        if any(isinstance(layer, bk.CategoryEmbedding) for layer in layers):
            X[:, -1] = np.arange(12) % 3  # their mean is 1, which Standardize turns into the code 0
        y = random.uniform(50, 150, net.predict(X).shape).astype(np.float32)
        y = y.argmax(axis=1) if net.loss == "cross_entropy" else y
        # Two epochs of four, so that the file holds a schedule in mid-course.
        net.fit(X, y, 4, 4, callbacks=lambda run: run.stop() if run.epoch == 1 else None)
        net.save(FOLDER / f"{name}.safetensors")
        before = net.predict(X)
        losses = net.fit(X, y, 2, 4)["loss"]
        weights = np.concatenate([array.ravel() for array in net.get_weights()])
        parts = {"X": X, "y": y, "before": before, "losses": losses, "weights": weights}
        stored |= {f"{name}_{part}": array for part, array in parts.items()}
    np.savez_compressed(FOLDER / "expected.npz", **stored)
