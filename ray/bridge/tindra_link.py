"""The bridge's line to one node's actor: ordered, coalesced calls, and a heartbeat."""

import asyncio
import collections
import contextlib
import itertools
from collections.abc import Callable
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy
from tindra_node import Item, Node

# After a report, how long the driver has to answer before an empty call goes out instead. An
# answer in time rides on the call that fetches the next report, so a round trip is one call.
LINGER_SECONDS = 0.002

# The actor reserves no CPU, so that drivers can share a cluster. Ray must repeat nothing: recovery
# is the driver's. The threads serve two exchanges, a ping and a stop.
NodeActor: Any = ray.remote(
    num_cpus=0, max_restarts=0, max_task_retries=0, max_concurrency=4, enable_task_events=False
)(Node)

OnReport = Callable[["Link", bytes, Any], None]


class Link:
    def __init__(self, node: dict[str, Any], program: Any, settings: dict[str, Any]) -> None:
        self.node_id: str = node["NodeID"]
        self.host = f"{node['NodeManagerAddress']}/{self.node_id[:8]}"
        self.slots = max(1, int(node["Resources"]["CPU"]))
        self.silence_limit = settings["silence"]
        here = NodeAffinitySchedulingStrategy(self.node_id, soft=False)
        self.actor = NodeActor.options(scheduling_strategy=here).remote(program, settings)
        self.orders: list[Item] = []
        self.wake = asyncio.Event()
        self.lost: asyncio.Future[str] = asyncio.get_running_loop().create_future()
        # Every worker that has run here, and the one that does now.
        self.workers: list[int] = []
        self.current: int | None = None
        self.generation = 0

    def order(self, kind: bytes, value: Any) -> None:
        self.orders.append((kind, value))
        self.wake.set()

    def lose(self, why: str) -> None:
        if not self.lost.done():
            self.lost.set_result(why)

    async def run(self, on_report: OnReport) -> str:
        """Passes on the node's reports until it is lost, and says why it was."""
        tasks = [asyncio.create_task(self.converse(on_report)), asyncio.create_task(self.watch())]
        for task in tasks:
            task.add_done_callback(self.on_task_ended)
        why = await self.lost
        for task in tasks:
            task.cancel()
        self.orders = []
        return why

    def on_task_ended(self, task: "asyncio.Task[None]") -> None:
        if not task.cancelled() and (error := task.exception()):
            self.lose(f"its Ray actor failed: {' '.join(str(error).split()) or repr(error)}")

    async def converse(self, on_report: OnReport) -> None:
        """Keeps one call waiting at the node for reports, and at most one more on its way."""
        calls: collections.deque[asyncio.Future[list[Item]]] = collections.deque()
        turns = itertools.count()
        while not self.lost.done():
            if not calls or (self.orders and len(calls) < 2):
                calls.append(self.call(next(turns)))
            await self.wake.wait()
            self.wake.clear()
            while calls and calls[0].done() and not self.lost.done():
                self.pass_on(calls.popleft().result(), on_report)
            if not calls and not self.orders:
                timer = asyncio.get_running_loop().call_later(LINGER_SECONDS, self.wake.set)
                await self.wake.wait()
                self.wake.clear()
                timer.cancel()

    def call(self, turn: int) -> "asyncio.Future[list[Item]]":
        orders, self.orders = self.orders, []
        reply = asyncio.wrap_future(self.actor.exchange.remote(turn, orders).future())
        reply.add_done_callback(lambda _: self.wake.set())
        return reply

    def pass_on(self, reports: list[Item], on_report: OnReport) -> None:
        for kind, value in reports:
            on_report(self, kind, value)

    async def watch(self) -> None:
        """Ray's own checks take a minute over a frozen node, and are not ours to set."""
        await self.actor.ping.remote()
        while True:
            await asyncio.sleep(1)
            answer = asyncio.wrap_future(self.actor.ping.remote().future())
            # Short waits, so that a pause of the bridge itself costs the node only one of them.
            for _ in range(self.silence_limit):
                if (await asyncio.wait([answer], timeout=1))[0]:
                    break
            else:
                self.lose(f"it was silent for {self.silence_limit} s")
                return
            answer.result()

    async def stop(self) -> None:
        with contextlib.suppress(Exception):
            await self.actor.stop.remote()
