"""One run of the user's program as a worker, and the sockets on which it is served.

The worker's first connection carries messages and heartbeats. Each later one carries requests for
map outputs, so a slow one delays nothing else. Its standard streams carry no protocol.
"""

import contextlib
import os
import queue
import shutil
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import tindra_frames as frames
from tindra_serving import Server, spawn

START_SECONDS = 30
LAST_WORDS_BYTES = 1000
ENTRY_REMEDY = (
    "call `Plans::serve_if_worker` first in `main`, and build the program for the nodes' system"
)


class WorkerProcess:
    def __init__(
        self,
        program: Path,
        folder: Path,
        settings: dict[str, Any],
        server: Server,
        report: Callable[[bytes, bytes], None],
    ) -> None:
        self.server = server
        self.report = report
        self.silence_limit = settings["silence"]
        self.inbox: queue.SimpleQueue[tuple[bytes, bytes] | None] = queue.SimpleQueue()
        self.started = time.monotonic()
        self.joined = False
        self.addressed = False
        self.silent_seconds = 0
        self.verdict: str | None = None
        self.last_words = b""
        self.reader: threading.Thread | None = None

        self.scratch = folder / "tmp"
        self.scratch.mkdir(exist_ok=True)
        address = folder / "socket"
        address.unlink(missing_ok=True)
        self.listener = socket.socket(socket.AF_UNIX)
        self.listener.bind(str(address))
        self.listener.listen(socket.SOMAXCONN)

        env = {name: value for name, value in os.environ.items() if name != "RAY_AUTH_TOKEN"}
        env["TMPDIR"] = str(self.scratch)
        env["TINDRA_WORKER_SOCKET"] = str(address)
        env["TINDRA_WORKER_PARENT"] = str(os.getpid())
        env["TINDRA_WORKER_OUTPUTS"] = str(server.outputs.folder)
        env["TINDRA_SILENCE_SECONDS"] = str(self.silence_limit)
        self.child = subprocess.Popen(
            [program, *settings["args"]],
            # Relative paths mean the same as on the driver, where the folder is shared.
            cwd=settings["cwd"] if os.access(settings["cwd"], os.X_OK) else self.scratch,
            env=env,
            stdin=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            start_new_session=True,
        )

    def send(self, kind: bytes, payload: bytes) -> None:
        self.addressed = True
        self.inbox.put((kind, payload))

    def lifetime(self) -> float:
        return time.monotonic() - self.started

    def kill(self, why: str | None = None) -> None:
        self.verdict = self.verdict or why
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self.child.pid, signal.SIGKILL)

    def run(self) -> str:
        """Serves the process until it ends, reports all that it sent, and says why it ended."""
        acceptor = spawn(self.accept)
        logger = spawn(self.copy_stderr)
        waiter = spawn(self.child.wait)
        # Counting waits, not reading a clock, keeps a pause of this whole machine from counting.
        while waiter.is_alive():
            waiter.join(1)
            self.silent_seconds += 1
            if self.joined and self.silent_seconds > self.silence_limit:
                self.kill(f"was silent for {self.silence_limit} s")
            elif not self.joined and self.silent_seconds > START_SECONDS:
                self.kill(f"ran for {START_SECONDS} s")
        self.kill()
        self.inbox.put(None)
        with contextlib.suppress(OSError):
            self.listener.shutdown(socket.SHUT_RDWR)
        acceptor.join(1)
        if self.reader:
            self.reader.join()
        logger.join(1)
        self.listener.close()
        shutil.rmtree(self.scratch, ignore_errors=True)
        return self.obituary()

    def obituary(self) -> str:
        code = self.child.returncode
        ending = self.verdict or (
            f"exited with status {code}"
            if code >= 0
            else f"was ended by signal {-code} ({signal.strsignal(-code)})"
        )
        text = f"the worker process {ending}"
        if not self.joined:
            text += f" without becoming a worker; {ENTRY_REMEDY}"
        last_words = self.last_words.decode(errors="replace").strip()
        return f"{text}; its last output was: {last_words}" if last_words else text

    def copy_stderr(self) -> None:
        assert self.child.stderr
        with self.child.stderr as stream:
            while chunk := os.read(stream.fileno(), 1 << 16):
                self.last_words = (self.last_words + chunk)[-LAST_WORDS_BYTES:]
                with contextlib.suppress(OSError):
                    os.write(sys.stderr.fileno(), chunk)

    def accept(self) -> None:
        with contextlib.suppress(OSError):
            self.reader = spawn(self.read_messages, self.listener.accept()[0])
            while True:
                spawn(self.server.serve_worker, self.listener.accept()[0])

    def read_messages(self, connection: socket.socket) -> None:
        with connection, connection.makefile("rb") as stream:
            while frame := frames.read_frame(stream):
                kind, _, payload = frame
                self.silent_seconds = 0
                if kind in (frames.MESSAGE, frames.MORE):
                    self.report(kind, payload)
                elif kind == frames.HELLO:
                    self.joined = True
                    spawn(self.write_messages, connection.dup())
                    self.report(frames.JOINED, b"")
                elif kind == frames.FAILED:
                    self.kill(payload.decode())

    def write_messages(self, connection: socket.socket) -> None:
        with contextlib.suppress(OSError), connection, connection.makefile("wb") as stream:
            while frame := self.inbox.get():
                frames.write_frame(stream, *frame)
                if self.inbox.empty():
                    stream.flush()
