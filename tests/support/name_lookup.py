"""Calls a peer by a host name whose address changes, and prints whether it was reached.

python -m tests.support.name_lookup FEDERATION HOST SECONDS HOSTS_FILE LINE...

Run it in a network namespace, with HOSTS_FILE mounted on /etc/hosts. Each LINE is that file for a
second; the last stays, and the peer then has SECONDS to answer.
"""

import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import grpc

from fedfire.federation.members.bundle import CERTIFICATE, KEY, Bundle
from fedfire.federation.rotation.peer_client import PeerClient
from fedfire.federation.state import wire_pb2 as wire

PORT = 7450


def serve(bundle):
    answer = grpc.unary_unary_rpc_method_handler(lambda *_: b"")
    handler = grpc.method_handlers_generic_handler("fedfire.v1.Peer", {"Gossip": answer})
    server = grpc.server(ThreadPoolExecutor(1), [handler])
    credentials = grpc.ssl_server_credentials([(bundle.read(KEY), bundle.read(CERTIFICATE))])
    server.add_secure_port(f"127.0.0.1:{PORT}", credentials)
    server.start()
    return server


def is_reached(peer, seconds):
    """Calls as a node's heartbeat does."""
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        with suppress(grpc.RpcError):
            peer.gossip(wire.Envelope(), 5)
            return True
        time.sleep(0.2)
    return False


if __name__ == "__main__":
    federation, host, seconds, hosts, *lines, last = sys.argv[1:]
    server = serve(Bundle(Path(federation, "node-0")))
    peer = PeerClient(Bundle(Path(federation, "admin")), "node-0", f"{host}:{PORT}", 1024)
    for line in lines:
        Path(hosts).write_text(f"{line}\n")
        assert not is_reached(peer, 1)
    Path(hosts).write_text(f"{last}\n")
    print(is_reached(peer, float(seconds)))
