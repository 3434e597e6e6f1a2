"""Rules for endings that an event explains: a GPU fault, a kill for host RAM, or an exit."""

import signal

from gpuprof.analysis.devices import ROOMY
from gpuprof.analysis.postmortem.scene import LATE_NEWS, Scene, TimedEvent
from gpuprof.analysis.postmortem.verdict import Verdict, before_end, fullness, subject_of
from gpuprof.analysis.postmortem.watch import Fate, Holder
from gpuprof.model.snapshot import Event
from gpuprof.model.times import SECOND, iso

# The driver cleaning up after any killed process, and errors that it has corrected or contained.
_HARMLESS_XIDS = (45, 63, 92)
_PROGRAM_XIDS = (13, 31, 43)
_STOP_SIGNALS = (signal.SIGHUP, signal.SIGINT, signal.SIGTERM)
_SHELL_SIGNAL_BASE = 128
_START_TIME_ERROR = 2 * SECOND  # the kernel gives its boot time in whole seconds


def is_trouble(event: Event) -> bool:
    if event.kind == "xid":
        return event.code not in _HARMLESS_XIDS
    return event.kind == "oom_kill" or (event.kind == "exit" and bool(event.code))


def by_signals(scene: Scene) -> Verdict | None:
    code = _exit_code(scene)
    if code == 0 and not _hides_a_failure(scene):
        return _not_a_failure(scene, "ended normally")
    if verdict := _host_memory(scene) or _gpu_fault(scene):
        return verdict
    if _signal_of(code) in _STOP_SIGNALS:
        return _not_a_failure(scene, "was told to stop")
    if _signal_of(code) == signal.SIGKILL:
        return _killed(scene)
    return None


def exit_evidence(scene: Scene) -> list[str]:
    code, evidence = _exit_code(scene), []
    if (number := _signal_of(code)) is not None:
        evidence.append(f"The command was ended by {number.name}.")
    elif code == 0 and _hides_a_failure(scene):
        evidence.append("The command went on, and exited with status 0.")
    elif code is not None:
        evidence.append(f"The command exited with status {code}.")
    if scene.uncaught is not None and scene.failure is None:
        lack = "a lack of" if scene.died_of_memory else "no lack of GPU"
        evidence.append(f"The error that ended it names {lack} memory.")
    return evidence


def survival_evidence(scene: Scene) -> list[str]:
    if (failure := scene.last_failure) is None:
        return []
    return [
        f"It outlived a failed allocation {before_end(scene, failure.time)}: see "
        f"'gpuprof why --at {iso(failure.time)}'."
    ]


def has_failed(scene: Scene) -> bool:
    return any((_exit_code(scene), scene.failure, scene.told, scene.uncaught))


def _hides_a_failure(scene: Scene) -> bool:
    """A script's status is that of its last line, whatever became of those before."""
    if scene.victim is None or scene.uncaught is None:
        return False
    own = "exit", scene.victim.process.pid
    return all((event.kind, event.pid) != own for _, event, _ in scene.events)


def _host_memory(scene: Scene) -> Verdict | None:
    pids = {None, *(h.process.pid for h in scene.watch.holders() if scene.in_job(h.process))}
    if scene.victim is not None:
        pids.add(scene.victim.process.parent_pid)
    for time, event, _ in scene.events:
        if event.kind == "oom_kill" and (event.pid in pids or _is_about_the_device(scene, event)):
            who = "A process" if scene.victim is None else subject_of(scene)
            return Verdict(
                "host_memory",
                "high" if scene.fate is Fate.ENDED else "medium",
                f"{who} ran out of host RAM, not GPU memory.",
                [f"The kernel's OOM killer struck in its cgroup {before_end(scene, time)}."],
                [
                    "Ask for more RAM (Slurm's --mem, a pod's memory limit), or use less: "
                    "fewer data loader workers, less prefetching."
                ],
            )
    return None


def _gpu_fault(scene: Scene) -> Verdict | None:
    for time, event, _ in scene.events:
        if event.kind == "xid" and is_trouble(event) and _is_about(scene, event):
            evidence = [f"The driver reported Xid {event.code} {before_end(scene, time)}."]
            advice = (
                f"Look up Xid {event.code} in dmesg. If it recurs, take the GPU out of service."
            )
            if event.code in _PROGRAM_XIDS:
                advice = (
                    f"Xid {event.code} is most often a bad memory access in a kernel: "
                    "rerun under compute-sanitizer."
                )
            if scene.victim is None:
                return Verdict("gpu_fault", "low", "The GPU reported a fault.", evidence, [advice])
            summary = f"{subject_of(scene)} hit a GPU fault, not a lack of memory."
            sure = not scene.neighbours or event.code not in _PROGRAM_XIDS
            return Verdict("gpu_fault", "high" if sure else "medium", summary, evidence, [advice])
    return None


def _not_a_failure(scene: Scene, what: str) -> Verdict:
    who = "The command" if scene.victim is None else subject_of(scene)
    return Verdict("none", "high", f"{who} {what}.", [], [], harmless=True)


def _killed(scene: Scene) -> Verdict:
    who = "The command" if scene.victim is None else subject_of(scene)
    roomy = scene.measured and scene.free > scene.share(ROOMY)
    return Verdict(
        "none" if roomy else "unknown",
        "high" if roomy else "low",
        f"{who} was killed from outside.",
        ["A lack of GPU memory raises an error, and kills nothing."]
        + [fullness(scene)] * scene.measured,
        ["Suspect host RAM or a time limit: search dmesg for 'oom', and ask the scheduler."],
    )


def _exit_code(scene: Scene) -> int | None:
    exits = [timed for timed in scene.events if timed.event.kind == "exit"]
    if (victim := scene.victim) is None:
        return exits[-1].event.code if exits else None
    if scene.fate is Fate.RUNNING:
        return None
    links = [
        (link, abs(timed.time - scene.time), timed.event.code)
        for timed in exits
        if timed.time > victim.first and (link := _link(scene, victim, timed)) is not None
    ]
    return min(links, key=lambda found: found[:2])[2] if links else None


def _link(scene: Scene, victim: Holder, exit: TimedEvent) -> int | None:
    """How this exit is the victim's, the surest first. Its command may be several levels up."""
    holders = [h for watch in scene.host.devices.values() for h in watch.holders()]
    kin = [h for h in holders if exit.event.pid in (h.process.pid, h.process.parent_pid)]
    if victim in kin:
        return 0
    # One job can run commands one after another.
    beside = (h for h in kin if h.first <= scene.time and h.left >= victim.first)
    if any(scene.in_job(holder.process) for holder in beside):
        return 1
    # With no link by PID, it must have come during the run, and be the only job that left then.
    left = [holder for holder in holders if abs(holder.left - exit.time) <= LATE_NEWS]
    alone = victim in left and all(scene.in_job(holder.process) for holder in left)
    started = (victim.process.start_micros or victim.first) + _START_TIME_ERROR
    return 2 if alone and not kin and started >= exit.watched_since else None


def _signal_of(code: int | None) -> signal.Signals | None:
    """A shell, or a launcher, passes a child's signal on as a status."""
    number = -code if code and code < 0 else (code or 0) - _SHELL_SIGNAL_BASE
    return next((known for known in signal.Signals if known == number), None)


def _is_about(scene: Scene, event: Event) -> bool:
    return event.uuid in (None, scene.watch.device.uuid, scene.watch.device.parent)


def _is_about_the_device(scene: Scene, event: Event) -> bool:
    return scene.victim is None and _is_about(scene, event)
