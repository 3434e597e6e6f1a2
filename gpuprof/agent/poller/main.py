"""A polling child, from its start to its end."""

import ctypes
import os
import signal
import socket
import sys
import threading
from collections.abc import Callable, Iterator
from typing import Any, NoReturn

from gpuprof.agent.poller import vitals as slot
from gpuprof.agent.poller.channel import Channel, Orders, Watch
from gpuprof.agent.poller.lane import Lane
from gpuprof.agent.poller.listing_loop import ListingLoop
from gpuprof.agent.poller.memory_loop import MemoryLoop
from gpuprof.agent.poller.survey import Survey
from gpuprof.agent.poller.vitals import Call, map_vitals
from gpuprof.collect.machine import DriverError, Failure, Fault
from gpuprof.collect.readings import DriverFailed, Opened

_PR_SET_PDEATHSIG = 1
_NO_GPU = "the NVIDIA driver finds no GPU: check nvidia-smi, and that /dev/nvidia* may be opened"


def main(channel_descriptor: int, vitals_descriptor: int) -> None:
    # The channel's end tells a working child that the agent has gone; this reaches a stuck one.
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))
    # A service manager may signal every process of the agent, which decides when this one ends.
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2):
        signal.signal(number, signal.SIG_IGN)
    sys.setswitchinterval(0.001)  # so that a listing does not make a poll late
    channel = Channel(socket.socket(fileno=channel_descriptor))
    _run_to_the_end(channel, lambda: _serve(channel, map_vitals(vitals_descriptor)))


def _serve(channel: Channel, vitals: memoryview) -> None:
    messages = _messages(channel)
    orders: Orders = next(messages)
    driver = orders.machine.open_driver()
    if driver.gpu_count == 0 and orders.only_index is None:
        raise DriverError(Fault.DRIVER_DOWN, _NO_GPU)
    table = orders.machine.open_process_table(driver.version)
    channel.send(Opened(driver.version, driver.gpu_count, table.notice))

    survey = Survey(driver, channel, vitals)
    listing = ListingLoop(driver, table, survey, orders.pace, channel, vitals)
    memory = MemoryLoop(driver, orders.pace, channel, vitals, listing.note_change, survey.send_xids)
    vitals[slot.READER_CALL] = Call.NONE
    _start_thread(channel, memory.run)
    indices = range(max(driver.gpu_count, orders.expected_gpus))
    mine = [index for index in indices if index not in orders.skipped_indices]
    survey.describe(mine if orders.only_index is None else [orders.only_index], always_report=True)
    _start_thread(channel, lambda: listing.run(memory.regroup_soon))

    watch: Watch
    for watch in messages:
        known = {
            gpu for gpus in survey.described.values() if isinstance(gpus, list) for gpu in gpus
        }
        lanes = {lane.gpu: lane for lane in memory.lanes}
        listing.lanes = [lanes.get(gpu) or Lane(gpu) for gpu in watch.gpus if gpu in known]
        memory.lanes = listing.lanes
        memory.regroup_soon()


def _messages(channel: Channel) -> Iterator[Any]:
    while True:
        yield from channel.receive()


def _start_thread(channel: Channel, work: Callable[[], None]) -> None:
    threading.Thread(target=_run_to_the_end, args=(channel, work), daemon=True).start()


def _run_to_the_end(channel: Channel, work: Callable[[], None]) -> NoReturn:
    """When any thread ends the child does, without waiting for one that is stuck in the driver."""
    try:
        work()
    except DriverError as error:
        channel.send(DriverFailed(error.failure))
    except Exception as error:
        reason = f"the poller failed ({error!r}): reinstall gpuprof, or report this as a bug"
        channel.send(DriverFailed(Failure(Fault.DRIVER_DOWN, reason)))
    finally:
        os._exit(1)
