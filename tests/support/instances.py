"""Boots what moto launches: a container with systemd for each instance, on a bridge of its own.

The image is Debian, so ``dnf`` only checks that what it is asked for is there. The real AWS CLI
reaches moto's S3 through a relay, which allows only what the instance's role does.
"""

import ctypes
import os
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, HTTPServer
from ipaddress import ip_address
from urllib.parse import unquote, urlsplit

from botocore.awsrequest import AWSRequest
from moto.core.models import botocore_stubber

from tests.support.aws import REGION
from tests.support.namespaces import Namespaces, ip

RELAY = "10.74.0.1"
_PROGRAMS = {
    "dnf": 'test "$*" = "install -y -q python3.11 python3.11-pip" && which python3.11',
    "aws": f"""export AWS_EC2_METADATA_DISABLED=true AWS_ACCESS_KEY_ID=a AWS_SECRET_ACCESS_KEY=a
exec /usr/bin/aws --endpoint-url http://{RELAY} "$@" """,
}


def podman(*words, **options):
    return subprocess.run(["podman", *map(str, words)], capture_output=True, text=True, **options)


class Instances:
    """The containers have no route beyond their bridge."""

    def __init__(self, aws, count, image, wheels, folder):
        self._aws, self._image, self._wheels, self._folder = aws, image, wheels, folder
        self._network, self.launched, self._jobs, self._booting = Namespaces(count), {}, {}, []
        self._network.hosts = [str(ip_address("10.74.0.10") + n) for n in range(count)]
        self.by_cloud_init = {}

    def __enter__(self):
        (self._folder / "bin").mkdir()
        for name, script in _PROGRAMS.items():
            (self._folder / "bin" / name).write_text(f"#!/bin/sh\n{script}\n")
            (self._folder / "bin" / name).chmod(0o755)
        (self._folder / "pip.conf").write_text("[global]\nno-index = true\nfind-links = /wheels\n")
        # Where this machine picks other BLAS kernels by hand, a model's last bits depend on it.
        blas = " ".join(f"{k}={v}" for k, v in os.environ.items() if k.startswith("OPENBLAS_"))
        (self._folder / "system.conf").write_text(f"[Manager]\nDefaultEnvironment={blas}\n")
        self._network.__enter__()
        ip("-n", self._network.hub, "address", "add", f"{RELAY}/24", "dev", "switch")
        with ThreadPoolExecutor(1) as thread:
            self._relay = thread.submit(self._listen_on_the_bridge).result()
        threading.Thread(target=self._relay.serve_forever).start()
        self._aws.after.append(self._play_aws)
        return self

    def __exit__(self, failure, *_):
        for name in self.launched:
            if failure:
                print(
                    self.run(
                        name, "cat /var/log/fedfire-boot.log; journalctl -u 'fedfire-*'"
                    ).stdout
                )
            podman("rm", "--force", "--time", 0, name)
        for boot in self._booting:
            boot.join()
        self._relay.shutdown()
        self._relay.server_close()
        self._network.__exit__()

    def run(self, instance, script):
        return podman("exec", instance, "sh", "-c", script)

    def _play_aws(self, operation, arguments, reply):
        if operation == "RunInstances":
            self._boot(reply["Instances"][0], arguments["UserData"])
        elif operation == "SendCommand":
            self._jobs[reply["Command"]["CommandId"]] = "\n".join(
                arguments["Parameters"]["commands"]
            )
        elif operation == "GetCommandInvocation":
            done = self.run(arguments["InstanceId"], self._jobs[arguments["CommandId"]])
            status = "Failed" if done.returncode else "Success"
            reply |= {"Status": status, "StatusDetails": status}
            reply["StandardOutputContent"] = done.stdout[:24_000]
            reply["StandardErrorContent"] = done.stderr[:8_000]

    def _boot(self, instance, user_data):
        name, number = (
            instance["InstanceId"],
            self._network.hosts.index(instance["PrivateIpAddress"]),
        )
        self.launched[name] = instance
        (script := self._folder / name).write_text(user_data)
        script.chmod(0o700)
        mounts = {
            script: "/user-data",
            self._wheels: "/wheels",
            self._folder / "bin": "/usr/local/bin",
            self._folder / "pip.conf": "/etc/pip.conf",
            self._folder / "system.conf": "/etc/systemd/system.conf",
        }
        podman(
            *("run", "--detach", "--pull=never", "--systemd=always", "--http-proxy=false"),
            *(f"--volume={here}:{there}:ro" for here, there in mounts.items()),
            *(f"--name={name}", f"--network=ns:/run/netns/{self._network.names[number]}"),
            *(self._image, "/sbin/init"),
            check=True,
        )
        self.run(name, "until systemctl is-active multi-user.target; do sleep 1; done")

        def cloud_init():
            self.by_cloud_init[name] = self.run(name, "/user-data").returncode

        self._booting.append(threading.Thread(target=cloud_init))
        self._booting[-1].start()

    def _listen_on_the_bridge(self):
        """Moves the calling thread into the bridge's namespace, where its socket then stays."""
        with open(f"/run/netns/{self._network.hub}") as namespace:
            assert ctypes.CDLL(None).setns(namespace.fileno(), 0) == 0
        relay = HTTPServer((RELAY, 80), _Relay, bind_and_activate=False)
        relay.socket.bind(relay.server_address)  # server_bind would look up a name.
        relay.server_activate()
        relay.allows = self._allows
        return relay

    def _allows(self, caller, action, bucket, key):
        (instance,) = (i for i in self.launched.values() if i["PrivateIpAddress"] == caller)
        return self._aws.allows(instance, action, bucket, key)


class _Relay(BaseHTTPRequestHandler):
    def answer(self):
        bucket, _, key = unquote(urlsplit(self.path).path)[1:].partition("/")
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        action = {"GET": "GetObject", "HEAD": "GetObject", "DELETE": "DeleteObject"}
        status, headers, content = 403, {}, b""
        if self.server.allows(
            self.client_address[0], action.get(self.command, "PutObject"), bucket, key
        ):
            url = f"https://s3.{REGION}.amazonaws.com{self.path}"
            sent = {name: value for name, value in self.headers.items() if name != "Host"}
            request = AWSRequest(self.command, url, sent, body).prepare()
            status, headers, content = botocore_stubber.process_request(request)
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(content.encode() if isinstance(content, str) else content or b"")

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = answer  # noqa: N815

    def log_message(self, *_):
        pass
