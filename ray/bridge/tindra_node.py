"""The Ray actor behind each worker: it keeps that process alive, and owns its map outputs.

Orders and reports are frames. They cross a connection to its own port, or else Ray's calls.
"""

import concurrent.futures
import contextlib
import fcntl
import os
import shutil
import subprocess
import tempfile
import threading
from pathlib import Path
from typing import IO, Any

import ray
import tindra_frames as frames
from tindra_frames import Frame
from tindra_outputs import Outputs, Request
from tindra_process import WorkerProcess
from tindra_serving import Relayed, Server, spawn

# How long a call waits for something to report.
PARK_SECONDS = 30
BEAT_SECONDS = 0.5
IDLE_CRASH_LIMIT = 5
LONGEST_PAUSE_SECONDS = 2.0

# Ray kills an actor and its children without warning when the driver dies. This orphan outlives
# them, ends the process group that it was last told of, and removes the folders.
JANITOR = """
exec 3<&0
(
    while read -r line <&3; do group=$line; done
    [ -z "$group" ] || kill -s KILL -- "-$group"
    rm -rf -- "$@" || { sleep 1; rm -rf -- "$@"; }
) >/dev/null 2>&1 &
"""


def hold(folder: Path) -> None:
    """Locks a folder for as long as this process lives, as `store/src/folder_lock.rs` would.

    The worker writes the lock's reach, and sweeps the folders of actors that were killed.
    """
    lock, draft = tempfile.mkstemp(dir=folder)
    with contextlib.suppress(OSError):
        fcntl.flock(lock, fcntl.LOCK_EX)
        os.rename(draft, folder / "lock")
        fcntl.flock(os.open(folder, os.O_RDONLY), fcntl.LOCK_SH)


class Node:
    def __init__(self, name: str, program: bytes, settings: dict[str, Any]) -> None:
        self.settings = settings
        self.changed = threading.Condition()
        self.reports: list[Frame] = []
        self.next_turn = 0
        self.stopping = threading.Event()
        self.process: WorkerProcess | None = None
        # How many processes this node has started. Messages name the one that they are of.
        self.generation = 0
        self.folder = Path(tempfile.mkdtemp(prefix="tindra-scratch-"))
        root = settings["scratch_root"]
        is_usable = root and os.access(root, os.W_OK)
        self.outputs = Outputs(Path(root if is_usable else self.folder, name))
        self.outputs.folder.mkdir(mode=0o700)
        hold(self.folder)
        hold(self.outputs.folder)
        self.server = Server(self.outputs, settings, self.converse)
        # Deleting large files takes long enough to delay the next task.
        self.deleter = concurrent.futures.ThreadPoolExecutor(1)
        janitor = subprocess.Popen(
            ["/bin/sh", "-c", JANITOR, "tindra-janitor", self.folder, self.outputs.folder],
            stdin=subprocess.PIPE,
            start_new_session=True,
        )
        janitor.wait()
        assert janitor.stdin
        self.janitor = janitor.stdin
        self.supervisor = spawn(self.supervise, program)

    def locate(self) -> tuple[str, str]:
        """The id of its node, and the address of its map outputs."""
        return ray.get_runtime_context().get_node_id(), self.server.address

    def read_pages(self, *request: Any) -> tuple[list[Relayed], bool]:
        return self.server.read_pages(Request(*request))

    def ping(self) -> None:
        """Answers, unless the node is dead or frozen."""

    def exchange(self, turn: int, orders: list[Frame]) -> list[Frame]:
        """Carries out orders, then waits until there is something to report or a newer call."""
        with self.changed:
            self.changed.wait_for(lambda: self.next_turn == turn)
            for order in orders:
                self.obey(*order)
            self.next_turn += 1
            self.changed.notify_all()
            self.changed.wait_for(lambda: self.reports or self.next_turn > turn + 1, PARK_SECONDS)
            return [] if self.next_turn > turn + 1 else frames.take_batch(self.reports)

    def converse(self, orders: IO[bytes], reports: IO[bytes]) -> None:
        """Does the work of `exchange` for as long as the bridge's connection lasts."""
        spawn(self.write_reports, reports)
        while order := frames.read_frame(orders):
            with self.changed:
                self.obey(*order)

    def write_reports(self, stream: IO[bytes]) -> None:
        with contextlib.suppress(OSError, ValueError):
            while True:
                with self.changed:
                    self.changed.wait_for(lambda: self.reports, BEAT_SECONDS)
                    batch = frames.take_batch(self.reports)
                for kind, generation, payload in batch or [(frames.BEAT, 0, b"")]:
                    frames.write_frame(stream, kind, payload, generation)
                stream.flush()

    def stop(self) -> None:
        with self.changed:
            self.stopping.set()
            if self.process:
                self.process.kill()
        self.supervisor.join()
        for folder in (self.outputs.folder, self.folder):
            shutil.rmtree(folder, ignore_errors=True)

    def obey(self, kind: bytes, subject: int, payload: bytes) -> None:
        if kind == frames.RELEASE:
            self.deleter.submit(self.outputs.release, subject, frames.task_ids(payload))
        elif self.process and self.process.joined and subject == self.generation:
            self.process.send(kind, payload)

    def report(self, kind: bytes, payload: bytes) -> None:
        with self.changed:
            self.reports.append((kind, self.generation, payload))
            self.changed.notify_all()

    def supervise(self, program: bytes) -> None:
        try:
            path = self.folder / "bin" / self.settings["name"]
            path.parent.mkdir()
            path.write_bytes(program)
            path.chmod(0o700)
            why = self.keep_running(path)
        except OSError as error:
            why = (
                f"cannot run the program: {error}; build it for the nodes' system, and start Ray "
                "with a short TMPDIR that has room and allows programs to run"
            )
        self.report(frames.FAILED, why.encode(errors="replace"))

    def keep_running(self, program: Path) -> str:
        """Replaces workers as they die, and says why once that is of no more use.

        The driver limits the attempts of a task that kills its worker, and the node must outlast
        such a job. So only deaths that no message can have caused count towards giving up.
        """
        idle_crashes = 0
        pause = 0.0
        while not self.stopping.wait(pause):
            with self.changed:
                if self.stopping.is_set():
                    break
                self.generation += 1
                process = WorkerProcess(
                    program, self.folder, self.settings, self.server, self.report
                )
                self.process = process
            os.write(self.janitor.fileno(), b"%d\n" % process.child.pid)
            why = process.run()
            os.write(self.janitor.fileno(), b"\n")
            with self.changed:
                self.process = None
            if process.joined:
                self.report(frames.CRASHED, why.encode(errors="replace"))
            elif self.generation == 1:
                return why
            idle_crashes = 0 if process.addressed else idle_crashes + 1
            if idle_crashes == IDLE_CRASH_LIMIT:
                return f"{idle_crashes} workers in a row died before they had work: {why}"
            brief = process.lifetime() < 5 * LONGEST_PAUSE_SECONDS
            pause = min(2 * pause + 0.02, LONGEST_PAUSE_SECONDS) if brief else 0.0
        return "the driver stopped"
