"""Answers workers' requests for map outputs. `src/worker/fetch.rs` is the other side.

Other nodes' workers ask at a port of our own, since Ray's calls copy everything several times. This
node's worker asks over its Unix socket, also for what it cannot get at another node's port. The
bridge comes to the same port, and its connection is handed to the actor.
"""

import contextlib
import errno
import hmac
import secrets
import socket
import struct
import threading
import time
from collections.abc import Callable
from typing import IO, Any, cast

import ray
import tindra_frames as frames
from tindra_outputs import Outputs, Request

# The first and the end of the buckets, the pages to skip, and the length of the store's name.
REQUEST_HEAD = "<IIQB"
# A smaller page is copied, so that several share one write.
SENDFILE_BYTES = 32 << 10
# A call through Ray shows no progress, so it may take this many times as long as a silence.
RELAY_PATIENCE = 4

# A task's position in a request, and a page of its output, or None if that is lost.
Relayed = tuple[int, bytes | None]


def spawn(target: Callable[..., object], *args: object) -> threading.Thread:
    thread = threading.Thread(target=target, args=args, daemon=True)
    thread.start()
    return thread


def one_line(error: BaseException) -> str:
    return " ".join(str(error).split()) or repr(error)


def parse(shuffle: int, payload: bytes) -> tuple[str, Request]:
    first, end, skipped, length = struct.unpack_from(REQUEST_HEAD, payload)
    rest = payload[struct.calcsize(REQUEST_HEAD) :]
    request = Request(shuffle, range(first, end), frames.task_ids(rest[length:]), skipped)
    return rest[:length].decode(), request


class Server:
    def __init__(
        self,
        outputs: Outputs,
        settings: dict[str, Any],
        converse: Callable[[IO[bytes], IO[bytes]], None],
    ) -> None:
        self.outputs = outputs
        self.converse = converse
        self.name = outputs.folder.name
        self.silence_limit: int = settings["silence"]
        self.secret = secrets.token_hex(16)
        self.peers: dict[str, Any] = {}
        host = ray.util.get_node_ip_address()
        port = self.listen(host) if settings["own_ports"] else 0
        self.address = f"{self.name} {host} {port} {self.secret}"

    def listen(self, host: str) -> int:
        """Returns the port, or zero if the node's address is not one that it can listen on."""
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        try:
            listener = socket.create_server((host, 0), family=family, backlog=socket.SOMAXCONN)
        except OSError:
            return 0
        spawn(self.accept, listener)
        return int(listener.getsockname()[1])

    def accept(self, listener: socket.socket) -> None:
        while True:
            try:
                spawn(self.serve_peer, listener.accept()[0])
            except (OSError, RuntimeError):
                # Out of files or threads. Those who are turned away come through Ray.
                time.sleep(0.1)

    def serve_peer(self, connection: socket.socket) -> None:
        with contextlib.suppress(OSError), connection:
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
            connection.settimeout(self.silence_limit)
            with connection.makefile("rb") as requests:
                if hmac.compare_digest(requests.read(len(self.secret)), self.secret.encode()):
                    connection.settimeout(None)
                    self.answer_all(connection, requests)

    def serve_worker(self, connection: socket.socket) -> None:
        with contextlib.suppress(OSError), connection, connection.makefile("rb") as requests:
            self.answer_all(connection, requests)

    def answer_all(self, connection: socket.socket, requests: IO[bytes]) -> None:
        with cast(IO[bytes], connection.makefile("wb", 2 * SENDFILE_BYTES)) as answers:
            while frame := frames.read_frame(requests):
                kind, shuffle, payload = frame
                if kind == frames.HELLO:
                    self.converse(requests, answers)
                    return
                if kind == frames.GET:
                    self.answer(*parse(shuffle, payload), connection, answers)
                else:
                    frames.write_frame(answers, frames.BEAT)
                answers.flush()

    def answer(
        self, name: str, request: Request, connection: socket.socket, answers: IO[bytes]
    ) -> None:
        if name == self.name:
            self.send_pages(request, connection, answers)
        elif why := self.relay(name, request, answers):
            frames.write_frame(answers, frames.FAILED, why.encode(errors="replace"))
            return
        frames.write_frame(answers, frames.DONE)

    def send_pages(self, request: Request, connection: socket.socket, answers: IO[bytes]) -> None:
        for position, file, start, length in self.outputs.pages(request):
            if not file:
                frames.write_frame(answers, frames.MISSING, subject=position)
            elif SENDFILE_BYTES <= length <= frames.MOST_BYTES:
                frames.write_header(answers, frames.PAGE, position, length)
                answers.flush()
                if connection.sendfile(file, start, length) != length:
                    raise OSError(errno.EIO, "a map output was cut short")
            else:
                frames.write_frame(answers, frames.PAGE, read(file, start, length), position)

    def read_pages(self, request: Request) -> tuple[list[Relayed], bool]:
        """The first pages of an answer, for a call through Ray, and whether they are all."""
        pages: list[Relayed] = []
        size = 0
        for position, file, start, length in self.outputs.pages(request):
            if size >= frames.MOST_BYTES:
                return pages, False
            pages.append((position, read(file, start, length) if file else None))
            size += length
        return pages, True

    def relay(self, name: str, request: Request, answers: IO[bytes]) -> str | None:
        """Passes on what another node's actor reads. Says why, if that cannot be reached."""
        # The task that the answer has come to, and how many of its pages have been passed on.
        current, taken = 0, request.skipped
        while True:
            first = current
            rest = request._replace(tasks=request.tasks[first:], skipped=taken)
            try:
                pages, is_all = self.call_peer(name, rest, answers)
            except (ray.exceptions.RayError, ValueError, TimeoutError) as error:
                self.peers.pop(name, None)
                return one_line(error)
            for position, page in pages:
                taken = taken + 1 if first + position == current else 1
                current = first + position
                kind = frames.MISSING if page is None else frames.PAGE
                frames.write_frame(answers, kind, page or b"", current)
            if is_all:
                return None

    def call_peer(self, name: str, request: Request, answers: IO[bytes]) -> Any:
        peer = self.peers.get(name) or self.peers.setdefault(name, ray.get_actor(name))
        # As plain values, since each node has its own copy of these modules.
        reply = peer.read_pages.options(concurrency_group="outputs").remote(*request)
        seconds = RELAY_PATIENCE * self.silence_limit
        for _ in range(seconds):
            if ray.wait([reply], timeout=1)[0]:
                return ray.get(reply, timeout=self.silence_limit)
            frames.write_frame(answers, frames.BEAT)
            answers.flush()
        raise TimeoutError(f"it was silent for {seconds} s")


def read(file: IO[bytes], start: int, length: int) -> bytes:
    """A file that ends too soon gives zeros, which no checksum of the reader's accepts."""
    file.seek(start)
    pieces = []
    while length and (piece := file.read(length)):
        pieces.append(piece)
        length -= len(piece)
    return b"".join(pieces) + bytes(length)
