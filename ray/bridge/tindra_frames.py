"""The frames that cross pipes and sockets. `src/frame.rs` is the other side."""

import struct
from typing import IO

# Kind, subject, and the length of the payload.
HEADER = "<cQQ"
HEADER_SIZE = struct.calcsize(HEADER)
# A longer payload goes as several frames.
MOST_BYTES = 4 << 20

MESSAGE = b"m"
MORE = b"+"
BEAT = b"b"
FAILED = b"f"

# From the driver to the bridge.
RELEASE = b"r"
ACTIVITY = b"u"

# From the bridge to the driver.
READY = b"y"
JOINED = b"j"
CRASHED = b"c"
REMOVED = b"x"
WARNING = b"w"

# Between a node and a worker or the bridge.
HELLO = b"h"
GET = b"g"
PAGE = b"p"
MISSING = b"n"
DONE = b"d"

Frame = tuple[bytes, int, bytes]


def read_frame(stream: IO[bytes]) -> Frame | None:
    """Returns the next frame, or None once the other side has gone or sends what is no frame."""
    try:
        header = stream.read(HEADER_SIZE)
        if len(header) < HEADER_SIZE:
            return None
        kind, subject, length = struct.unpack(HEADER, header)
        if length > MOST_BYTES:
            return None
        payload = stream.read(length)
    except OSError:
        return None
    return (kind, subject, payload) if len(payload) == length else None


def write_header(stream: IO[bytes], kind: bytes, subject: int, length: int) -> None:
    stream.write(struct.pack(HEADER, kind, subject, length))


def write_frame(stream: IO[bytes], kind: bytes, payload: bytes = b"", subject: int = 0) -> None:
    """Writes a payload in as many frames as it needs, leaving the flush to the caller."""
    for start in range(0, len(payload) or 1, MOST_BYTES):
        piece = payload[start : start + MOST_BYTES]
        write_header(
            stream, MORE if start + MOST_BYTES < len(payload) else kind, subject, len(piece)
        )
        stream.write(piece)


def task_ids(payload: bytes) -> tuple[int, ...]:
    return struct.unpack(f"<{len(payload) // 8}Q", payload)


def take_batch(queue: list[Frame]) -> list[Frame]:
    """Removes and returns as many of the first frames as one call should carry."""
    count = size = 0
    while count < len(queue) and size < MOST_BYTES:
        size += len(queue[count][2])
        count += 1
    batch = queue[:count]
    del queue[:count]
    return batch
