"""Results as Markdown."""

from collections.abc import Sequence
from statistics import geometric_mean

from . import machine
from .contenders import CONTENDERS, OURS
from .race import Result, Timing


def _table(header: Sequence[str], rows: Sequence[Sequence[str]], text_columns: int = 1) -> str:
    rule = ["---"] * text_columns + ["---:"] * (len(header) - text_columns)
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, rule, *rows])


def _microseconds(seconds: float) -> str:
    return f"{seconds * 1e6:,.{1 if seconds < 100e-6 else 0}f}"


def _time(timing: Timing | None) -> str:
    return f"{_microseconds(timing.seconds)} ({timing.threads})" if timing else ""


def _ratio(value: float | None) -> str:
    return "" if value is None else f"{value:.2f}×"


def _summary(results: Sequence[Result], contender: str) -> str:
    speedups = [value for result in results if (value := result.speedup(contender))]
    if not speedups:
        return ""
    return (
        f"\n\n{contender} against the fastest peer: {_ratio(geometric_mean(speedups))} as a "
        f"geometric mean, {_ratio(min(speedups))} at worst, and behind on "
        f"{sum(value < 1 for value in speedups)} of {len(speedups)}."
    )


def _entrants(results: Sequence[Result]) -> list[str]:
    return [name for name in CONTENDERS if any(name in result.timings for result in results)]


def conditions(versions: Sequence[str], threads: Sequence[int], repeats: int, avx2: bool) -> str:
    """Say what was measured, and on what."""
    counts = f", at the best of {' or '.join(map(str, threads))} threads (in brackets)"
    return (
        f"{machine.processor()}"
        f"{', held to AVX2 but for ONNX Runtime and the products of JAX' if avx2 else ''}; "
        f"{', '.join(dict.fromkeys(versions))}. "
        f"Times are in µs, the median of {repeats} rounds{counts if all(threads) else ''}."
    )


def comparison(results: Sequence[Result], with_rows: bool = False) -> str:
    """A row per job and a column per contender."""
    entrants = _entrants(results)
    ours = [name for name in OURS if any(result.speedup(name) for result in results)]
    rows = [
        [
            result.job.net.name + (f", {result.job.rows:,}" if with_rows else ""),
            *(_time(result.best(name)) for name in entrants),
            *(_ratio(result.speedup(name)) for name in ours),
        ]
        for result in results
    ]
    label = "Network, rows" if with_rows else "Network"
    table = _table([label, *entrants, *(f"Speed-up of {name}" for name in ours)], rows)
    return table + "".join(_summary(results, name) for name in ours)


def features(results: Sequence[tuple[Result, Result]]) -> str:
    """A row per feature. Each result comes with one of the plain network, timed just before it."""
    entrants = _entrants([result for _, result in results])
    rows = []
    for plain, result in results:
        before, after = plain.best("brisknet"), result.best("brisknet")
        added = f"{after.seconds / before.seconds - 1:+.0%}" if before and after else ""
        times = [_time(result.best(name)) for name in entrants]
        rows.append([result.job.net.name, *times, added, _ratio(result.speedup("brisknet"))])
    table = _table(["Feature", *entrants, "Added to brisknet's step", "Speed-up"], rows)
    return table + _summary([result for _, result in results], "brisknet")


def threading(results: Sequence[Result]) -> str:
    """A row per network, timed at one thread and then at brisknet's default."""
    rows = []
    for result in results:
        one, default = (timing.seconds for timing in result.timings["brisknet"])
        rows.append(
            [result.job.net.name, _microseconds(one), _microseconds(default), _ratio(one / default)]
        )
    return _table(["Network", "One thread", "Default", "Speed-up"], rows)


def bfloat16(results: Sequence[tuple[Result, Result]]) -> str:
    """A row per network, from its results in float32 and in bfloat16."""
    rows = []
    for full, half in results:
        ours = half.best("brisknet")
        others = [race.best(race.fastest_peer or "") for race in (full, half)]
        ratios = [other.seconds / ours.seconds if ours and other else None for other in others]
        rows.append([full.job.net.name, *map(_time, [ours, *others]), *map(_ratio, ratios)])
    header = ["Network", "brisknet, bfloat16", "Fastest float32 peer", "PyTorch, autocast"]
    return _table([*header, "Speed-up over float32", "Speed-up over autocast"], rows)


def worst_first(results: Sequence[Result]) -> str:
    """A row per job and interface of ours, beside the job's fastest peer."""
    ours = [name for name in _entrants(results) if name in OURS]
    pairs = [(result, name) for result in results for name in ours if name in result.timings]
    rows = [
        [
            result.job.net.name,
            str(result.job.net),
            f"{name} {result.job.task}",
            result.fastest_peer or "",
            f"{result.job.net.batch:,}",
            _time(result.best(name)),
            _time(result.best(result.fastest_peer or "")),
            _ratio(result.speedup(name)),
        ]
        for result, name in sorted(pairs, key=lambda pair: pair[0].speedup(pair[1]) or 0)
    ]
    header = ["Job", "Network", "Call", "Fastest peer", "Batch", "Ours", "Peer", "Speed-up"]
    notes = [_summary(results, name) for name in ours]
    notes += [
        f"\n\n{name} failed on job {result.job.net.name}."
        for result in results
        for name in sorted(result.failed)
    ]
    return _table(header, rows, text_columns=4) + "".join(notes)
