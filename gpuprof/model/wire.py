"""Between gpuprof's values and its protobuf messages."""

from dataclasses import asdict, fields
from typing import Any

from google.protobuf.message import DecodeError, Message

from gpuprof.model import probed_wire
from gpuprof.model.options import GPUOptions
from gpuprof.model.snapshot import (
    DETAIL_KEYS,
    OWNER_KEYS,
    Device,
    Event,
    Process,
    Snapshot,
    evolve,
    largest_first,
)
from gpuprof.model.times import LATEST
from gpuprof.proto import options_pb2
from gpuprof.proto import snapshot_pb2 as pb
from gpuprof.proto.framing import serialized, with_length
from gpuprof.proto.memory_used_pb2 import AllocatorMemoryUsed

_DRIVER_VIEW = "nvml"

# Optional fields with one name on both sides.
_SNAPSHOT_FIELDS = ("host", "driver", "error")
_DEVICE_FIELDS = (
    *("uuid", "index", "name", "parent", "error", "reserved_bytes", "free_bytes"),
    *("unattributed_bytes", "utilization", "processes_time_micros"),
)
_PROCESS_FIELDS = ("name", "start_micros", *OWNER_KEYS, *DETAIL_KEYS)
_EVENT_FIELDS = ("uuid", "pid", "code")


class StreamEncoder:
    """Delimited snapshots. A device that has not changed is not encoded again."""

    def __init__(self) -> None:
        self._encoded: dict[int, tuple[Device, bytes]] = {}

    def encode(self, snapshot: Snapshot) -> bytes:
        # Messages that are joined end to end parse as one.
        parts = []
        for device in snapshot.devices:
            known = self._encoded.get(device.id)
            if known is None or known[0] is not device:
                message = pb.Snapshot()
                fill_device(message.devices[device.id], device)
                known = self._encoded[device.id] = device, serialized(message)
            parts.append(known[1])
        parts.append(serialized(snapshot_to_proto(evolve(snapshot, devices=()))))
        return with_length(b"".join(parts))


class StreamDecoder:
    """A device that has not changed is not decoded again, and stays the same object."""

    def __init__(self) -> None:
        self._decoded: dict[int, tuple[bytes, Device]] = {}

    def decode(self, body: bytes) -> Snapshot:
        message = pb.Snapshot.FromString(body)
        known, self._decoded = self._decoded, {}
        for key in sorted(message.devices):
            device, content = message.devices[key], serialized(message.devices[key])
            unchanged = key in known and known[key][0] == content
            self._decoded[key] = known[key] if unchanged else (content, device_from_proto(device))
        message.ClearField("devices")
        devices = tuple(device for _, device in self._decoded.values())
        return evolve(snapshot_from_proto(message), devices=devices)


def snapshot_to_proto(snapshot: Snapshot) -> pb.Snapshot:
    return fill_snapshot(pb.Snapshot(), snapshot)


def fill_snapshot(message: pb.Snapshot, snapshot: Snapshot) -> pb.Snapshot:
    """Fills an empty message in place, as one that is handed to its parent gets copied."""
    message.time_micros = snapshot.time_micros
    message.simulated = snapshot.simulated
    message.sequence = snapshot.sequence
    _copy_known(message, snapshot, _SNAPSHOT_FIELDS)
    for device in snapshot.devices:
        fill_device(message.devices[device.id], device)
    if snapshot.events:
        message.events.extend(map(event_to_proto, snapshot.events))
    return message


def snapshot_from_proto(message: pb.Snapshot) -> Snapshot:
    """Raises DecodeError for a message that parses but cannot be a snapshot."""
    if not message.time_micros:
        raise DecodeError("the message has no time")
    devices = (device_from_proto(message.devices[key]) for key in sorted(message.devices))
    return Snapshot(
        time_micros=checked_time(message.time_micros),
        simulated=message.simulated,
        sequence=message.sequence,
        devices=tuple(devices),
        events=tuple(map(event_from_proto, message.events)),
        **_present(message, _SNAPSHOT_FIELDS),
    )


