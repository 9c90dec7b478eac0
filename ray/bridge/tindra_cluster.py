"""The bridge's state: which nodes there are, and which workers run on them."""

import asyncio
import collections
import itertools
import json
import time
from collections.abc import Callable
from typing import Any

import ray
import tindra_frames as frames
from tindra_link import Link
from tindra_placement import NodeInfo, Placement, cpus_of

# How long a new driver waits for its first worker, and from then on for the others.
FIRST_WORKER_SECONDS = 60
OTHER_WORKERS_SECONDS = 20
# How often it looks for them meanwhile.
LOOKS_PER_SECOND = 50
# An actor that dies this often before its worker joins will not do better next time.
FALSE_START_LIMIT = 3
IDLE = "it was given back, since there was no job"


class ClusterError(Exception):
    """The cluster is of no use, for a reason that the user can act on."""


class Cluster:
    def __init__(
        self, program: bytes, settings: dict[str, Any], tell: Callable[[bytes, bytes, int], None]
    ) -> None:
        self.program = program
        self.settings = settings
        self.tell = tell
        self.placement = Placement(settings, ray.get_runtime_context().get_node_id())
        self.nodes: dict[str, NodeInfo] = {}
        self.links: set[Link] = set()
        self.workers: dict[int, Link] = {}
        self.worker_ids = itertools.count()
        self.has_had_worker = False
        # Since when the driver has said that it has no job. Its silence proves nothing.
        self.idle_since: float | None = None
        self.is_idle = False
        # Why each node that cannot run the program cannot.
        self.unfit: dict[str, str] = {}
        # Ray lists a frozen node for a minute, so one that was lost is the last to be chosen again.
        self.losses: collections.Counter[str | None] = collections.Counter()
        self.false_starts: collections.Counter[str | None] = collections.Counter()
        self.tasks: set[asyncio.Task[None]] = set()

    async def run(self) -> None:
        """Follows the cluster's membership for as long as the cluster is of use."""
        free_cpus = (await asyncio.to_thread(ray.available_resources)).get("CPU", 0)
        await self.survey()
        expected = min(len(self.links), self.placement.room_on(self.nodes.values()))
        if cpus := self.placement.reserved_cpus:
            if not expected:
                self.warn(f"no node has {cpus} CPUs for a worker, so jobs wait for one that has")
            expected = min(expected, int(free_cpus // cpus))
        elif not expected:
            raise ClusterError(
                "the Ray cluster has no node with a CPU; start a worker node, or set "
                "`reserve_cpus` so that the autoscaler adds one"
            )
        await self.await_first_workers(expected)
        memory = self.placement.driver_memory(self.nodes[self.placement.driver_node])
        self.tell(frames.READY, json.dumps(memory).encode(), 0)
        while True:
            await asyncio.sleep(1)
            await self.survey()

    async def await_first_workers(self, expected: int) -> None:
        starting = list(self.links)
        seconds_left: float = FIRST_WORKER_SECONDS
        for step in itertools.count(1):
            if len(self.workers) >= expected:
                return
            await asyncio.sleep(1 / LOOKS_PER_SECOND)
            starting = [link for link in starting if not link.workers and not link.lost.done()]
            if step % LOOKS_PER_SECOND == 0 or not starting:
                await self.survey()
            seconds_left -= 1 / LOOKS_PER_SECOND
            # Reserved CPUs may have gone to another program, and then jobs wait for them.
            if self.workers or (self.placement.reserved_cpus and starting):
                if not starting or seconds_left <= 0:
                    return
                seconds_left = min(seconds_left, OTHER_WORKERS_SECONDS)
            elif seconds_left <= 0:
                raise ClusterError(
                    f"no worker started within {FIRST_WORKER_SECONDS} s; "
                    "check the nodes with `ray status`"
                )

    async def survey(self) -> None:
        listed = await asyncio.to_thread(ray.nodes)
        # The driver takes these as proof that both the bridge and Ray's head are alive.
        self.tell(frames.BEAT, b"", 0)
        self.nodes.clear()
        self.nodes.update((node["NodeID"], node) for node in listed if node["Alive"])
        for link in self.links:
            if link.node_id and link.node_id not in self.nodes:
                link.lose("it left the cluster")
        self.check_some_node_is_fit()
        self.adjust()

    def check_some_node_is_fit(self) -> None:
        able = {name for name, node in self.nodes.items() if self.placement.room_on([node])}
        # An autoscaler would add more such nodes for ever.
        is_hopeless = (
            len(self.unfit) >= max(FALSE_START_LIMIT, self.placement.reservations)
            and self.placement.reserved_cpus
            and not self.has_had_worker
            and not any(link.node_id for link in self.links)
        )
        if (able and able <= self.unfit.keys()) or is_hopeless:
            raise ClusterError(next(iter(self.unfit.values())))

    def on_activity(self, has_job: bool) -> None:
        limit, now, was_idle = self.settings["idle_seconds"], time.monotonic(), self.is_idle
        if has_job or limit is None:
            self.idle_since, self.is_idle = None, False
        else:
            self.idle_since = self.idle_since or now
            self.is_idle = now - self.idle_since >= limit
        if self.is_idle != was_idle:
            self.adjust()

    def adjust(self) -> None:
        """Asks for the workers that are missing, or gives all back."""
        if self.is_idle:
            for link in self.links:
                link.lose(IDLE)
            return
        fit = [
            node for name, node in self.nodes.items() if cpus_of(node) and name not in self.unfit
        ]
        missing = max(0, self.placement.wanted(fit) - len(self.links))
        taken = {link.node_id for link in self.links}
        free = [node for node in fit if node["NodeID"] not in taken]
        if chosen := self.placement.choose(missing, free, self.losses):
            self.start_workers(chosen)

    def start_workers(self, node_ids: list[str | None]) -> None:
        # Ray fetches an object from any node that has had it, and waits 10 s for one that is
        # frozen. So these workers get a new object, which only the driver's node has.
        program = ray.put(self.program)
        for node_id in node_ids:
            options = self.placement.actor_options(node_id, self.unfit)
            link = Link(node_id, options, program, self.settings)
            self.links.add(link)
            task = asyncio.create_task(self.attend(link))
            self.tasks.add(task)
            task.add_done_callback(self.tasks.discard)

    async def attend(self, link: Link) -> None:
        """Serves a worker's actor until it is lost. A later survey may start another."""
        why = await link.run(self.nodes, self.on_report)
        self.links.remove(link)
        reason = f"node {link.host} {'is unused' if why == IDLE else 'was lost'}: {why}"
        for worker in link.workers:
            self.workers.pop(worker, None)
            self.tell(frames.REMOVED, reason.encode(), worker)
        self.losses[link.node_id] += why != IDLE
        if not link.workers and why != IDLE:
            self.false_starts[link.node_id] += 1
            if self.false_starts[link.node_id] == FALSE_START_LIMIT:
                self.give_up(link, why)
        await asyncio.to_thread(ray.kill, link.actor)

    def give_up(self, link: Link, why: str) -> None:
        if link.node_id:
            self.unfit[link.node_id] = f"node {link.host} cannot run workers: {why}"
        self.warn(self.unfit.get(link.node_id or "", f"workers keep failing to start: {why}"))
        link.lose(why)

    def warn(self, text: str) -> None:
        self.tell(frames.WARNING, text.encode(), 0)

    def on_report(self, link: Link, kind: bytes, generation: int, payload: bytes) -> None:
        if kind == frames.JOINED:
            self.on_joined(link, generation)
        elif kind == frames.FAILED:
            self.give_up(link, payload.decode())
        elif link.current is not None and kind in (frames.MESSAGE, frames.MORE):
            self.tell(kind, payload, link.current)
        elif link.current is not None and kind == frames.CRASHED:
            self.tell(kind, f"on node {link.host}, ".encode() + payload, link.current)
            del self.workers[link.current]
            link.current = None

    def on_joined(self, link: Link, generation: int) -> None:
        link.current, link.generation = next(self.worker_ids), generation
        link.workers.append(link.current)
        self.workers[link.current] = link
        self.has_had_worker = True
        self.false_starts.pop(link.node_id, None)
        member = {
            "host": link.host,
            "slots": self.placement.slots_on(link.node),
            "store": link.store,
            "memory": self.placement.worker_memory(link.node),
        }
        self.tell(frames.JOINED, json.dumps(member).encode(), link.current)

    def on_command(self, kind: bytes, subject: int, payload: bytes) -> None:
        if kind == frames.RELEASE:
            for holder in self.links:
                if holder.workers:
                    holder.order(kind, subject, payload)
            return
        if kind == frames.ACTIVITY:
            self.on_activity(has_job=bool(subject))
        elif (link := self.workers.get(subject)) and not link.lost.done():
            # A job may be too short for the driver to say that it is busy.
            self.idle_since = None
            link.order(kind, link.generation, payload)

    async def stop(self, seconds: float) -> None:
        stops = [asyncio.create_task(link.stop()) for link in self.links if link.workers]
        if stops:
            await asyncio.wait(stops, timeout=seconds)
