"""Trains with the unpacked wheel in FOLDER/site, and opens what other CPUs saved in FOLDER.

python train_here.py FOLDER [THE INSTRUCTION SET THAT MUST BE CHOSEN]
"""

import sys
import warnings
from pathlib import Path

import numpy as np

import brisknet as bk

folder, isa = Path(sys.argv[1]), bk.build_info()["isa"]
assert Path(bk.__file__).is_relative_to(folder), f"{bk.__file__} is not the wheel's"
assert sys.argv[2:] in ([], [isa]), f"{isa} was chosen"
assert sys.float_info.min / 2 > 0, "the import turned subnormal numbers off"
warnings.filterwarnings("ignore", 'precision="bfloat16" needs')

y = np.arange(48) % 2
X = np.random.default_rng(0).standard_normal((48, 6, 6, 8)) + y[:, None, None, None]
layers = [bk.Conv2D(8, 3, activation="relu"), bk.MaxPool2D(), bk.BatchNorm(), bk.Flatten()]
layers += [bk.Dense(20, "gelu"), bk.Dense(2, "softmax")]

for precision, tolerance in (("float32", 1e-5), ("float64", 1e-12), ("bfloat16", 2e-2)):
    net = bk.Network(layers, X.shape[1:], optimizer=bk.Adam(0.01), precision=precision)
    net.fit(X, y, epochs=8, batch_size=16)
    assert net.evaluate(X, y)["accuracy"] > 0.95
    net.save(folder / f"{isa}.{precision}.model")
    np.save(folder / f"{isa}.{precision}.npy", net.predict(X))
    saved = sorted(folder.glob(f"*.{precision}.model"))
    for path in saved:
        expected = np.load(path.with_suffix(".npy"))
        np.testing.assert_allclose(bk.load(path).predict(X), expected, atol=tolerance)
print(f"{isa}: trained, and opened the models of", *(path.name.split(".")[0] for path in saved))
