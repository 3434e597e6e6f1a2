"""What a rule concludes from a scene, and the words that rules share."""

from collections.abc import Sequence
from typing import NamedTuple

from gpuprof.analysis.postmortem.result import Cause, Confidence
from gpuprof.analysis.postmortem.scene import Rise, Scene
from gpuprof.analysis.postmortem.watch import Fate, Holder
from gpuprof.analysis.split import Split
from gpuprof.analysis.wording import name_of, span_text
from gpuprof.model.sizes import size_text
from gpuprof.model.times import SECOND

READ_THE_LOG = "Give the job's own output to 'gpuprof why --log FILE'."
USE_RUN = "Start it with 'gpuprof run -- COMMAND' next time, to record how it exits."


class Verdict(NamedTuple):
    cause: Cause
    confidence: Confidence
    summary: str
    evidence: Sequence[str]
    advice: Sequence[str]
    culprit: Holder | None = None
    harmless: bool = False
    began: int | None = None
    """When the trouble began, so that the timeline shows it."""
    requested_bytes: int | None = None
    split: Split | None = None


def pid_of(holder: Holder) -> str:
    return f"PID {holder.process.pid}"


def subject_of(scene: Scene) -> str:
    return "The GPU" if scene.victim is None else name_of(scene.victim.process)


def fullness(scene: Scene) -> str:
    total = size_text(scene.mark.device.total_bytes)
    return f"At its fullest the GPU had {size_text(scene.free)} free, of {total}."


def before_end(scene: Scene, time: int) -> str:
    ahead = scene.time - time
    if ahead < SECOND // 2:
        return "at the end" if ahead <= 0 else "just before the end"
    return f"{span_text(ahead)} {'earlier' if scene.fate is Fate.RUNNING else 'before the end'}"


def growth_text(scene: Scene, rise: Rise) -> str:
    grew = f"{pid_of(rise.holder)} grew by {size_text(rise.size)}"
    when = before_end(scene, rise.reached_at)
    if rise.took < SECOND:
        return f"{grew}, {when}."
    return f"{grew} over {span_text(rise.took)}, ending {when}."


def push_text(scene: Scene, push: Rise) -> str:
    if not push.arrived:
        return growth_text(scene, push)
    when = before_end(scene, push.holder.first)
    return f"{pid_of(push.holder)} arrived {when}, and took {size_text(push.size)}."
