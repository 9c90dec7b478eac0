"""The frames that cross pipes and sockets. `src/frame.rs` is the other side."""

import struct
from typing import IO

# Kind, worker id (or zero), and the length of the payload.
HEADER = "<cQQ"
HEADER_SIZE = struct.calcsize(HEADER)
# A block's id is this many opaque bytes.
BLOCK_ID_SIZE = 12

MESSAGE = b"m"
BEAT = b"b"
FAILED = b"f"

# From the driver to the bridge.
SHARE = b"s"
RELEASE = b"r"

# From the bridge to the driver.
READY = b"y"
JOINED = b"j"
CRASHED = b"c"
REMOVED = b"x"
WARNING = b"w"

# Between a worker and its node.
HELLO = b"h"
PUT = b"p"
GET = b"g"
DONE = b"d"
MISSING = b"n"

Frame = tuple[bytes, int, bytes]


def read_frame(stream: IO[bytes]) -> Frame | None:
    """Returns the next frame, or None once the other side has gone."""
    try:
        header = stream.read(HEADER_SIZE)
        if len(header) < HEADER_SIZE:
            return None
        kind, worker, length = struct.unpack(HEADER, header)
        payload = stream.read(length)
    except OSError:
        return None
    return (kind, worker, payload) if len(payload) == length else None


def write_frame(stream: IO[bytes], kind: bytes, payload: bytes = b"", worker: int = 0) -> None:
    """Writes a frame, leaving the flush to the caller."""
    stream.write(struct.pack(HEADER, kind, worker, len(payload)))
    stream.write(payload)


def block_ids(payload: bytes) -> list[bytes]:
    return [payload[at : at + BLOCK_ID_SIZE] for at in range(0, len(payload), BLOCK_ID_SIZE)]
