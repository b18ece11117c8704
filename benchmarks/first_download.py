"""The bytes of the starter's first use, over a link that is cut off ten times.

A relay on loopback passes the requests on to the Hugging Face hub. At each cut it drops the
connection, stays away for longer than fedfire retries, imposes a rate limit, or kills the command.
"""

import argparse
import itertools
import os
import subprocess
import sys
import tempfile
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import httpx
from huggingface_hub import constants

from benchmarks.timing import row
from fedfire.core.storage import file_sha256
from fedfire.data.fetch.retries import MAX_ATTEMPTS
from fedfire.model.backbones.pins import TWO_STAGE_SHA256

CUTS = 10
BYTES_BETWEEN_CUTS = 33_000_000


class Relay(ThreadingHTTPServer):
    """The link, which counts the bytes of content that it sends."""

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.sent = 0
        self.cuts: list[str] = []
        self.refusals: list[int] = []  # The next answers. For 0 it hangs up.
        self.command: subprocess.Popen[bytes] | None = None
        self._kinds = itertools.cycle(["drop", "kill", "rate limit", "terminate", "outage"])

    def cut_if_due(self) -> bool:
        if len(self.cuts) == CUTS or self.sent < (len(self.cuts) + 1) * BYTES_BETWEEN_CUTS:
            return False
        assert self.command
        self.cuts.append(next(self._kinds))
        match self.cuts[-1]:
            case "kill":
                self.command.kill()
            case "terminate":
                self.command.terminate()
            case "rate limit":
                self.refusals = [429]
            case "outage":
                self.refusals = [0] * MAX_ATTEMPTS
        return True


class Handler(BaseHTTPRequestHandler):
    """One request through the relay."""

    server: Relay

    def do_GET(self) -> None:
        if not self.server.refusals:
            self._pass_on()
        elif self.server.refusals.pop():
            self.send_response(429)
            self.send_header("RateLimit", '"resolvers";r=0;t=4')
            self.end_headers()

    def log_message(self, *_: object) -> None:
        pass

    def _pass_on(self) -> None:
        url = constants.ENDPOINT + self.path
        headers = {"Range": self.headers["Range"], "Accept-Encoding": "identity"}
        with httpx.stream("GET", url, headers=headers, follow_redirects=True, timeout=300) as reply:
            self.send_response(reply.status_code)
            self.send_header("Content-Length", reply.headers["Content-Length"])
            self.end_headers()
            with suppress(ConnectionError):
                for chunk in reply.iter_bytes():
                    self.wfile.write(chunk)
                    self.server.sent += len(chunk)
                    if self.server.cut_if_due():
                        return


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    with Relay() as relay, tempfile.TemporaryDirectory() as scratch:
        threading.Thread(target=relay.serve_forever, daemon=True).start()
        cache = Path(scratch, "cache")
        environment = os.environ | {
            "FEDFIRE_CACHE": str(cache),
            "HF_HOME": f"{scratch}/hub",
            "HF_ENDPOINT": f"http://127.0.0.1:{relay.server_port}",
        }
        words = [sys.executable, "-m", "fedfire", "export", "starter", "--out", f"{scratch}/d.onnx"]
        statuses: list[int] = []
        while 0 not in statuses and len(statuses) <= CUTS:
            relay.command = subprocess.Popen(words, env=environment)
            statuses.append(relay.command.wait())

        (backbone,) = cache.glob("backbones/*.onnx")
        kept = sum(file.stat().st_size for file in cache.rglob("*") if file.is_file())
        row("cuts", ", ".join(relay.cuts))
        row("exit statuses", " ".join(map(str, statuses)))
        row("MB sent", f"{relay.sent / 1e6:.1f}")
        row("MB in the cache", f"{kept / 1e6:.1f}")
        row("the pinned backbone", str(file_sha256(backbone) == TWO_STAGE_SHA256))


if __name__ == "__main__":
    main()
