"""Time Jacobians, the blending of weights and the cookbook's PPO beside their peers.

    python -m benchmarks.derivatives [jacobian] [blend] [ppo] [--cache results.json]

Each contender runs in a process of its own, once for each number of threads, and its best time
counts. It needs Linux. PPO needs Gymnasium and Stable-Baselines3 too.
"""

import argparse
import json
import os
import re
import statistics
import subprocess
import sys
import time
import timeit
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import brisknet as bk

from . import machine

ROWS = 10_000
# The widths of the input and of each layer. The hidden layers have tanh.
JACOBIAN_NETS = [
    (8, 64, 64, 1),
    (8, 64, 64, 4),
    (32, 64, 64, 3),
    (16, 64, 64, 16),
    (3, 64, 64, 32),
    (6, 128, 128, 128, 100),
    (20, 256, 256, 256, 5),
]
BLEND_NETS = [(4, 64, 64, 2), (17, 256, 256, 6), (512, 512, 512, 10), (1024, 1024, 1024, 1024, 10)]
SHARE = 0.005
PPO_SEEDS = range(20)  # luck moves one run's time tenfold
COOKBOOK = Path(__file__).parents[1] / "docs/cookbook.md"

Times = Iterator[tuple[str, float]]


def perceptron(widths: Sequence[int], seed: int = 0) -> bk.Network:
    layers = [bk.Dense(width, "tanh") for width in widths[1:-1]] + [bk.Dense(widths[-1])]
    return bk.Network(layers, widths[0], seed=seed)


def label(widths: Sequence[int]) -> str:
    return "-".join(map(str, widths))


def seconds(call: Callable[[], Any], budget: float = 0.15) -> float:
    """Return the median of some timings that take about `budget` together, after a warm-up."""
    call()
    number = max(int(budget / 5 / timeit.timeit(call, number=1)), 1)
    return statistics.median(timeit.repeat(call, number=number, repeat=5)) / number


# Jacobians. A peer's function takes (weights, X), and returns a call for each of its modes.


def _forward(tanh: Callable[[Any], Any], weights: Sequence[Any], x: Any) -> Any:
    for W, b in zip(weights[:-2:2], weights[1:-2:2], strict=True):
        x = tanh(x @ W + b)
    return x @ weights[-2] + weights[-1]


def _modes(library: Any, widths: Sequence[int]) -> list[Any]:
    """Leave out a mode that would take over four times the passes of the other."""
    passes = {library.jacfwd: widths[0], library.jacrev: widths[-1]}
    return [mode for mode, count in passes.items() if count <= 4 * min(passes.values())]


def _torch_jacobians(weights: Sequence[Any], X: Any, widths: Sequence[int]) -> Iterator[Any]:
    import torch

    forward = partial(_forward, torch.tanh, list(map(torch.from_numpy, weights)))
    for mode in _modes(torch.func, widths):
        yield partial(torch.vmap(mode(forward)), torch.from_numpy(X))


def _jax_jacobians(weights: Sequence[Any], X: Any, widths: Sequence[int]) -> Iterator[Any]:
    import jax

    arguments = jax.device_put((weights, X))
    for mode in _modes(jax, widths):
        compiled = jax.jit(jax.vmap(mode(partial(_forward, jax.numpy.tanh), 1), (None, 0)))
        yield lambda compiled=compiled: compiled(*arguments).block_until_ready()


def jacobian(contender: str) -> Times:
    for widths in JACOBIAN_NETS:
        net = perceptron(widths)
        X = np.random.default_rng(0).standard_normal((ROWS, widths[0]), np.float32)
        calls = [partial(net.jacobian, X)]
        if contender != "brisknet":
            peer = _jax_jacobians if contender == "JAX" else _torch_jacobians
            calls = list(peer(net.get_weights(), X, widths))
            for call in calls:
                np.testing.assert_allclose(call()[:100], net.jacobian(X[:100]), atol=1e-5)
        yield label(widths), min(map(seconds, calls))


def blend(contender: str) -> Times:
    for widths in BLEND_NETS:
        target, source = perceptron(widths), perceptron(widths, seed=1)
        call = partial(target.blend_weights, source, SHARE)
        if contender == "PyTorch":
            import torch

            lists = [list(map(torch.tensor, net.get_weights())) for net in (target, source)]
            call = partial(torch._foreach_lerp_, *lists, SHARE)
        yield label(widths), seconds(call)


# PPO. Both sides stop once the best-rated actions keep the pole up for 500 steps.


def _recipe(seed: int) -> str:
    code = re.findall(r"```python\n(.*?)```", COOKBOOK.read_text("utf-8"), re.S)[0]
    code, count = re.subn(r"^seed = 0$", f"seed = {seed}", code, flags=re.M)
    assert count == 1, "the recipe must set its seed on a line of its own"
    return code


