"""A node's view of the block store: the Ray objects that its worker may read."""

from collections.abc import Iterable
from typing import Any

import ray
from ray.exceptions import GetTimeoutError, RayError

# How soon a waiting read notices that its block was released.
RECHECK_SECONDS = 0.2


class SharedBlocks:
    def __init__(self) -> None:
        self.refs: dict[bytes, Any] = {}

    def share(self, refs: dict[bytes, Any]) -> None:
        self.refs.update(refs)

    def release(self, blocks: Iterable[bytes]) -> None:
        for block in blocks:
            self.refs.pop(block, None)

    def get(self, blocks: list[bytes]) -> list[bytes | None]:
        """Waits for blocks; one that is lost or released is None.

        Ray can take a minute to give up on a frozen node. The bridge releases that node's blocks
        much sooner, so this never waits for long without looking again.
        """
        found: dict[bytes, bytes | None] = {}
        while waiting := {
            ref: block
            for block in blocks
            if block not in found and (ref := self.refs.get(block)) is not None
        }:
            # Unlike `get`, a `wait` that times out leaves its transfers running.
            ready, _ = ray.wait(list(waiting), num_returns=len(waiting), timeout=RECHECK_SECONDS)
            for ref in ready:
                try:
                    found[waiting[ref]] = ray.get(ref, timeout=5 * RECHECK_SECONDS)
                except GetTimeoutError:
                    break
                except RayError:
                    found[waiting[ref]] = None
        return [found.get(block) for block in blocks]
