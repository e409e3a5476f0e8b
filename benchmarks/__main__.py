"""Race brisknet against its peers, and print the results as Markdown.

With no arguments it races the seven standard workloads.
Each thread count's figures go to standard error as they come. Run nothing else meanwhile.
"""

import argparse
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TypeAlias, TypeVar

from . import machine, report, serving
from .contenders import CONTENDERS, OURS
from .kinds import KINDS
from .nets import Dropout, Flip, Job, Net, Shift, training
from .race import Result, disagreement, race, started
from .sweep import FAMILIES, random_job
from .worker import Worker
from .workloads import FEATURES, OTHER_SHAPES, TABLE, WORKLOADS, other_shape

T = TypeVar("T")
Timer: TypeAlias = Callable[[Job], Result]

_EVERYONE = ["brisknet", "scikit-learn", "pytorch", "jax", "onnxruntime", "openvino"]
_SECTIONS: dict[str, tuple[str, Callable[[Net], Job]]] = {
    "fit": ("Training, per step", training),
    "row": ("Predicting one row", lambda net: Job(net, "predict", 1)),
    "batch": (
        "Predicting 4,096 rows or 512 images",
        lambda net: Job(net, "predict", 512 if net.is_convolutional else 4096),
    ),
}


def _by_task(
    nets: Sequence[Net],
    tasks: Sequence[str],
    time: Callable[[Job], T],
    table: Callable[[list[T]], str],
) -> Iterator[str]:
    for title, make_job in map(_SECTIONS.__getitem__, tasks):
        yield f"### {title}\n\n{table([time(make_job(net)) for net in nets])}"


def _comparison(
    nets: Sequence[Net], tasks: Sequence[str], time: Timer, picture: Path | None
) -> Iterator[str]:
    sections: list[list[Result]] = []

    def table(results: list[Result]) -> str:
        sections.append(results)
        return report.comparison(results)

    yield from _by_task(nets, tasks, time, table)
    if picture:
        from . import chart

        titles = [_SECTIONS[task][0] for task in tasks]
        chart.draw(dict(zip(titles, sections, strict=True)), picture)


def _in_both_precisions(time: Timer, job: Job) -> tuple[Result, Result]:
    return time(job), time(replace(job, bfloat16=True))


def _features(nets: Sequence[Net], time: Timer, time_ours: Timer) -> Iterator[str]:
    results = [(time_ours(training(TABLE)), time(training(net))) for net in nets]
    yield f"### Training `table` with one feature changed, per step\n\n{report.features(results)}"


def _serving(nets: Sequence[Net], options: argparse.Namespace, time: Timer) -> Iterator[str]:
    for part in options.parts:
        if results := list(map(time, serving.jobs(part, nets, options.rows))):
            yield f"### {serving.PARTS[part]}\n\n{report.comparison(results, with_rows=True)}"


def _sweep(jobs: Sequence[Job], seed: int, time: Timer) -> Iterator[str]:
    yield f"### Random jobs of seed {seed}\n\n{report.worst_first(list(map(time, jobs)))}"


def _check(nets: Sequence[Net], workers: Sequence[Worker]) -> Iterator[str]:
    """Show that the contenders train the same network: full batches leave nothing to chance."""
    for net in nets:
        layers = tuple(layer for layer in net.layers if type(layer) not in (Dropout, Flip, Shift))
        job = Job(replace(net, layers=layers, batch=16, precision="float64"), "fit", rows=16)
        able = [worker for worker in workers if worker.ask("prepare", job)]
        answers = {worker.contender: worker.ask("answer", 3) for worker in able}
        if fault := disagreement(answers, tolerance=1e-8):
            raise SystemExit(f"After three steps, {fault} on {job.net}")
        yield f"{net.name}: {', '.join(answers)} agree after three steps."