def fill_device(message: pb.Device, device: Device) -> pb.Device:
    message.device_id = device.id
    message.processes_complete = device.processes_complete
    if device.total_bytes is not None:
        message.capacity_bytes = device.total_bytes
    if device.field_errors:
        message.field_errors.update(device.field_errors)
    _copy_known(message, device, _DEVICE_FIELDS)
    _fill_memory(message.memory.add(), device, device.used_bytes)
    for place, process in enumerate(device.processes):
        fill_process(message.resources[process.pid], process, device.used_bytes, place)
    return message


def device_from_proto(message: pb.Device) -> Device:
    checked_time(message.processes_time_micros)
    return Device(
        id=message.device_id,
        total_bytes=message.capacity_bytes if message.HasField("capacity_bytes") else None,
        processes_complete=message.processes_complete,
        processes=largest_first(map(process_from_proto, message.resources.values())),
        field_errors=dict(message.field_errors),
        **_memory_from_proto(message),
        **_present(message, _DEVICE_FIELDS),
    )


def process_to_proto(process: Process) -> pb.Resource:
    return fill_process(pb.Resource(), process)


def fill_process(
    message: pb.Resource, process: Process, device_used_bytes: int | None = None, place: int = 0
) -> pb.Resource:
    message.resource_id = process.pid
    message.sort_index = place
    _copy_known(message, process, _PROCESS_FIELDS)
    _fill_memory(message.memory.add(), process, device_used_bytes)
    if process.allocator is not None:
        probed_wire.add_allocator(message, process.allocator, device_used_bytes)
    return message


def process_from_proto(message: pb.Resource) -> Process:
    checked_time(message.start_micros)
    return Process(
        pid=message.resource_id,
        allocator=probed_wire.allocator_from_proto(message) if len(message.memory) > 1 else None,
        **_memory_from_proto(message),
        **_present(message, _PROCESS_FIELDS),
    )


def event_to_proto(event: Event) -> pb.Event:
    message = pb.Event(
        kind=event.kind,
        dump=None if event.oom is None else probed_wire.oom_to_proto(event.oom),
        span=None if event.span is None else probed_wire.span_to_proto(event.span),
    )
    _copy_known(message, event, _EVENT_FIELDS)
    return message


def event_from_proto(message: pb.Event) -> Event:
    checked_time(message.span.all_start_micros)
    return Event(
        kind=message.kind,
        oom=probed_wire.oom_from_proto(message.dump) if message.HasField("dump") else None,
        span=probed_wire.span_from_proto(message.span) if message.HasField("span") else None,
        **_present(message, _EVENT_FIELDS),
    )


def options_to_proto(options: GPUOptions) -> options_pb2.GPUOptions:
    return options_pb2.GPUOptions(**asdict(options))


def options_from_proto(message: options_pb2.GPUOptions) -> GPUOptions:
    return GPUOptions(**{field.name: getattr(message, field.name) for field in fields(GPUOptions)})


def checked_time(micros: int) -> int:
    if not 0 <= micros <= LATEST:
        raise DecodeError("a time is out of range")
    return micros


def _fill_memory(
    message: AllocatorMemoryUsed, holder: Device | Process, device_used: int | None
) -> None:
    message.allocator_name = _DRIVER_VIEW
    if holder.growth_bytes is not None:
        message.total_bytes = holder.growth_bytes
    if holder.peak_bytes is not None:
        message.peak_bytes = holder.peak_bytes
    if holder.used_bytes is not None:
        message.live_bytes = holder.used_bytes
    if device_used is not None:
        message.allocator_bytes_in_use = device_used


def _memory_from_proto(message: pb.Device | pb.Resource) -> dict[str, Any]:
    if not message.memory:
        return {}
    figures = _present(message.memory[0], ("live_bytes", "peak_bytes", "total_bytes"))
    return {
        "used_bytes": figures.get("live_bytes"),
        "peak_bytes": figures.get("peak_bytes"),
        "growth_bytes": figures.get("total_bytes"),
    }


def _copy_known(message: Message, value: object, names: tuple[str, ...]) -> None:
    known = value.__dict__
    for name in names:
        if known[name] is not None:
            setattr(message, name, known[name])


def _present(message: Message, names: tuple[str, ...]) -> dict[str, Any]:
    return {name: getattr(message, name) for name in names if message.HasField(name)}
