"""The private Ray cluster behind `with-cluster.sh`. It listens on loopback and calls nobody.
For `with-hosts.sh`, `hosts.py` puts its nodes on a private network instead.

The command gets RAY_ADDRESS, the token's settings, TINDRA_PYTHON, and TINDRA_TEST_CLUSTER, a folder
for fault tests:

    nodes/PID/      one for each living worker node, and that node's TMPDIR
    add-node        a program that starts another worker node and prints its PID

PID is the node's keeper, which its processes also find in TINDRA_TEST_NODE. Sent SIGTERM, the
keeper kills the whole node without warning; SIGUSR1 freezes the node, and SIGUSR2 thaws it.
"""

import contextlib
import ctypes
import fcntl
import os
import secrets
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path
from typing import Any, NoReturn

import hosts
import psutil

PR_SET_CHILD_SUBREAPER = 36
START_SECONDS = 180

# Unless told all this, Ray reports usage and finds its address by connecting to a public one.
NO_OUTSIDE_TRAFFIC = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "disabled://",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
}


def adopt_orphans() -> None:
    """Keeps every process started from here a descendant, so that all can be found."""
    if ctypes.CDLL(None, use_errno=True).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) != 0:
        raise OSError(ctypes.get_errno(), "cannot adopt orphaned processes")


def signal_descendants(number: int) -> None:
    signalled: set[psutil.Process] = set()
    while fresh := set(psutil.Process().children(recursive=True)) - signalled:
        signalled |= fresh
        for process in fresh:
            with contextlib.suppress(psutil.Error):
                process.send_signal(number)


def kill_descendants() -> None:
    # Stopped first, so that none sees another go and says goodbye.
    signal_descendants(signal.SIGSTOP)
    signal_descendants(signal.SIGKILL)
    with contextlib.suppress(ChildProcessError):
        while True:
            os.wait()


def start_ray(folder: Path, head: bool) -> None:
    from ray._private import node, parameter, services

    address = folder / "address"
    while not head and not address.exists():
        time.sleep(0.05)
    role = (
        {"num_cpus": 0, "include_dashboard": False, "no_monitor": True}
        if head
        else {"num_cpus": 1, "gcs_address": address.read_text()}
    )
    network: dict[str, Any] = {
        "node_ip_address": "127.0.0.1",
        "node_manager_port": 0,
        "min_worker_port": 0,
        "max_worker_port": 0,
    }
    if hosts.are_in_use():
        network = {
            "node_ip_address": hosts.address_of(hosts.HEAD if head else os.getpid()),
            "gcs_server_port": 6379 if head else None,
            "node_manager_port": 6380,
            "object_manager_port": 6381,
            "min_worker_port": 10002,
            "max_worker_port": 19999,
        }
    parameters = parameter.RayParams(
        num_gpus=0,
        # Looking for TPUs can query a cloud's metadata service.
        resources={"TPU": 0},
        object_store_memory=1 << 30,
        include_log_monitor=False,
        dashboard_agent_listen_port=0,
        # Nodes that start together would pick the same names.
        raylet_socket_name=str(folder / f"raylet-{os.getpid()}"),
        plasma_store_socket_name=str(folder / f"plasma-{os.getpid()}"),
        **role,
        **network,
    )
    started = node.Node(parameters, head=head, shutdown_at_exit=False, spawn_reaper=False)
    services.wait_for_node(started.gcs_address, started.plasma_store_socket_name, START_SECONDS)
    if head:
        (folder / "address.new").write_text(started.gcs_address)
        (folder / "address.new").rename(address)


def keep_node(folder: Path, head: bool) -> NoReturn:
    """Runs one node until it is killed or the cluster's owner goes."""
    adopt_orphans()
    scratch = folder / ("head" if head else f"nodes/{os.getpid()}")
    scratch.mkdir(exist_ok=True)
    ready = os.dup(1)
    os.dup2(2, 1)
    os.environ.update(
        HOME=str(folder),
        RAY_TMPDIR=str(folder),
        TMPDIR=str(scratch),
        TINDRA_TEST_NODE=str(os.getpid()),
    )
    if hosts.are_in_use():
        os.environ.update(RAY_TMPDIR=str(folder / "local"), TMPDIR=str(folder / "local"))
        if not head:
            hosts.set_up(os.getpid(), scratch, folder / "local")
    # A killed node leaves Ray's list soon, so the next driver does not wait for it. A frozen one
    # stays for most of a minute, as by default.
    os.environ.setdefault("RAY_health_check_period_ms", "500")
    os.environ.setdefault("RAY_health_check_initial_delay_ms", "1000")

    def end(*_: object) -> NoReturn:
        kill_descendants()
        shutil.rmtree(folder if head else scratch, ignore_errors=True)
        os._exit(0)

    def follow_owner() -> None:
        with contextlib.suppress(OSError), (folder / "owner").open() as lock:
            fcntl.flock(lock, fcntl.LOCK_SH)
        signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM)

    signal.signal(signal.SIGTERM, end)
    signal.signal(signal.SIGUSR1, lambda *_: signal_descendants(signal.SIGSTOP))
    signal.signal(signal.SIGUSR2, lambda *_: signal_descendants(signal.SIGCONT))
    threading.Thread(target=follow_owner, daemon=True).start()
    try:
        start_ray(folder, head)
    except BaseException:
        kill_descendants()
        raise
    os.write(ready, b"ready\n")
    with contextlib.suppress(ChildProcessError):
        while True:
            os.wait()
    end()


