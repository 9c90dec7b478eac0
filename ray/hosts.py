"""Makes each node of the test cluster a host of its own, for `with-hosts.sh`.

The whole cluster is in new network, mount and process namespaces, which have no way out. The head
has the outermost network, with a switch; each worker node has another, with a link to that switch.
A host's address is made of its keeper's PID. TINDRA_TEST_CLUSTER has two more entries:

    local/          each host's temporary folder, which is `head/` or `nodes/PID/` seen from there
    link PID STATE  a program that makes a host's link sound, cut, slow, firewalled or isolated
"""

import ipaddress
import os
import subprocess
import sys
from pathlib import Path
from typing import NoReturn

MODE = "TINDRA_TEST_HOSTS"
NEW_HOST = ["unshare", "--net", "--mount"]
HEAD = 1
# Ray gets fixed ports, as behind a firewall. Any that the system chooses is in this range.
CHOSEN_PORTS = "32768-60999"
FIREWALL = f"sport {CHOSEN_PORTS} dport {CHOSEN_PORTS} blackhole"
SLOW = "root tbf rate 20mbit burst 32k latency 100ms"


def are_wanted() -> bool:
    return os.environ.get(MODE) == "wanted"


def are_in_use() -> bool:
    return os.environ.get(MODE) == "entered"


def enter(command: list[str]) -> NoReturn:
    """Runs the command as the first process of the cluster's namespaces, which all end with it."""
    os.environ[MODE] = "entered"
    os.environ["PATH"] += ":/usr/sbin:/sbin"
    as_root = ["--map-root-user"] if os.geteuid() else []
    isolated = [*NEW_HOST, *as_root, "--pid", "--fork", "--mount-proc", "--kill-child"]
    os.execvp(isolated[0], [*isolated, *command])


def address_of(host: int) -> str:
    return str(ipaddress.ip_address("10.0.0.0") + host)


def on(host: int, command: str, check: bool = True) -> None:
    words = ["nsenter", "--target", str(host), "--net", *command.split()]
    subprocess.run(words, check=check, stderr=None if check else subprocess.DEVNULL)


def set_up(host: int, own_folder: Path, local: Path) -> None:
    """Called on the host, the head first."""
    subprocess.run(["mount", "--bind", own_folder, local], check=True)
    on(host, "ip link set lo up")
    if host == HEAD:
        on(HEAD, "ip link add name wire type bridge")
        # Otherwise the switch takes that of a link, and changes it when that goes.
        on(HEAD, "ip link set wire address 02:00:00:00:00:01")
    else:
        on(host, f"ip link add name wire type veth peer name host{host} netns {HEAD}")
        on(HEAD, f"ip link set host{host} master wire up")
    on(host, f"ip address add {address_of(host)}/8 dev wire")
    on(host, "ip link set wire up")


def set_link(host: int, state: str) -> None:
    ends = [(host, "wire"), (HEAD, f"host{host}")]
    for end, device in ends:
        on(end, f"tc qdisc delete dev {device} root", check=False)
    on(host, f"ip rule delete {FIREWALL}", check=False)
    if state == "cut":
        on(HEAD, f"ip link set host{host} nomaster")
        return
    isolation = "on" if state == "isolated" else "off"
    on(HEAD, f"ip link set host{host} master wire")
    on(HEAD, f"ip link set host{host} type bridge_slave isolated {isolation}")
    if state == "slow":
        for end, device in ends:
            on(end, f"tc qdisc add dev {device} {SLOW}")
    elif state == "firewalled":
        on(host, f"ip rule add {FIREWALL}")
    elif state not in ("sound", "isolated"):
        sys.exit(f"a link can be sound, cut, slow, firewalled or isolated, and not {state}")
