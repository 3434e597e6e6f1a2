"""The kernel module's part: who holds how much of each GPU.

A process keeps one connection, as it keeps /dev/nvidiactl open, and however it ends, all that it
held is freed when that closes. driver.c asks in lines, and each is answered with one.
"""

import itertools
import socket
import socketserver
import struct
import threading
from contextlib import suppress


class Books(socketserver.ThreadingUnixStreamServer):
    daemon_threads = True

    def __init__(self, path, gpus):
        super().__init__(path, _Client)
        self.gpus = gpus
        self.lock = threading.Lock()


class _Client(socketserver.StreamRequestHandler):
    def handle(self):
        credentials = self.request.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
        self._pid, _, _ = struct.unpack("3i", credentials)
        self._visible, self._held = [], {}
        with suppress(ConnectionError):
            for line in self.rfile:
                verb, *words = line.decode().split()
                with self.server.lock:
                    answer = getattr(self, f"_{verb}")(*words)
                self.request.sendall(f"{answer}\n".encode())
        with self.server.lock:
            for gpu in self._held:
                gpu.release(self._pid)

    def _see_all(self):
        self._visible = self.server.gpus
        return len(self._visible)

    def _see(self, cuda_visible_devices=""):
        """An entry that names no GPU ends the list."""
        gpus = map(self._named, cuda_visible_devices.split(","))
        self._visible = list(itertools.takewhile(bool, gpus))
        return len(self._visible)

    def _describe(self, ordinal):
        gpu = self._visible[int(ordinal)]
        capacity = gpu.raw.total - gpu.raw.reserved
        uuid = gpu.uuid.removeprefix("GPU-").replace("-", "")
        return f"{gpu.place} {capacity} {capacity - gpu.raw.used} {uuid} {gpu.name}"

    def _take(self, ordinal, size):
        """A negative size gives back."""
        gpu, size = self._visible[int(ordinal)], int(size)
        if gpu.raw.reserved + gpu.raw.used + size > gpu.raw.total:
            return 0
        self._held[gpu] = self._held.get(gpu, 0) + size
        gpu.hold(self._pid, self._held[gpu])
        return 1

    def _named(self, entry):
        for gpu in self.server.gpus:
            if entry == str(gpu.place) or (entry.startswith("GPU-") and gpu.uuid.startswith(entry)):
                return gpu
        return None