def start_nodes(folder: Path, roles: list[str]) -> list[int]:
    new_host = hosts.NEW_HOST if hosts.are_in_use() else []
    with (folder / "log").open("a") as log:
        keepers = [
            subprocess.Popen(
                [*(new_host if role == "worker" else []), sys.executable, __file__, role, folder],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=log,
                env=os.environ | NO_OUTSIDE_TRAFFIC,
                start_new_session=True,
            )
            for role in roles
        ]
    for keeper in keepers:
        assert keeper.stdout
        if not keeper.stdout.readline():
            sys.exit(f"Ray did not start:\n{(folder / 'log').read_text()}")
    return [keeper.pid for keeper in keepers]


def write_program(path: Path, *arguments: str) -> None:
    command = shlex.join([sys.executable, os.path.abspath(__file__), *arguments])
    path.write_text(f'#!/bin/sh\nexec {command} "$@"\n')
    path.chmod(0o700)


def prepare(folder: Path) -> None:
    (folder / "nodes").mkdir()
    (folder / "token").write_text(secrets.token_hex(32))
    # With this in its home, the head does not ask cloud metadata services where it is.
    (folder / "ray_bootstrap_config.yaml").write_text("{}")
    write_program(folder / "add-node", "add", str(folder))
    if hosts.are_in_use():
        write_program(folder / "link", "link")
        for name in ["head", "local"]:
            (folder / name).mkdir()
        hosts.set_up(hosts.HEAD, folder / "head", folder / "local")
    for name in ["RAY_AUTH_TOKEN", "RAY_ADDRESS"]:
        os.environ.pop(name, None)
    os.environ.update(
        NO_OUTSIDE_TRAFFIC,
        RAY_AUTH_MODE="token",
        RAY_AUTH_TOKEN_PATH=str(folder / "token"),
        TINDRA_PYTHON=sys.executable,
        TINDRA_TEST_CLUSTER=str(folder),
    )


def run_command(command: list[str]) -> int:
    try:
        child = subprocess.Popen(command, close_fds=False)
    except OSError as error:
        print(f"cannot run {command[0]}: {error.strerror}", file=sys.stderr)
        return 127
    for number in [signal.SIGINT, signal.SIGTERM, signal.SIGHUP]:
        signal.signal(number, lambda number, _: os.kill(child.pid, number))
    while True:
        pid, status = os.wait()
        if pid == child.pid:
            code = os.waitstatus_to_exitcode(status)
            return code if code >= 0 else 128 - code


def run(command: list[str]) -> int:
    adopt_orphans()
    stop_signals = [signal.SIGINT, signal.SIGTERM, signal.SIGHUP]
    for number in stop_signals:
        signal.signal(number, lambda number, _: sys.exit(128 + number))
    # Not under TMPDIR, which may be long: Ray's socket paths must fit in 107 bytes.
    folder = Path(tempfile.mkdtemp(prefix="ray-", dir="/tmp"))
    with (folder / "owner").open("w") as lock:
        # The keepers wait for this lock, so they end even if this process is killed.
        fcntl.flock(lock, fcntl.LOCK_EX)
        try:
            prepare(folder)
            start_nodes(folder, ["head", "worker", "worker"])
            os.environ["RAY_ADDRESS"] = (folder / "address").read_text()
            return run_command(command)
        finally:
            for number in stop_signals:
                signal.signal(number, signal.SIG_IGN)
            kill_descendants()
            if hosts.are_in_use():
                subprocess.run(["umount", "--lazy", folder / "local"], check=False)
            shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    action, *arguments = sys.argv[1:]
    if action == "run" and hosts.are_wanted():
        hosts.enter([sys.executable, *sys.argv])
    elif action == "link":
        hosts.set_link(int(arguments[0]), arguments[1])
    elif action == "run":
        sys.exit(run(arguments))
    elif action == "add":
        print(*start_nodes(Path(arguments[0]), ["worker"]))
    else:
        keep_node(Path(arguments[0]), head=action == "head")
