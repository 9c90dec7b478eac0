"""A node's map outputs: a folder for each shuffle, and in it a file for each task.

The worker writes them, in the format that `src/worker/output_file.rs` describes. They belong to
the actor, and so outlive a worker that crashes.
"""

import bisect
import contextlib
import functools
import os
import shutil
import struct
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO, NamedTuple

# The number of entries, and their checksum.
TRAILER = "<QI"
# A page ends with the entry that takes it past this.
PAGE_BYTES = 1 << 20
KEPT_INDEXES = 1024


class Request(NamedTuple):
    """Some buckets of some tasks' outputs."""

    shuffle: int
    buckets: range
    tasks: Sequence[int]
    # How many pages of the first task the reader has already.
    skipped: int


class Page(NamedTuple):
    """Where some of an answer is. One without a file says that the task's output is lost."""

    position: int
    file: IO[bytes] | None = None
    start: int = 0
    length: int = 0


class Index:
    def __init__(self, path: str) -> None:
        with open(path, "rb", buffering=0) as file:
            end = file.seek(-struct.calcsize(TRAILER), os.SEEK_END)
            count, checksum = struct.unpack(TRAILER, file.read())
            length = 3 * 8 * count
            columns = os.pread(file.fileno(), length, end - length) if 0 < length <= end else b""
        if not columns or zlib.crc32(columns) != checksum:
            raise OSError(f"{path} is damaged")
        numbers = memoryview(columns).cast("Q")
        self.firsts, self.lasts, self.ends = (numbers[n * count :][:count] for n in range(3))

    def spans(self, buckets: range) -> Iterator[tuple[int, int]]:
        """The start and the length of each page that may hold these buckets."""
        for turn in range((self.lasts[-1] >> 32) + 1):
            entry = bisect.bisect_left(self.lasts, turn << 32 | buckets.start)
            beyond = bisect.bisect_left(self.firsts, turn << 32 | buckets.stop)
            while entry < beyond:
                start = self.ends[entry - 1] if entry else 0
                entry = bisect.bisect_left(self.ends, start + PAGE_BYTES, entry, beyond - 1) + 1
                yield start, self.ends[entry - 1] - start


class Outputs:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.index = functools.lru_cache(KEPT_INDEXES)(Index)

    def pages(self, request: Request) -> Iterator[Page]:
        """A page's file is open until the next is asked for."""
        for position, task in enumerate(request.tasks):
            path = f"{self.folder}/{request.shuffle}/{task}"
            try:
                spans = list(self.index(path).spans(request.buckets))
                with open(path, "rb", buffering=0) as file:
                    for span in spans[0 if position else request.skipped :]:
                        yield Page(position, file, *span)
            except OSError:
                yield Page(position)

    def release(self, shuffle: int, tasks: Sequence[int]) -> None:
        """Deletes these outputs or, if there are none, all of the shuffle's."""
        self.index.cache_clear()
        if not tasks:
            shutil.rmtree(self.folder / str(shuffle), ignore_errors=True)
        for task in tasks:
            with contextlib.suppress(OSError):
                os.unlink(f"{self.folder}/{shuffle}/{task}")
