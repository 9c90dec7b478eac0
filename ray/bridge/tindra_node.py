"""The Ray actor on each node: it keeps one worker process alive and owns that node's blocks.

Orders and reports are plain (kind, value) pairs, since this module travels by value.
"""

import os
import shutil
import subprocess
import tempfile
import threading
from pathlib import Path
from typing import Any

import tindra_frames as frames
from tindra_blocks import SharedBlocks
from tindra_process import WorkerProcess, spawn

Item = tuple[bytes, Any]

# A parked call holds on to the blocks that it shared, so it does not stay for long.
PARK_SECONDS = 1
IDLE_CRASH_LIMIT = 5
LONGEST_PAUSE_SECONDS = 2.0

# Ray kills an actor and its children without warning when the driver dies. This orphan outlives
# them, ends the process group that it was last told of, and removes the folder.
JANITOR = """
exec 3<&0
(
    while read -r line <&3; do group=$line; done
    [ -z "$group" ] || kill -s KILL -- "-$group"
    rm -rf -- "$1" || { sleep 1; rm -rf -- "$1"; }
) >/dev/null 2>&1 &
"""


class Node:
    def __init__(self, program: bytes, settings: dict[str, Any]) -> None:
        self.settings = settings
        self.blocks = SharedBlocks()
        self.changed = threading.Condition()
        self.reports: list[Item] = []
        self.urgent = False
        self.next_turn = 0
        self.stopping = threading.Event()
        self.process: WorkerProcess | None = None
        # How many processes this node has started. An order names the one that it is for.
        self.generation = 0
        self.folder = Path(tempfile.mkdtemp(prefix="tindra-"))
        janitor = subprocess.Popen(
            ["/bin/sh", "-c", JANITOR, "tindra-janitor", self.folder],
            stdin=subprocess.PIPE,
            start_new_session=True,
        )
        janitor.wait()
        assert janitor.stdin
        self.janitor = janitor.stdin
        self.supervisor = spawn(self.supervise, program)

    def ping(self) -> None:
        """Answers, unless the node is dead or frozen."""

    def exchange(self, turn: int, orders: list[Item]) -> list[Item]:
        """Carries out orders, then waits until there is something to report or a newer call."""
        with self.changed:
            self.changed.wait_for(lambda: self.next_turn == turn)
            for kind, value in orders:
                self.obey(kind, value)
            self.next_turn += 1
            self.changed.notify_all()
            self.changed.wait_for(lambda: self.urgent or self.next_turn > turn + 1, PARK_SECONDS)
            if self.next_turn > turn + 1:
                return []
            reports, self.reports, self.urgent = self.reports, [], False
            return reports

    def stop(self) -> None:
        with self.changed:
            self.stopping.set()
            if self.process:
                self.process.kill()
        self.supervisor.join()
        shutil.rmtree(self.folder, ignore_errors=True)

    def obey(self, kind: bytes, value: Any) -> None:
        if kind == frames.SHARE:
            self.blocks.share(value)
        elif kind == frames.RELEASE:
            self.blocks.release(value)
        elif self.process and self.process.joined and value[0] == self.generation:
            self.process.send(value[1])

    def report(self, kind: bytes, value: Any) -> None:
        with self.changed:
            if kind == frames.JOINED:
                value = self.generation
            self.reports.append((kind, value))
            # A new block can wait for the message that tells the driver of it.
            if kind != frames.PUT:
                self.urgent = True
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
        self.report(frames.FAILED, why)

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
                    program, self.folder, self.settings, self.blocks, self.report
                )
                self.process = process
            os.write(self.janitor.fileno(), b"%d\n" % process.child.pid)
            why = process.run()
            os.write(self.janitor.fileno(), b"\n")
            with self.changed:
                self.process = None
            if process.joined:
                self.report(frames.CRASHED, why)
            elif self.generation == 1:
                return why
            idle_crashes = 0 if process.addressed else idle_crashes + 1
            if idle_crashes == IDLE_CRASH_LIMIT:
                return f"{idle_crashes} workers in a row died before they had work: {why}"
            brief = process.lifetime() < 5 * LONGEST_PAUSE_SECONDS
            pause = min(2 * pause + 0.02, LONGEST_PAUSE_SECONDS) if brief else 0.0
        return "the driver stopped"
