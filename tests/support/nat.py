"""Hosts behind home routers, in network namespaces. The bridge's namespace plays the internet."""

import shutil
import subprocess

from tests.support.namespaces import Namespaces, can_make_namespaces, ip

# It picks outer ports at random, lets in only replies and forwarded ports, and has no loopback
# from its LAN to its own outer address.
_RULES = """
table ip router {{
    chain ports {{ type nat hook prerouting priority dstnat; {forwards} }}
    chain out {{ type nat hook postrouting priority srcnat; oif wire masquerade fully-random; }}
    chain through {{
        type filter hook forward priority filter; policy drop;
        iif lan accept; ct state established,related accept; ct status dnat accept;
    }}
}}
"""


def can_make_routers():
    return bool(shutil.which("nft")) and can_make_namespaces()


class Routers(Namespaces):
    """``hosts`` are the routers' public addresses. Every LAN is 192.168.1.0/24."""

    def __init__(self, count):
        super().__init__(count)
        self.devices = []

    def __enter__(self):
        super().__enter__()
        for router in self.names:
            ip("-n", router, "link", "add", "lan", "type", "bridge")
            self.bring_up(router, "lan", "192.168.1.1")
            ip("netns", "exec", router, "sh", "-c", "echo 1 >/proc/sys/net/ipv4/ip_forward")
        return self

    def __exit__(self, *_):
        for device in self.devices:
            ip("netns", "delete", device)
        super().__exit__()

    def add_device(self, number, address):
        """Behind that router. Gives the words that run a command on the device."""
        router, port = self.names[number], f"lan{len(self.devices)}"
        ip("netns", "add", device := f"{router}-{port}")
        self.devices.append(device)
        ip("-n", router, "link", "add", port, "type", "veth", "peer", "wire", "netns", device)
        ip("-n", router, "link", "set", port, "master", "lan", "up")
        self.bring_up(device, "wire", address)
        ip("-n", device, "route", "add", "default", "via", "192.168.1.1")
        return ["ip", "netns", "exec", device]

    def start_nat(self, number, forwarded):
        """``forwarded`` has a HOST:PORT on the LAN for each outer TCP port."""
        forwards = "".join(
            f"iif wire tcp dport {port} dnat to {to};" for port, to in forwarded.items()
        )
        rules = _RULES.format(forwards=forwards)
        subprocess.run([*self.inside(number), "nft", "-f", "-"], input=rules, text=True, check=True)