def _make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)

    def add(name: str, purpose: str, contenders: list[str]) -> argparse.ArgumentParser:
        command = commands.add_parser(
            name, help=purpose, formatter_class=argparse.ArgumentDefaultsHelpFormatter
        )
        option = command.add_argument
        option("--only", nargs="+", metavar="NAME", help="networks by name, or jobs by number")
        option("--repeats", type=int, default=3, help="rounds, of which the median counts")
        option("--seconds", type=float, default=0.06, help="the length of one measurement")
        option("--avx2", action="store_true", help="hold the contenders to AVX2")
        if contenders:
            option("--contenders", nargs="+", choices=CONTENDERS, default=contenders, help="who")
            option("--compile", action="store_true", help="add torch.compile, which starts slowly")
            option("--threads", nargs="+", type=int, default=machine.thread_counts(), help="to try")
        else:
            command.set_defaults(contenders=["brisknet"], compile=False, threads=[1, 0])
        return command

    comparisons = [
        add("workloads", "the seven standard networks", _EVERYONE),
        add("kinds", "networks beyond a plain stack", ["brisknet", *_EVERYONE[2:]]),
        add("shapes", "other shapes of the same kinds", _EVERYONE),
    ]
    served = add("serving", "prediction beside the runtimes", ["brisknet", *_EVERYONE[-2:]])
    for flag, choices in {"--parts": serving.PARTS, "--rows": serving.ROWS}.items():
        served.add_argument(flag, nargs="+", choices=choices, default=list(choices), help="to time")
    for command in (*comparisons, served):
        command.add_argument("--seed", type=int, help="draw other shapes of the same kinds")
    for command in comparisons:
        command.add_argument("--chart", type=Path, help="where to draw the speed-ups")
    for command in (
        *comparisons,
        add("bfloat16", "beside the float32 peers and PyTorch's autocast", _EVERYONE),
        add("threads", "brisknet's default thread count beside one thread", []),
    ):
        command.add_argument(
            "--tasks", nargs="+", choices=_SECTIONS, default=list(_SECTIONS), help="what to time"
        )
    add("features", "each activation, loss, optimizer and layer", ["brisknet", "pytorch"])
    sweep = add("sweep", "seeded random jobs, worst first", [*_EVERYONE, *OURS[1:]])
    sweep.set_defaults(seconds=0.02)
    sweep.add_argument("--seed", type=int, default=0, help="which jobs to draw")
    sweep.add_argument("--count", type=int, default=3 * len(FAMILIES), help="how many jobs to draw")
    # scikit-learn is left out because it scales some losses differently.
    check = add("check", "that all train the same network", ["brisknet", "pytorch", "jax"])
    check.set_defaults(threads=[1])
    return parser


def main() -> None:
    parser = _make_parser()
    options = parser.parse_args(sys.argv[1:] or ["workloads"])
    chosen_threads = [] if options.command == "threads" else options.threads
    if min(options.repeats, options.seconds, *chosen_threads) <= 0:
        parser.error("--repeats, --seconds and --threads must be positive")
    if options.command == "bfloat16" and (options.avx2 or not machine.has_bfloat16()):
        print("Skipped: bfloat16 needs the AVX-512 BF16 instructions, which this run lacks.")
        return
    jobs = []
    if options.command == "sweep":
        jobs = [random_job(options.seed, index) for index in range(options.count)]
    nets = {
        "workloads": WORKLOADS,
        "kinds": KINDS,
        "serving": WORKLOADS + KINDS,
        "shapes": OTHER_SHAPES,
        "bfloat16": [net for net in WORKLOADS if net.name in ("mnist", "table", "wide", "face")],
        "threads": WORKLOADS + OTHER_SHAPES,
        "features": FEATURES,
        "sweep": [job.net for job in jobs],
        "check": WORKLOADS + OTHER_SHAPES + FEATURES + KINDS,
    }[options.command]
    if options.only:
        names = [net.name for net in nets]
        if unknown := set(options.only) - set(names):
            parser.error(f"--only: no {', '.join(sorted(unknown))} among {', '.join(names)}")
        nets = [net for net in nets if net.name in options.only]
    if options.command != "sweep" and getattr(options, "seed", None) is not None:
        nets = [other_shape(net, options.seed) for net in nets]
        print(*(f"- {net.name}: {net}, batch {net.batch}" for net in nets), "", sep="\n")
    contenders = list(dict.fromkeys(options.contenders + ["pytorch-compiled"] * options.compile))

    with started(contenders, options.threads, options.avx2) as workers:
        timer = partial(race, repeats=options.repeats, seconds=options.seconds)
        time = partial(timer, workers)
        match options.command:
            case "check":
                print(*_check(nets, workers), sep="\n")
                return
            case "features":
                ours = [worker for worker in workers if worker.contender == "brisknet"]
                sections = _features(nets, time, partial(timer, ours))
            case "sweep":
                time = partial(time, only_close_calls=True)
                sections = _sweep([job for job in jobs if job.net in nets], options.seed, time)
            case "serving":
                sections = _serving(nets, options, time)
            case "bfloat16":
                time_both = partial(_in_both_precisions, time)
                sections = _by_task(nets, options.tasks, time_both, report.bfloat16)
            case "threads":
                sections = _by_task(nets, options.tasks, time, report.threading)
            case _:
                sections = _comparison(nets, options.tasks, time, options.chart)
        versions = [worker.ask("version") for worker in workers]
        print(report.conditions(versions, options.threads, options.repeats, options.avx2))
        for section in sections:
            print(f"\n{section}", flush=True)


if __name__ == "__main__":
    main()
