"""The bridge's line to one worker's actor: orders and reports, in order, and a heartbeat.

They cross a connection to the actor's own port, which is far quicker than a call through Ray. If it
has none, or that is out of reach, they ride on such calls.
"""

import asyncio
import collections
import contextlib
import itertools
import struct
import uuid
from collections.abc import Callable, Coroutine, Mapping
from typing import Any

import ray
import tindra_frames as frames
from tindra_frames import Frame
from tindra_node import BEAT_SECONDS, Node
from tindra_placement import NodeInfo
from tindra_serving import one_line

CONNECT_SECONDS = 3
# After a report, how long the driver has to answer before an empty call goes out instead. An
# answer in time rides on the call that fetches the next report, so a round trip is one call.
LINGER_SECONDS = 0.002

# Ray must repeat nothing: recovery is the driver's. The threads serve two exchanges, a ping and a
# stop. Other nodes' reads have threads of their own, so that they delay none of those.
NodeActor: Any = ray.remote(
    max_restarts=0,
    max_task_retries=0,
    max_concurrency=4,
    concurrency_groups={"outputs": 4},
    enable_task_events=False,
)(Node)

OnReport = Callable[["Link", bytes, int, bytes], None]
Connection = tuple[asyncio.StreamReader, asyncio.StreamWriter]


async def connect(host: str, port: int, secret: str) -> Connection | None:
    """A proxy may accept a connection that leads nowhere, so the actor has to answer."""
    if not port:
        return None
    writer = None
    with contextlib.suppress(OSError, EOFError, asyncio.TimeoutError):
        opening = asyncio.open_connection(host, port)
        reader, writer = await asyncio.wait_for(opening, CONNECT_SECONDS)
        writer.write(secret.encode() + struct.pack(frames.HEADER, frames.BEAT, 0, 0))
        answer = await asyncio.wait_for(reader.readexactly(frames.HEADER_SIZE), CONNECT_SECONDS)
        if answer.startswith(frames.BEAT):
            return reader, writer
    if writer:
        writer.close()
    return None


class Link:
    def __init__(
        self, node_id: str | None, options: dict[str, Any], program: Any, settings: dict[str, Any]
    ) -> None:
        # If Ray is to choose the node, these are known only once it has.
        self.node_id = node_id
        self.node: NodeInfo = {}
        self.store = ""
        self.silence_limit = settings["silence"]
        self.silent_seconds = 0
        name = f"tindra-scratch-{uuid.uuid4().hex}"
        self.actor = NodeActor.options(name=name, **options).remote(name, program, settings)
        self.writer: asyncio.StreamWriter | None = None
        # Those that wait for a call.
        self.orders: list[Frame] = []
        self.wake = asyncio.Event()
        self.tasks: list[asyncio.Task[None]] = []
        self.lost: asyncio.Future[str] = asyncio.get_running_loop().create_future()
        # Every worker that has run here, and the one that does now.
        self.workers: list[int] = []
        self.current: int | None = None
        self.generation = 0

    @property
    def host(self) -> str:
        return f"{self.node.get('NodeManagerAddress', '')}/{(self.node_id or '')[:8]}"

    def order(self, kind: bytes, subject: int, payload: bytes) -> None:
        if not self.writer:
            self.orders.append((kind, subject, payload))
            self.wake.set()
        elif not self.writer.is_closing():
            self.writer.write(struct.pack(frames.HEADER, kind, subject, len(payload)) + payload)

    def lose(self, why: str) -> None:
        if not self.lost.done():
            self.lost.set_result(why)

    async def run(self, nodes: Mapping[str, NodeInfo], on_report: OnReport) -> str:
        """Passes on the node's reports until it is lost, and says why it was."""
        self.start(self.open(nodes, on_report))
        why = await self.lost
        for task in self.tasks:
            task.cancel()
        if self.writer:
            self.writer.transport.abort()
        self.orders = []
        return why

    def start(self, work: Coroutine[None, None, None]) -> None:
        self.tasks.append(asyncio.create_task(work))
        self.tasks[-1].add_done_callback(self.on_task_ended)

    def on_task_ended(self, task: "asyncio.Task[None]") -> None:
        if not task.cancelled() and (error := task.exception()):
            self.lose(f"its Ray actor failed: {one_line(error)}")

    async def open(self, nodes: Mapping[str, NodeInfo], on_report: OnReport) -> None:
        node_id, self.store = await self.actor.locate.remote()
        name, host, port, secret = self.store.split(" ")
        # A node that has only just joined is not listed until the next survey.
        while node_id not in nodes:
            await asyncio.sleep(0.05)
        self.node_id, self.node = node_id, nodes[node_id]
        if connection := await connect(host, int(port), secret):
            reader, self.writer = connection
            self.order(frames.HELLO, 0, b"")
            self.start(self.listen(reader, on_report))
        else:
            # Otherwise each other worker would wait to find the port closed too.
            self.store = f"{name} {host} 0 {secret}"
            self.start(self.converse(on_report))
            self.start(self.ping())
        # Ray's own checks take a minute over a frozen node, and are not ours to set. Counting
        # waits, not reading a clock, keeps a pause of the bridge itself from counting.
        while self.silent_seconds < self.silence_limit:
            await asyncio.sleep(1)
            self.silent_seconds += 1
        self.lose(f"it was silent for {self.silence_limit} s")

    async def listen(self, reader: asyncio.StreamReader, on_report: OnReport) -> None:
        async def read(length: int) -> bytes:
            """On a slow link, a part of a frame is a sign of life too."""
            pieces = []
            while length:
                if not (piece := await reader.read(length)):
                    raise ConnectionError("it closed its connection")
                self.silent_seconds = 0
                pieces.append(piece)
                length -= len(piece)
            return b"".join(pieces)

        while not self.lost.done():
            kind, generation, length = struct.unpack(frames.HEADER, await read(frames.HEADER_SIZE))
            if length > frames.MOST_BYTES:
                raise ConnectionError(f"it sent a frame of {length} bytes")
            payload = await read(length)
            if kind != frames.BEAT and not self.lost.done():
                on_report(self, kind, generation, payload)

    async def converse(self, on_report: OnReport) -> None:
        """Keeps one call waiting at the node for reports, and at most one more on its way."""
        calls: collections.deque[asyncio.Future[list[Frame]]] = collections.deque()
        turns = itertools.count()
        while not self.lost.done():
            if not calls or (self.orders and len(calls) < 2):
                calls.append(self.call(next(turns)))
            await self.wake.wait()
            self.wake.clear()
            while calls and calls[0].done() and not self.lost.done():
                for report in calls.popleft().result():
                    on_report(self, *report)
            if not calls and not self.orders:
                timer = asyncio.get_running_loop().call_later(LINGER_SECONDS, self.wake.set)
                await self.wake.wait()
                self.wake.clear()
                timer.cancel()

    def call(self, turn: int) -> "asyncio.Future[list[Frame]]":
        orders = frames.take_batch(self.orders)
        if self.orders:
            self.wake.set()
        reply = asyncio.wrap_future(self.actor.exchange.remote(turn, orders).future())
        reply.add_done_callback(lambda _: self.wake.set())
        return reply

    async def ping(self) -> None:
        while True:
            await self.actor.ping.remote()
            self.silent_seconds = 0
            await asyncio.sleep(BEAT_SECONDS)

    async def stop(self) -> None:
        with contextlib.suppress(Exception):
            await self.actor.stop.remote()
