"""A Ray cluster on loopback. It prints its address, and kills a node at a line of stdin."""

import sys

from ray.cluster_utils import Cluster

SMALL = {"num_cpus": 1, "object_store_memory": 80 << 20}

head = {**SMALL, "include_dashboard": False, "node_ip_address": "127.0.0.1"}
cluster = Cluster(initialize_head=True, head_node_args=head)
try:
    second = cluster.add_node(
        **SMALL, node_ip_address="127.0.0.1", env_vars={"NODE_NAME": "second"}
    )
    print(f"address {cluster.address}", flush=True)
    for _ in sys.stdin:
        cluster.remove_node(second, allow_graceful=False)
        print("killed", flush=True)
finally:
    cluster.shutdown()
