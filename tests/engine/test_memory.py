"""Networks and data that do not fit in memory."""

import sys

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import brisknet as bk
from support import assert_same_weights, regression, regressor, run_python

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's memory limits")

# RLIMIT_DATA counts all that is allocated, natively too, but not a file that is mapped.
CAP = """
    import pathlib, re, resource
    import numpy as np
    import brisknet as bk

    def cap(spare_bytes):
        status = pathlib.Path("/proc/self/status").read_text()
        used = 1024 * int(re.search(r"VmData:\\s*(\\d+)", status)[1])
        resource.setrlimit(resource.RLIMIT_DATA, (used + spare_bytes, resource.RLIM_INFINITY))

    def fails(call):
        try:
            call()
        except MemoryError:
            return True
        return False
"""


def run_capped(code):
    result = run_python(CAP + code)
    assert (result.returncode, result.stdout) == (0, "done\n"), result.stderr


def test_a_memmap_streams_under_a_cap_of_a_quarter_of_its_size(tmp_path):
    run_capped(f"""
    from brisknet.sklearn import MLPRegressor

    bk.set_num_threads(2)  # each thread's stack counts too
    rows, path = 2**15, {str(tmp_path / "X")!r}
    y = np.arange(rows) % 2
    np.memmap(path, np.uint32, "w+", shape=(rows, 1024))[:] = 0x01010101 * y[:, None]
    cap(rows * 4096 // 4)

    def mapped(dtype, *shape):
        return np.memmap(path, dtype, "r", shape=(rows, *shape))

    assert fails(lambda: np.array(mapped("u4", 1024)[: rows // 3]))
    for X in (
        mapped("<u4", 1024),
        mapped(">u4", 1024),
        np.moveaxis(mapped("<u4", 4, 16, 16), 1, -1),
    ):
        layers = [bk.Standardize(), bk.Flatten(), bk.Dense(2, "softmax")]
        net = bk.Network(layers, X.shape[1:])
        assert net.fit(X, y, epochs=2, validation_fraction=0.1)["val_accuracy"][-1] == 1
        assert (net.predict_classes(X) == y).all()
        del net

    X = mapped(">u4", 1024)
    mlp = MLPRegressor(hidden_layer_sizes=(), max_iter=2, random_state=0).fit(X, y)
    np.testing.assert_allclose(mlp.predict(X)[:99], mlp.predict(np.array(X[:99], float)))
    print("done")
    """)


def test_running_out_of_memory_is_an_error_that_loses_nothing():
    run_capped("""
    bk.set_num_threads(1)
    X = np.ones((20_000, 4))
    narrow = bk.Network([bk.Dense(4000), bk.BatchNorm(), bk.Dense(1)], 4)
    wide = bk.Network([bk.Dense(2500), bk.Dense(2500), bk.Dense(1)], 4)
    before = [net.predict(X[:3]) for net in (narrow, wide)]
    cap(40_000_000)
    assert fails(lambda: bk.Network([bk.Dense(10_000)], 10_000))
    assert fails(lambda: narrow.fit(X, X[:, 0], batch_size=None))  # the activations
    assert fails(lambda: narrow.trace(X, X[:, 0]))
    assert fails(lambda: narrow.features(X, 0))  # the result
    assert fails(lambda: wide.fit(X[:8], X[:8, 0]))  # the optimizer's state
    for net, expected in zip((narrow, wide), before):
        np.testing.assert_array_equal(net.predict(X[:3]), expected)
    cap(400_000_000)
    assert np.isfinite(wide.train_on_batch(X[:8], X[:8, 0]))
    print("done")
    """)


def test_training_goes_on_when_no_thread_can_be_started():
    run_capped("""
    X = np.random.default_rng(0).standard_normal((256, 128))
    net, alone = (bk.Network([bk.Dense(128, "relu"), bk.Dense(128)], 128) for _ in range(2))
    bk.set_num_threads(1)
    expected = alone.fit(X, X, 2, 256)
    bk.set_num_threads(8)
    cap(4_000_000)  # less than a stack
    assert net.fit(X, X, 2, 256) == expected
    print("done")
    """)


