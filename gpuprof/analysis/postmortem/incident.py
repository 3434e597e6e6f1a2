"""One failure often ends several processes. This tells which belong together, and who was first."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from gpuprof.analysis.devices import device_key
from gpuprof.analysis.postmortem.explain import explain
from gpuprof.analysis.postmortem.kinship import same_job
from gpuprof.analysis.postmortem.result import PostMortem
from gpuprof.analysis.postmortem.scene import TOGETHER, Scene
from gpuprof.analysis.postmortem.survey import Lead
from gpuprof.analysis.wording import span_text
from gpuprof.model.snapshot import Process
from gpuprof.model.times import MINUTE

JOB_SPAN = 11 * MINUTE
"""How long ranks may wait for a dead one: PyTorch's NCCL timeout, and a little more."""


class Case(NamedTuple):
    """The post-mortem of one process."""

    post_mortem: PostMortem
    process: Process
    device: str
    first: int
    time: int

    @classmethod
    def of(cls, scene: Scene, *, with_timeline: bool = True) -> "Case":
        assert scene.victim is not None
        post_mortem = explain(scene, with_timeline=with_timeline)
        device = device_key(scene.watch.device)
        return cls(post_mortem, scene.victim.process, device, scene.victim.first, scene.time)

    def is_peer_of(self, other: "Case") -> bool:
        """They were of one job, and ran side by side: a restart is another matter."""
        overlap = max(self.first, other.first) < min(self.time, other.time)
        same_host = self.post_mortem.host == other.post_mortem.host
        in_time = overlap and abs(self.time - other.time) <= JOB_SPAN
        return in_time and same_job(self.process, other.process, same_host=same_host)

    def left_with(self, other: "Case") -> bool:
        same_place = (self.post_mortem.host, self.device) == (other.post_mortem.host, other.device)
        overlap = max(self.first, other.first) < min(self.time, other.time)
        return same_place and overlap and abs(self.time - other.time) <= TOGETHER


def first_to_fail(cases: Iterable[Case]) -> Case:
    """Those that merely followed it have no cause of their own."""

    def order(case: Case) -> tuple[bool, bool, int, int, int]:
        found = case.post_mortem
        doubt = ("high", "medium", "low").index(found.confidence)
        free = (found.device and found.device.free_bytes) or 0
        return not found.found_cause, found.harmless, case.time, doubt, free

    return min(cases, key=order)


def with_followers(first: Case, leads: Sequence[Lead]) -> PostMortem:
    found = first.post_mortem
    others = {
        (lead.host, lead.process.pid): lead.time
        for lead in leads
        if lead.process and (lead.process.start_micros or 0) < first.time  # and no later step
    }
    others.pop((found.host, first.process.pid), None)
    if not others or found.harmless:
        return found
    count = f"{len(others)} more of its job's processes ended"
    delay = max(others.values()) - first.time
    note = f"{count} in the next {span_text(delay)}." if delay else f"{count} with it."
    return replace(found, evidence=(*found.evidence, note))


def pointing_to_later(found: PostMortem, case: Case, doubtful: Iterable[Case]) -> PostMortem:
    """An older failure with a cause must not hide the one that the user may have in mind."""
    later = (one for one in doubtful if one.time > case.time and not one.is_peer_of(case))
    if not found.found_cause or (other := next(later, None)) is None:
        return found
    note = f"A later ending has no clear cause: see 'gpuprof why --pid {other.process.pid}'."
    return replace(found, advice=(*found.advice, note))
