"""Messages in a stream: each one follows its length, as a varint."""

import functools
from collections.abc import Callable, Iterator
from typing import Protocol

# protobuf has a public form of these only from 5.28 on, and that one has no size limit.
from google.protobuf.internal.decoder import _DecodeVarint  # type: ignore[attr-defined]
from google.protobuf.internal.encoder import _VarintBytes  # type: ignore[attr-defined]
from google.protobuf.message import Message

MAX_MESSAGE_BYTES = 16 * 2**20
_MAX_PREFIX_BYTES = 5
_prefix_of: Callable[[int], bytes] = functools.lru_cache(maxsize=512)(_VarintBytes)


class Readable(Protocol):
    def read(self, size: int, /) -> bytes:
        """Gives fewer bytes only at the end, as a buffered stream does."""


class FramingError(ValueError):
    """The bytes are not a run of delimited messages."""


class CutMessageError(FramingError):
    """The stream ended inside a message."""


def serialized(message: Message) -> bytes:
    return message.SerializeToString(deterministic=True)


def delimited(message: Message) -> bytes:
    return with_length(serialized(message))


def with_length(body: bytes) -> bytes:
    return _prefix_of(len(body)) + body


def read_delimited(stream: Readable) -> Iterator[bytes]:
    """Yield each message's bytes until the stream ends."""
    while prefix := stream.read(1):
        size = prefix[0] if prefix[0] < 0x80 else _long_size(prefix, stream)
        body = stream.read(size)
        if len(body) < size:
            raise CutMessageError("the last message is cut short")
        yield body


def _long_size(prefix: bytes, stream: Readable) -> int:
    while prefix[-1] >= 0x80 and len(prefix) < _MAX_PREFIX_BYTES:
        if not (more := stream.read(1)):
            raise CutMessageError("the last message is cut short")
        prefix += more
    if prefix[-1] >= 0x80 or (size := _DecodeVarint(prefix, 0)[0]) > MAX_MESSAGE_BYTES:
        raise FramingError(f"a message claims more than the limit of {MAX_MESSAGE_BYTES >> 20} MiB")
    return int(size)
