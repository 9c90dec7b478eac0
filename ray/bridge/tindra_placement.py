"""Which workers a driver should have, and how the memory of their nodes is divided."""

from collections import Counter
from collections.abc import Collection
from typing import Any

from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

# A node, as `ray.nodes()` describes it.
NodeInfo = dict[str, Any]


def cpus_of(node: NodeInfo) -> float:
    return float(node["Resources"].get("CPU", 0))


class Placement:
    def __init__(self, settings: dict[str, Any], driver_node: str) -> None:
        self.reserved_cpus: int | None = settings["reserved_cpus"]
        self.max_workers: int | None = settings["max_workers"]
        # How many workers to reserve CPUs for. Zero until `wanted` settles it, if it is not given.
        self.reservations = self.max_workers or 0
        self.driver_node = driver_node

    def room_on(self, nodes: Collection[NodeInfo]) -> int:
        """How many workers these nodes could hold."""
        if self.reserved_cpus:
            return sum(int(cpus_of(node) // self.reserved_cpus) for node in nodes)
        return sum(cpus_of(node) > 0 for node in nodes)

    def wanted(self, nodes: Collection[NodeInfo]) -> int:
        """How many workers to have. With reserved CPUs, the first answer stands for good.

        Reservations that no node has room for wait, which is what the autoscaler looks for. One
        more for each node that it adds would have it add yet another.
        """
        if self.reserved_cpus:
            self.reservations = self.reservations or max(1, self.room_on(nodes))
            return self.reservations
        return min(self.room_on(nodes), self.max_workers or len(nodes))

    def choose(
        self, count: int, free: list[NodeInfo], losses: Counter[str | None]
    ) -> list[str | None]:
        """The nodes for so many more workers, each None if it is for Ray to choose."""
        if self.reserved_cpus:
            return [None] * count

        def rank(node: NodeInfo) -> tuple[int, bool, float, str]:
            # A worker on the driver's node has half the memory.
            name = node["NodeID"]
            return losses[name], name == self.driver_node, -cpus_of(node), name

        return [node["NodeID"] for node in sorted(free, key=rank)[:count]]

    def actor_options(self, node_id: str | None, unfit: Collection[str]) -> dict[str, Any]:
        if node_id:
            here = NodeAffinitySchedulingStrategy(node_id, soft=False)
            return {"num_cpus": 0, "scheduling_strategy": here}
        options: dict[str, Any] = {"num_cpus": self.reserved_cpus}
        if unfit:
            options["label_selector"] = {"ray.io/node-id": f"!in({','.join(unfit)})"}
        return options

    def slots_on(self, node: NodeInfo) -> int:
        return self.reserved_cpus or max(1, int(cpus_of(node)))

    def worker_memory(self, node: NodeInfo) -> dict[str, Any]:
        fraction = min(1, self.reserved_cpus / cpus_of(node)) if self.reserved_cpus else 1
        return share(node, fraction / 2 if node["NodeID"] == self.driver_node else fraction)

    def driver_memory(self, node: NodeInfo) -> dict[str, Any]:
        return share(node, 0.5 if self.room_on([node]) else 1.0)


def share(node: NodeInfo, fraction: float) -> dict[str, Any]:
    """A `MemoryShare`, as the driver reads it."""
    return {
        "offered": int(node["Resources"].get("memory", 0)) or None,
        "set_aside": int(node["Resources"].get("object_store_memory", 0)),
        "fraction": fraction,
    }
