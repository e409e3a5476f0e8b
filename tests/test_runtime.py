"""Instruction sets, threads, processes and signals."""

import contextlib
import itertools
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import threadpoolctl

import brisknet as bk
from support import assert_same_weights, regression, regressor, run_python

X, Y = regression()


def test_the_instruction_set_can_be_chosen():
    isa = bk.build_info()["supported_isas"][-1]
    result = run_python("import brisknet; print(brisknet.build_info()['isa'])", BRISKNET_ISA=isa)
    assert result.stdout.strip() == isa


@pytest.mark.parametrize("isa", ["sse9", "foreign"])
def test_an_impossible_instruction_set_is_refused(isa):
    cause = "no instruction set named" if isa == "sse9" else "cannot run"
    if isa == "foreign":
        isa = "avx2" if "neon" in bk.build_info()["supported_isas"] else "neon"
    assert f"{cause} '{isa}'" in run_python("import brisknet", BRISKNET_ISA=isa).stderr


def test_importing_and_training_load_nothing_heavy_and_keep_subnormals():
    result = run_python("""
        import sys
        import brisknet as bk
        bk.Network([bk.Dense(1)], 1).fit([1, 2], [1, 2])
        heavy = {"scipy", "tqdm", "sklearn", "pandas", "matplotlib", "onnx", "safetensors"}
        print(heavy & set(sys.modules), sys.float_info.min / 2 > 0)
    """)
    assert result.stdout == "set() True\n", result.stderr


def test_thread_limits():
    default = bk.get_num_threads()
    try:
        bk.set_num_threads(3)
        with threadpoolctl.threadpool_limits(1, user_api="brisknet"):
            assert bk.get_num_threads() == 1
        assert bk.get_num_threads() == 3
        with pytest.raises(ValueError, match="at least 1"):
            bk.set_num_threads(0)
    finally:
        bk.set_num_threads(None)
    assert bk.get_num_threads() == default


@pytest.mark.skipif(sys.platform != "linux", reason="needs sched_setaffinity")
@pytest.mark.parametrize(
    ("limit", "variable"),
    [("os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])", ""), ("", "1")],
)
def test_a_process_held_to_one_core_uses_one_thread(limit, variable):
    code = f"import os\n{limit}\nimport brisknet\nprint(brisknet.get_num_threads())"
    result = run_python(code, OMP_NUM_THREADS=variable)
    assert result.stdout == "1\n", result.stderr


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_predicting_many_rows_takes_memory_for_the_output_alone():
    result = run_python("""
        import pathlib, re
        import numpy as np
        import brisknet as bk

        def peak_bytes():
            status = pathlib.Path("/proc/self/status").read_text()
            return 1024 * int(re.search(r"VmHWM:\\s*(\\d+)", status)[1])

        net = bk.Network([bk.Dense(64, "relu"), bk.Dense(1)], 4)
        X = np.ones((2_000_000, 4), np.uint8)
        net.predict(X[:10_000])
        before = peak_bytes()
        outputs = net.predict(X)
        print((peak_bytes() - before) / outputs.nbytes)
    """)
    assert float(result.stdout) < 2, "the hidden layer would take 64 times the output"


def test_predictions_run_side_by_side():
    net = regressor(bk.Dense(64), bk.BatchNorm())
    batches = [X[:rows] for rows in range(1, 200)]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(net.predict, batches))
    for batch, result in zip(batches, results, strict=True):
        np.testing.assert_array_equal(result, net.predict(batch))


def test_two_networks_train_side_by_side():
    def train(seed):
        return regressor(bk.Dense(200), seed=seed).fit(X, Y, epochs=20)

    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(train, range(4))) == list(map(train, range(4)))


def test_another_thread_cannot_change_a_network_in_training():
    net = regressor()

    def intrude(run):
        with ThreadPoolExecutor(1) as pool, pytest.raises(RuntimeError, match="another thread"):
            pool.submit(net.train_on_batch, X, Y).result()

    assert net.fit(X, Y, epochs=1, callbacks=intrude) == regressor().fit(X, Y, epochs=1)


def test_predicting_during_a_fit_does_not_disturb_it():
    net, alone = regressor(), regressor()
    done = threading.Event()

    def keep_predicting():
        while not done.wait(1e-5):
            try:
                outputs = net.predict(X)
            except RuntimeError:
                continue
            assert np.isfinite(outputs).all()

    with ThreadPoolExecutor(1) as pool:
        reader = pool.submit(keep_predicting)
        try:
            net.fit(X, Y, epochs=500)
        finally:
            done.set()
        reader.result()
    alone.fit(X, Y, epochs=500)
    assert_same_weights(net, alone)


@pytest.mark.parametrize("first", [bk.Flatten(), bk.Conv2D(4, 3, padding="same")])
def test_a_prediction_never_mixes_two_sets_of_weights(first):
    layers = [first, bk.BatchNorm(), bk.Flatten(), bk.Dense(64, "tanh"), bk.Dense(1)]
    nets = [bk.Network(layers, (10, 8), seed=seed) for seed in range(3)]
    images = np.tile(X.reshape(10, 10, 8), (10, 1, 1))
    shared = nets.pop()
    weights, expected = [n.get_weights() for n in nets], [n.predict(images) for n in nets]
    shared.set_weights(weights[0])

    def keep_predicting():
        for _ in range(200):
            with contextlib.suppress(RuntimeError):
                outputs = shared.predict(images)
                assert any(np.array_equal(outputs, one) for one in expected)

    with ThreadPoolExecutor(1) as pool:
        reader = pool.submit(keep_predicting)
        for choice in itertools.cycle([0, 1]):
            shared.set_weights(weights[choice])
            np.testing.assert_array_equal(shared.predict(images), expected[choice])
            if reader.done():
                break
        reader.result()


def test_training_goes_on_after_fork():
    result = run_python("""
        import os, signal
        import numpy as np
        import brisknet as bk
        bk.set_num_threads(2)
        net = bk.Network([bk.Dense(256, "relu"), bk.Dense(256)], 256)
        X = np.ones((1024, 256))
        net.fit(X, X, epochs=2, batch_size=256)
        child = os.fork()
        signal.alarm(60)
        loss = net.fit(X, X, epochs=2, batch_size=256)["loss"][-1]
        if child:
            os.waitpid(child, 0)
        print(loss, flush=True)
    """)
    in_child, in_parent = result.stdout.split()
    assert in_child == in_parent


def test_ctrl_c_stops_an_epoch_and_leaves_a_usable_model():
    result = run_python("""
        import signal, threading, time
        import numpy as np
        import brisknet as bk
        signal.signal(signal.SIGINT, signal.default_int_handler)
        net = bk.Network([bk.Dense(512, "relu"), bk.Dense(512), bk.Dense(1)], 1)
        X = np.ones((10**6, 1))

        class Interrupter(bk.Callback):
            def on_fit_begin(self, run):
                threading.Timer(0.1, signal.raise_signal, [signal.SIGINT]).start()

        try:
            net.fit(X, X, epochs=1, batch_size=1, callbacks=Interrupter())
        except KeyboardInterrupt:
            print(net.steps < len(X), np.isfinite(net.fit(X[:9], X[:9])["loss"]).all())
    """)
    assert result.stdout == "True True\n", result.stderr
