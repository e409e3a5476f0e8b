import gzip
import os
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, settings

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # ONNX Runtime reports to its maker otherwise

settings.register_profile(
    "repeatable",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=50,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("repeatable")


@pytest.fixture(scope="session")
def data_dir():
    """The folder of public data sets that BRISKNET_DATA names."""
    folder = os.environ.get("BRISKNET_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("set BRISKNET_DATA to the folder of public data sets")
    return Path(folder)


@pytest.fixture(scope="session")
def fashion_mnist():
    """Zalando Research's Fashion-MNIST as uint8: x_train, y_train, x_test, y_test."""
    folder = Path("/usr/share/datasets/fashion-mnist")
    if not folder.is_dir():
        pytest.skip("install Debian's dataset-fashion-mnist")

    def read(name, header):
        return np.frombuffer(gzip.decompress((folder / name).read_bytes()), np.uint8, offset=header)

    arrays = []
    for part in ("train", "t10k"):
        arrays.append(read(f"{part}-images-idx3-ubyte.gz", 16).reshape(-1, 28, 28))
        arrays.append(read(f"{part}-labels-idx1-ubyte.gz", 8))
    return tuple(arrays)