@pytest.mark.parametrize(
    ("layers", "shape"),
    [
        ([bk.Dense(10**7)], 10**7),
        ([bk.Dense(2**31 - 1)] * 9, 2**31 - 1),
        ([bk.Dense(30_000)] * 3000, 1),
        ([bk.Conv2D(10**6, 1)] * 3, (4, 4, 1)),
        ([bk.Conv2D(10**4, 1)], (10**4, 10**4, 1)),
    ],
)
def test_a_network_beyond_any_memory_is_refused(layers, shape):
    with pytest.raises((MemoryError, ValueError), match=r"Use smaller|at most"):
        bk.Network(layers, shape)


def test_more_than_two_to_the_31_elements():
    """Overlapping windows make that many from little memory."""
    width = 2**11
    values = np.random.default_rng(0).standard_normal(2**20 + 2 * width, np.float32)
    X = np.lib.stride_tricks.sliding_window_view(values, width)
    assert X[:-99].size > 2**31
    net = bk.Network([bk.Dense(1)], width)
    np.testing.assert_allclose(net.predict(X)[-99:], net.predict(X[-99:].copy()), 1e-4, 1e-5)
    values[-1] = np.nan
    with pytest.raises(ValueError, match=f"row {len(X) - 1}, column {width - 1}"):
        net.fit(X, X[:, 0], epochs=1)


def test_values_more_than_two_to_the_32_bytes_apart(tmp_path):
    stored = np.memmap(tmp_path / "X", np.uint8, "w+", shape=(9, 2**30))  # nearly all a hole
    stored[:, :9] = np.random.default_rng(0).integers(0, 9, (9, 9))
    y = np.arange(9)
    for X in (stored[:, :9], stored[::-1, :9], stored[:, :9].T):
        net, expected = (bk.Network([bk.Dense(1)], 9) for _ in range(2))
        assert net.fit(X, y, 2, 2) == expected.fit(np.array(X), y, 2, 2)
        np.testing.assert_array_equal(net.predict(X), expected.predict(np.array(X)))


def test_parquet_batches_train_like_one_array(tmp_path):
    X, y = regression()
    path = tmp_path / "rows.parquet"
    pq.write_table(pa.table([*X.T, y], list("abcdy")), path, row_group_size=80)

    class Batches:
        def __iter__(self):
            for batch in pq.ParquetFile(path).iter_batches(40):
                yield batch.drop_columns("y"), batch["y"]

    net, whole = regressor(), regressor()
    net.fit(Batches(), batch_size=20, shuffle=False)
    whole.fit(X, y, batch_size=20, shuffle=False)
    assert_same_weights(net, whole)


def test_a_long_fit_frees_its_spare_copy_of_the_weights():
    run_capped("""
    bk.set_num_threads(1)
    net, size = bk.Network([bk.Dense(1000), bk.Dense(1)], 10_000), 40_000_000
    X, y = np.zeros((8, 10_000), np.float32), np.zeros(8)
    cap(int(3.7 * size))  # for two moments, and the weights from before the epoch
    net.fit(X[:2], y[:2], epochs=1, batch_size=1)
    assert fails(lambda: bytearray(size))
    net.fit(X, y, epochs=1, batch_size=1)
    assert not fails(lambda: bytearray(size))
    net.fit(X, y, epochs=1, batch_size=1)
    print("done")
    """)


def test_a_drop_in_reads_a_huge_column_major_array_in_place():
    run_capped("""
    from brisknet.sklearn import MLPRegressor

    bk.set_num_threads(1)
    X, y = np.zeros((2**14, 2**11 + 1), order="F"), np.zeros(2**14)
    cap(X.nbytes // 2)
    assert MLPRegressor(hidden_layer_sizes=(), max_iter=1).fit(X, y).t_ == len(X)
    print("done")
    """)