def _stable_baselines(recipe: dict[str, Any], seed: int) -> None:
    """Train with the settings and the test of a recipe that has been run."""
    from stable_baselines3 import PPO
    from stable_baselines3.common.env_util import make_vec_env

    class Greedy:
        def predict(self, states: Any) -> Any:
            return np.eye(2)[agent.predict(states, deterministic=True)[0]]

    batch = recipe["games"].num_envs * recipe["horizon"]
    agent = PPO(
        "MlpPolicy",  # an actor and a critic, each with two tanh layers of 64
        make_vec_env("CartPole-v1", recipe["games"].num_envs, seed),
        learning_rate=recipe["optimizer"].learning_rate,
        max_grad_norm=recipe["optimizer"].clip_norm,
        n_steps=recipe["horizon"],
        batch_size=batch,
        n_epochs=recipe["epochs"],
        gamma=recipe["discount"],
        gae_lambda=recipe["smoothing"],
        clip_range=recipe["clip"],
        seed=seed,
        device="cpu",
    )
    for _ in range(200):
        agent.learn(batch, reset_num_timesteps=False)
        if recipe["play"](Greedy()) == 500:
            return
    raise AssertionError("Stable-Baselines3 has not reached 500")


def ppo(contender: str) -> Times:
    recipe: dict[str, Any] = {}
    exec(_recipe(0), recipe)  # which also takes the imports out of the timings
    if contender != "brisknet":
        import stable_baselines3  # noqa: F401
        import torch._dynamo  # noqa: F401 (its optimizers import this at their first use)
    times = []
    for seed in PPO_SEEDS:
        start = time.perf_counter()
        if contender == "brisknet":
            exec(_recipe(seed), {})
        else:
            _stable_baselines(recipe, seed)
        times.append(time.perf_counter() - start)
    yield from {"mean": statistics.mean(times), "median": statistics.median(times)}.items()


# Each race has a function, its peers, and the unit of its table.
RACES: dict[str, tuple[Callable[[str], Times], list[str], tuple[str, float]]] = {
    "jacobian": (jacobian, ["PyTorch", "JAX"], ("ms", 1e3)),
    "blend": (blend, ["PyTorch"], ("µs", 1e6)),
    "ppo": (ppo, ["Stable-Baselines3"], ("ms", 1e3)),
}


def work(race: str, contender: str, threads: str) -> None:
    # JAX has no setting for its threads, but counts the cores that it may use.
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: int(threads)])
    bk.set_num_threads(int(threads))
    print(json.dumps(dict(RACES[race][0](contender))))


def measure(race: str, contender: str, threads: int, cache: Path | None) -> dict[str, float]:
    known = json.loads(cache.read_text()) if cache and cache.exists() else {}
    if (key := f"{race} {contender} {threads}") not in known:
        command = [sys.executable, "-m", __spec__.name, "--work", race, contender, str(threads)]
        environment = os.environ | {"OMP_NUM_THREADS": str(threads)}
        known[key] = json.loads(subprocess.check_output(command, env=environment))
        if cache and contender != "brisknet":
            cache.write_text(json.dumps(known))
    return dict(known[key])


def report(race: str, counts: Sequence[int], cache: Path | None) -> None:
    _, peers, (unit, factor) = RACES[race]
    contenders = ["brisknet", *peers]
    times = {c: {count: measure(race, c, count, cache) for count in counts} for c in contenders}
    print(f"\n| {race}, in {unit} | {' | '.join(contenders)} | Speed-up |")
    print("|---|" + "---:|" * (len(contenders) + 1))
    for case in times["brisknet"][counts[0]]:
        best = [min((own[case], count) for count, own in times[c].items()) for c in contenders]
        cells = [
            f"{value * factor:,.{1 if value * factor < 100 else 0}f} ({count})"
            for value, count in best
        ]
        print(f"| {case} | {' | '.join(cells)} | {min(best[1:])[0] / best[0][0]:.1f}× |")


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("races", nargs="*", help=f"any of {', '.join(RACES)}; by default all")
    parser.add_argument("--threads", type=int, nargs="+", default=machine.thread_counts())
    parser.add_argument("--cache", type=Path, help="a file that keeps the peers' times")
    parser.add_argument("--work", nargs=3, help=argparse.SUPPRESS)
    options = parser.parse_args(arguments)
    if options.work:
        return work(*options.work)
    if unknown := set(options.races) - set(RACES):
        parser.error(f"there is no race {unknown.pop()!r}")
    for race in options.races or RACES:
        report(race, options.threads, options.cache)
    print(f"\n{machine.processor()}")


if __name__ == "__main__":
    main()
