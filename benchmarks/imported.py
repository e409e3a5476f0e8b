"""Race `from_onnx` beside ONNX Runtime and OpenVINO, on any ONNX files.

    python -m benchmarks.imported first.onnx second.onnx

Each library runs in a process of its own for each thread count, and keeps its best count. The peers
get fixed shapes. Each side gets its inputs in its own order of axes.
"""

import argparse
import math
import multiprocessing
import os
import statistics
import sys
import timeit
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx

Call = Callable[[], Any]
_REPEATS = 7


class Job(NamedTuple):
    path: Path
    rows: int
    feed: dict[str, Any]


def jobs(path: Path, batch: int) -> Iterator[Job]:
    """Yield the file's own number of rows or, if it leaves that open, one row and a batch."""
    graph, random = onnx.load(path).graph, np.random.default_rng(0)
    weights = {each.name for each in graph.initializer}
    inputs = {x.name: x.type.tensor_type for x in graph.input if x.name not in weights}
    own_rows = next(iter(inputs.values())).shape.dim[0].dim_value
    for rows in [own_rows] if own_rows > 0 else [1, batch]:
        feed = {}
        for name, declared in inputs.items():
            shape = [rows, *(extent.dim_value for extent in declared.shape.dim[1:])]
            if min(shape) < 1:
                raise SystemExit(f"{path}: give {name!r} a fixed size on each axis but the first.")
            dtype = onnx.helper.tensor_dtype_to_np_dtype(declared.elem_type)
            feed[name] = random.uniform(0, 2, shape).astype(dtype)  # as tokens, 0 and 1
        yield Job(path, rows, feed)


def _brisknet(job: Job, threads: int) -> Call:
    import brisknet

    brisknet.set_num_threads(threads)
    net = brisknet.from_onnx(job.path)
    shapes = net.input_shape
    X: Any = {}
    for name, array in job.feed.items():
        is_same = array.shape[1:] == (shapes[name] if isinstance(shapes, dict) else shapes)
        X[name] = array if is_same else np.moveaxis(array, 1, -1).copy()
    X = X if len(X) > 1 else X.popitem()[1]
    return lambda: net.predict(X)


def _onnxruntime(job: Job, threads: int) -> Call:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 4
    options.add_session_config_entry("session.set_denormal_as_zero", "1")
    model = onnx.load(job.path)
    for declared in model.graph.input:
        if declared.name in job.feed:
            declared.type.tensor_type.shape.dim[0].dim_value = job.rows
    # It would not fold weights that are also listed as inputs, as in the files of old exporters.
    fed = [declared for declared in model.graph.input if declared.name in job.feed]
    model.graph.ClearField("input")
    model.graph.input.extend(fed)
    model.ir_version = max(model.ir_version, 4)
    session = onnxruntime.InferenceSession(
        model.SerializeToString(), options, providers=["CPUExecutionProvider"]
    )
    names, feed = [output.name for output in session.get_outputs()], job.feed
    return lambda: session.run(names, feed)


def _openvino(job: Job, threads: int) -> Call:
    # Importing OpenVINO reports to its maker, unless this package seems to be missing.
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    import openvino

    core = openvino.Core()
    model = core.read_model(job.path)
    model.reshape({name: list(array.shape) for name, array in job.feed.items()})
    settings = {
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_PRECISION_HINT": "f32",
        "INFERENCE_NUM_THREADS": threads,
        "ENABLE_HYPER_THREADING": True,
    }
    request = core.compile_model(model, "CPU", settings).create_infer_request()
    feed = job.feed if len(job.feed) > 1 else next(iter(job.feed.values()))
    return lambda: request.infer(feed, share_inputs=True, share_outputs=True)


LIBRARIES = {"brisknet": _brisknet, "ONNX Runtime": _onnxruntime, "OpenVINO": _openvino}


def _time(library: str, threads: int, job: Job, seconds: float) -> float:
    """Return the median seconds per call. The first timings warm the library up."""
    timer = timeit.Timer(LIBRARIES[library](job, threads))
    count = 1
    for _ in range(3):
        count = math.ceil(count * seconds / timer.timeit(count))
    return statistics.median(timer.repeat(_REPEATS, count)) / count


def best_times(
    library: str, all_jobs: Sequence[Job], threads: Sequence[int], seconds: float
) -> list[float]:
    times = []
    for count in threads:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            times.append(
                [process.submit(_time, library, count, job, seconds).result() for job in all_jobs]
            )
    return [min(each) for each in zip(*times, strict=True)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--batch", type=int, default=32, help="rows, where a file leaves them open")
    parser.add_argument("--threads", type=int, nargs="+", default=sorted({1, os.cpu_count() or 1}))
    parser.add_argument("--seconds", type=float, default=0.1, help="of each of seven timings")
    options = parser.parse_args()
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # it reports to its maker otherwise
    all_jobs = [job for path in options.files for job in jobs(path, options.batch)]
    columns = [best_times(name, all_jobs, options.threads, options.seconds) for name in LIBRARIES]
    print(f"| µs per call | Rows | {' | '.join(LIBRARIES)} | Speed-up |\n|{'---|' * 6}")
    for job, (ours, *peers) in zip(all_jobs, zip(*columns, strict=True), strict=True):
        figures = " | ".join(f"{seconds * 1e6:,.1f}" for seconds in (ours, *peers))
        print(f"| {job.path.stem} | {job.rows} | {figures} | {min(peers) / ours:.2f}x |")


if __name__ == "__main__":
    main()
