"""Usage: await_load.py NAME=NUMBER...

Waits until that is what the test cluster's head would tell an autoscaler. `load` has the names.
"""

import os
import sys
import time

from ray._raylet import GcsClient
from ray.autoscaler.v2.sdk import get_cluster_resource_state
from ray.core.generated.autoscaler_pb2 import NodeStatus

PATIENCE_SECONDS = 120
STORE = "object_store_memory"


def load(head: GcsClient) -> set[str]:
    state = get_cluster_resource_state(head)
    requests = state.pending_resource_requests
    waiting = sum(it.count * it.request.resources_bundle.get("CPU", 0) for it in requests)
    nodes = [node for node in state.node_states if node.status != NodeStatus.DEAD]
    idle = sum(node.status == NodeStatus.IDLE for node in nodes if node.total_resources.get("CPU"))
    stored = sum(node.total_resources[STORE] - node.available_resources[STORE] for node in nodes)
    return {f"waiting_cpus={waiting:.0f}", f"idle_nodes={idle}", f"stored_bytes={stored:.0f}"}


head = GcsClient(address=os.environ["RAY_ADDRESS"])
deadline = time.monotonic() + PATIENCE_SECONDS
while not (found := load(head)).issuperset(sys.argv[1:]):
    if time.monotonic() > deadline:
        sys.exit(f"the load stays at {sorted(found)}")
    time.sleep(0.1)
