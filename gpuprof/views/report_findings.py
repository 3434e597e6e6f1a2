"""Findings and notes for people: what it is, the evidence, and what to do next."""

import re
from collections.abc import Iterator, Sequence

from rich.console import RenderableType
from rich.padding import Padding
from rich.text import Text

from gpuprof.analysis.result import KINDS, Finding, Kind, Report
from gpuprof.analysis.wording import count_text
from gpuprof.model.text import printable
from gpuprof.views.report_words import kind_text, labels_text, step_and_command
from gpuprof.views.terminal import GLUE, plain

KIND_STYLES: dict[Kind, str] = {
    "shortage": "red",
    "leak": "red",
    "over_budget": "yellow",
    "orphan": "yellow",
    "idle": "yellow",
    "stray_context": "cyan",
    "oversized": "cyan",
}

_WITHIN_A_FIGURE = re.compile(
    r"(?<=\d) (?=(?:[KMG]iB|s|min|h|days|\d\d:\d\d)\b)|(?<=PID|GPU) (?=\d)"
)
_OF_EACH_KIND = 3
_PIDS_NAMED = 7


def finding_parts(report: Report, *, everything: bool) -> Iterator[RenderableType]:
    count = len(report.findings)
    yield Text(count_text(count, "finding") if count else "No findings", "bold")
    for kind in KINDS:
        of_kind = [finding for finding in report.findings if finding.kind == kind]
        bunches = [[finding] for finding in of_kind] if everything else _bunches(of_kind)
        shown = bunches if everything else bunches[:_OF_EACH_KIND]
        for bunch in shown:
            yield ""
            yield from _finding(bunch, with_host=len(report.hosts) > 1)
        if hidden := sum(map(len, bunches[len(shown) :])):
            yield _indented(Text(f"... and {hidden:,} more of the kind {kind}: see --all", "dim"))
    notes = report.notes if everything else report.notes[:_OF_EACH_KIND]
    for note in notes:
        host = f"on {note.host}, " if len(report.hosts) > 1 else ""
        yield ""
        yield Text.assemble(("Note: ", "bold"), _prose(host + note.text))
    if hidden := len(report.notes) - len(notes):
        yield Text(f"... and {count_text(hidden, 'more note')}: see --all", "dim")


def _bunches(findings: Sequence[Finding]) -> list[list[Finding]]:
    """The ranks of one job tend to share a fault, which is worth telling only once."""
    bunches: dict[object, list[Finding]] = {}
    for place, finding in enumerate(findings):
        key: object = place
        if (process := finding.process) and process.name and finding.kind != "shortage":
            key = process.name, process.user, process.slurm_job, process.pod, finding.ongoing
        bunches.setdefault(key, []).append(finding)
    return list(bunches.values())


def _finding(bunch: Sequence[Finding], *, with_host: bool) -> Iterator[RenderableType]:
    finding = bunch[0]
    title = Text(kind_text(finding.kind), f"bold {KIND_STYLES[finding.kind]}")
    labels = labels_text(finding, finding.host if with_host else None)
    yield Text("  ").join([title, plain(labels, "dim")])
    yield _indented(_prose(finding.summary, "bold"))
    yield from (_indented(_prose(line)) for line in finding.evidence)
    others = [str(f.pid) if f.host == finding.host else f"{f.pid} on {f.host}" for f in bunch[1:]]
    if others:
        more = f" and {len(others) - _PIDS_NAMED:,} more" if len(others) > _PIDS_NAMED else ""
        yield _indented(_prose(f"Likewise PID {', '.join(others[:_PIDS_NAMED])}{more}."))
    step, command = step_and_command(finding)
    yield _indented(Text.assemble(("Next: ", "green"), _prose(step)))
    if command:  # on a line of its own and never wrapped, so that it can be pasted
        yield plain(f"    {command}", "green")


def _prose(text: str, style: str = "") -> Text:
    return Text(_WITHIN_A_FIGURE.sub(GLUE, printable(text)), style)


def _indented(text: Text) -> Padding:
    return Padding(text, (0, 0, 0, 2), expand=False)
