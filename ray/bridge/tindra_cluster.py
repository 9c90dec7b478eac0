"""The bridge's state: which nodes there are, which worker runs on each, and where blocks live."""

import asyncio
import collections
import dataclasses
import itertools
import struct
from collections.abc import Callable
from typing import Any

import ray
import tindra_frames as frames
from tindra_link import Link

# How long a new driver waits for its first worker, and from then on for the others.
FIRST_WORKER_SECONDS = 60
OTHER_WORKERS_SECONDS = 20
# An actor that dies this often before its worker joins will not do better next time.
FALSE_START_LIMIT = 3


class ClusterError(Exception):
    """The cluster is of no use, for a reason that the user can act on."""


@dataclasses.dataclass
class Block:
    ref: Any
    writer: Link
    readers: set[Link]


class Cluster:
    def __init__(
        self, program: bytes, settings: dict[str, Any], tell: Callable[[bytes, bytes, int], None]
    ) -> None:
        self.program = ray.put(program)
        self.settings = settings
        self.tell = tell
        self.links: dict[str, Link] = {}
        self.workers: dict[int, Link] = {}
        self.blocks: dict[bytes, Block] = {}
        self.worker_ids = itertools.count()
        # Why each node that cannot run the program cannot.
        self.unfit: dict[str, str] = {}
        self.false_starts: collections.Counter[str] = collections.Counter()
        self.tasks: set[asyncio.Task[None]] = set()

    async def run(self) -> None:
        """Follows the cluster's membership for as long as the cluster is of use."""
        await self.survey()
        if not self.links:
            raise ClusterError("the Ray cluster has no node with a CPU; start a worker node")
        await self.await_first_workers()
        self.tell(frames.READY, b"", 0)
        while True:
            await asyncio.sleep(1)
            await self.survey()

    async def await_first_workers(self) -> None:
        starting = list(self.links.values())
        seconds_left: float = FIRST_WORKER_SECONDS
        for step in itertools.count(1):
            await asyncio.sleep(0.02)
            starting = [link for link in starting if not link.workers and not link.lost.done()]
            if step % 50 == 0 or not starting:
                await self.survey()
            seconds_left -= 0.02
            if self.workers:
                if not starting or seconds_left <= 0:
                    return
                seconds_left = min(seconds_left, OTHER_WORKERS_SECONDS)
            elif seconds_left <= 0:
                raise ClusterError(
                    f"no worker started within {FIRST_WORKER_SECONDS} s; "
                    "check the nodes with `ray status`"
                )

    async def survey(self) -> None:
        nodes = {
            node["NodeID"]: node
            for node in await asyncio.to_thread(ray.nodes)
            if node["Alive"] and node["Resources"].get("CPU")
        }
        # The driver takes these as proof that both the bridge and Ray's head are alive.
        self.tell(frames.BEAT, b"", 0)
        for node_id, link in self.links.items():
            if node_id not in nodes:
                link.lose("it left the cluster")
        if nodes and nodes.keys() <= self.unfit.keys():
            raise ClusterError(self.unfit[next(iter(nodes))])
        for node_id in sorted(nodes.keys() - self.links.keys() - self.unfit.keys()):
            link = self.links[node_id] = Link(nodes[node_id], self.program, self.settings)
            task = asyncio.create_task(self.attend(link))
            self.tasks.add(task)
            task.add_done_callback(self.tasks.discard)

    async def attend(self, link: Link) -> None:
        """Serves a node until it is lost. If Ray still lists it, a later survey starts afresh."""
        why = await link.run(self.on_report)
        del self.links[link.node_id]
        for worker in link.workers:
            self.workers.pop(worker, None)
            self.tell(frames.REMOVED, f"node {link.host} was lost: {why}".encode(), worker)
        self.release([block for block, entry in self.blocks.items() if entry.writer is link])
        if not link.workers:
            self.false_starts[link.node_id] += 1
            if self.false_starts[link.node_id] == FALSE_START_LIMIT:
                self.give_up(link, why)
        await asyncio.to_thread(ray.kill, link.actor)

    def give_up(self, link: Link, why: str) -> None:
        self.unfit[link.node_id] = f"node {link.host} cannot run workers: {why}"
        self.tell(frames.WARNING, self.unfit[link.node_id].encode(), 0)
        link.lose(why)

    def on_report(self, link: Link, kind: bytes, value: Any) -> None:
        if kind == frames.PUT:
            self.blocks[value[0]] = Block(value[1], link, set())
        elif kind == frames.JOINED:
            link.current, link.generation = next(self.worker_ids), value
            link.workers.append(link.current)
            self.workers[link.current] = link
            self.false_starts.pop(link.node_id, None)
            self.tell(kind, struct.pack("<I", link.slots) + link.host.encode(), link.current)
        elif kind == frames.FAILED:
            self.give_up(link, value)
        elif link.current is not None and kind == frames.MESSAGE:
            self.tell(kind, value, link.current)
        elif link.current is not None and kind == frames.CRASHED:
            self.tell(kind, f"on node {link.host}, {value}".encode(), link.current)
            del self.workers[link.current]
            link.current = None

    def on_command(self, kind: bytes, worker: int, payload: bytes) -> None:
        link = self.workers.get(worker)
        if kind == frames.RELEASE:
            self.release(frames.block_ids(payload))
        elif link and kind == frames.MESSAGE:
            link.order(kind, (link.generation, payload))
        elif link and kind == frames.SHARE:
            self.share(link, frames.block_ids(payload))

    def share(self, link: Link, blocks: list[bytes]) -> None:
        refs = {}
        for block in blocks:
            entry = self.blocks.get(block)
            if entry and link not in entry.readers:
                entry.readers.add(link)
                refs[block] = entry.ref
        if refs:
            link.order(frames.SHARE, refs)

    def release(self, blocks: list[bytes]) -> None:
        """Ray deletes an object once the bridge and every reader have dropped their references."""
        held = collections.defaultdict(list)
        for block in blocks:
            if entry := self.blocks.pop(block, None):
                for link in entry.readers:
                    held[link].append(block)
        for link, released in held.items():
            if not link.lost.done():
                link.order(frames.RELEASE, released)

    async def stop(self, seconds: float) -> None:
        stops = [asyncio.create_task(link.stop()) for link in self.links.values() if link.workers]
        if stops:
            await asyncio.wait(stops, timeout=seconds)
