"""A training loop that runs on request."""

import statistics
import subprocess
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from benchmarks.kit.bench import PROGRAMS, ROOT, Bench
from benchmarks.kit.figure import Figure

TURN_SECONDS = 0.25


class Turn(NamedTuple):
    steps_per_second: float
    share_in_probe: float


class Trainer:
    """It is warm by the time that it is made."""

    def __init__(self, bench: Bench, python: Sequence[object], env: Mapping[str, str]) -> None:
        self._process = bench.start(
            [*python, PROGRAMS / "train.py"],
            {**env, "PYTHONPATH": str(ROOT)},  # for gpuprof.span
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            text=True,
        )
        bench.callback(self._process.communicate)
        for _ in range(2):
            self.train(0.5)

    def train(self, seconds: float, *words: str) -> Turn:
        print(seconds, *words, file=self._process.stdin, flush=True)
        if not (answer := self._process.stdout.readline()):
            raise RuntimeError("the training loop ended early")
        return Turn(*map(float, answer.split()))


def steps_lost(
    bench: Bench, what: str, turn: Callable[[bool], Turn], at_most: float | None = None
) -> Figure:
    """`turn` trains briefly, with or without the thing that is measured."""
    losses = []
    for _ in range(bench.scaled(50, least=3)):
        # In this order a steady drift favours neither.
        a, b, c, d = (turn(active).steps_per_second for active in (True, False, False, True))
        losses.append(200 * (b + c - a - d) / (a + b + c + d))
    note = f"standard error {statistics.stdev(losses) / len(losses) ** 0.5:.1f} points"
    loss = statistics.mean(losses)
    return Figure(f"  steps lost to {what}", loss, "%", at_most=at_most, note=note)
