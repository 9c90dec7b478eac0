"""The bridge's entry: connects to Ray, then serves the driver on standard input and output.

Ray reads its settings when it is imported, so nothing here imports it before they are made.
"""

import asyncio
import contextlib
import ipaddress
import os
import socket
import sys
import threading
import traceback
import urllib.parse
from typing import IO, Any, NoReturn

import tindra_frames as frames

KNOCK_SECONDS = 5
STOP_SECONDS = 3
ADDRESS_REMEDY = "give the head's HOST:PORT, as `ray start --head` prints it"
NODE_MODULES = [
    "tindra_frames",
    "tindra_outputs",
    "tindra_serving",
    "tindra_process",
    "tindra_node",
]


class Driver:
    """The pipe to the driver."""

    def __init__(self) -> None:
        # Ray prints to standard output whatever it is told, so the protocol moves off it.
        self.stream: IO[bytes] = os.fdopen(os.dup(1), "wb")
        os.dup2(2, 1)
        self.flush_due = False
        # The driver ignores whatever was printed before this byte.
        self.stream.write(b"\0")

    def tell(self, kind: bytes, payload: bytes, subject: int) -> None:
        with contextlib.suppress(BrokenPipeError):
            frames.write_frame(self.stream, kind, payload, subject)
        if not self.flush_due:
            self.flush_due = True
            asyncio.get_running_loop().call_soon(self.flush)

    def flush(self) -> None:
        self.flush_due = False
        with contextlib.suppress(BrokenPipeError):
            self.stream.flush()

    def fail(self, why: str) -> NoReturn:
        with contextlib.suppress(BrokenPipeError):
            frames.write_frame(self.stream, frames.FAILED, why.encode(errors="replace"))
        self.flush()
        os._exit(1)


def knock(driver: Driver, address: str) -> bool:
    """Fails at once where Ray would retry for minutes. Returns whether the head is on loopback."""
    try:
        parts = urllib.parse.urlsplit(f"//{address}")
        if parts.netloc != address or not parts.hostname or not parts.port:
            raise ValueError(address)
        with socket.create_connection((parts.hostname, parts.port), KNOCK_SECONDS) as connection:
            if not uses_tls() and not speaks_http2(connection):
                driver.fail(f"what listens at {address} is not a Ray head; {ADDRESS_REMEDY}")
            return ipaddress.ip_address(connection.getpeername()[0]).is_loopback
    except ValueError:
        driver.fail(f"`{address}` is not a Ray address; {ADDRESS_REMEDY}")
    except OSError as error:
        driver.fail(f"nothing answers at {address} ({error}); start Ray, or {ADDRESS_REMEDY}")


def uses_tls() -> bool:
    return os.environ.get("RAY_USE_TLS", "0").lower() in ("1", "true")


def speaks_http2(connection: socket.socket) -> bool:
    """A head is a gRPC server, whose first frame is HTTP/2's SETTINGS (type 4)."""
    connection.sendall(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n")
    with connection.makefile("rb") as answer:
        return answer.read(4)[3:] == b"\x04"


def configure(on_loopback: bool) -> None:
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    os.environ["RAY_USAGE_STATS_REPORT_URL"] = "disabled://"
    if on_loopback:
        # Otherwise Ray looks for this machine's address by connecting to a public one.
        os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
    os.environ.setdefault("RAY_NUM_REDIS_GET_RETRIES", "1")
    os.environ.setdefault("RAY_py_gcs_connect_timeout_s", "5")
    os.environ.setdefault("RAY_gcs_server_request_timeout_seconds", "10")


def connect(driver: Driver, address: str) -> None:
    try:
        import ray
        from ray.exceptions import AuthenticationError
    except ImportError as error:
        driver.fail(
            f"{sys.executable} has no usable Ray ({error}); `pip install` the cluster's version "
            "of `ray`, or set TINDRA_PYTHON to a Python that has it"
        )
    try:
        ray.init(address=address, log_to_driver=False, logging_level="warning")
    except AuthenticationError:
        driver.fail(
            f"the Ray cluster at {address} needs a token, and ours is wrong or missing; set "
            "RAY_AUTH_MODE=token, and RAY_AUTH_TOKEN_PATH to a file with the cluster's token"
        )
    except ConnectionError as error:
        driver.fail(
            f"cannot join a Ray cluster at {address} ({error.__cause__ or error}); "
            f"{ADDRESS_REMEDY}, and run this program on one of the cluster's nodes"
        )
    except Exception as error:
        driver.fail(f"cannot join the Ray cluster at {address}: {error}")


async def serve(driver: Driver, settings: dict[str, Any]) -> NoReturn:
    import ray
    from tindra_cluster import Cluster, ClusterError

    # The nodes have no copy of these modules.
    for name in NODE_MODULES:
        ray.cloudpickle.register_pickle_by_value(sys.modules[name])
    loop = asyncio.get_running_loop()
    # What Ray would encrypt must not go round it in the clear.
    settings["own_ports"] &= not uses_tls()
    cluster = Cluster(sys.stdin.buffer.read(settings["program_bytes"]), settings, driver.tell)
    running = asyncio.create_task(cluster.run())

    def read_commands() -> None:
        while frame := frames.read_frame(sys.stdin.buffer):
            loop.call_soon_threadsafe(cluster.on_command, *frame)
        loop.call_soon_threadsafe(running.cancel)
        # The loop may be stuck in a call to a head that has gone.
        threading.Timer(3 * STOP_SECONDS, os._exit, [1]).start()

    threading.Thread(target=read_commands, daemon=True).start()
    why = "the driver closed the connection"
    try:
        await running
    except asyncio.CancelledError:
        pass
    except ClusterError as error:
        why = str(error)
    except Exception as error:
        traceback.print_exc()
        why = f"the connection to Ray failed: {error}"
    await cluster.stop(STOP_SECONDS)
    # Ray ends the actors, and with them their files, when their owner goes.
    driver.fail(why)


def main(settings: dict[str, Any]) -> None:
    driver = Driver()
    configure(knock(driver, settings["address"]))
    connect(driver, settings["address"])
    asyncio.run(serve(driver, settings))
