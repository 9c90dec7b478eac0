"""Usage: await_load.py WAITING_CPUS IDLE_NODES

Waits until that is what the test cluster's head would tell an autoscaler.
"""

import os
import sys
import time

from ray._raylet import GcsClient
from ray.autoscaler.v2.sdk import get_cluster_resource_state
from ray.core.generated.autoscaler_pb2 import NodeStatus

PATIENCE_SECONDS = 120


def load(head: GcsClient) -> list[int]:
    state = get_cluster_resource_state(head)
    requests = state.pending_resource_requests
    waiting = sum(it.count * it.request.resources_bundle.get("CPU", 0) for it in requests)
    workers = [node for node in state.node_states if node.total_resources.get("CPU")]
    return [int(waiting), sum(node.status == NodeStatus.IDLE for node in workers)]


head = GcsClient(address=os.environ["RAY_ADDRESS"])
deadline = time.monotonic() + PATIENCE_SECONDS
while (found := load(head)) != [int(word) for word in sys.argv[1:]]:
    if time.monotonic() > deadline:
        sys.exit(f"the load stays at {found}")
    time.sleep(0.1)
