"""A real ``fedfire watch`` with its console, cameras that can be set on fire, and a webhook."""

import json
from collections import defaultdict
from contextlib import ExitStack, contextmanager

import httpx

from fedfire.console.auth.accounts import Accounts
from tests.support.cameras import http_server
from tests.support.chaos_cameras import MODEL, Scene, serve_mjpeg
from tests.support.services import wait_for
from tests.support.superlink import free_port
from tests.support.watching import Watching

NAME, PASSWORD, CAMERA_PASSWORD = "robin", "correct horse", "s3cret-Pw"
_FILE = """\
# The depot's watch.
site = "depot"
log = "events.jsonl"    # For the insurer.
{extra}

# Above the loading bay.
[cameras.hall]
source = "{hall}"
rate = 3    # More than usual.
clear-frames = 2
dead-seconds = 5

[cameras.yard]
source = "{yard}"
rate = 3
clear-frames = 2
dead-seconds = 5

# The pager.
[webhook]
url = "{web}/hook"
"""


class Site:
    """Any path of its web server is a camera. ``posted`` is what its webhook has taken."""

    def __init__(self, folder, extra="", model=MODEL, scene=Scene, host="127.0.0.1"):
        self._host = host
        self.config, self.state, self.model = folder / "site.toml", folder / "site-state", model
        self.scenes, self.posted, self.hook_status = defaultdict(scene), [], 200
        self.port, self._extra, self._stack = free_port(), extra, ExitStack()
        self.url, self.accounts = f"http://127.0.0.1:{self.port}", Accounts(self.state / "console")

    def __enter__(self):
        self._web = self._stack.enter_context(http_server(self._answer))
        sources = {name: self.source(name) for name in ("hall", "yard")}
        self.config.write_text(_FILE.format(extra=self._extra, web=self._web, **sources))
        with ExitStack() as on_failure:  # Or its server would keep the tests from ending.
            on_failure.callback(self._stack.close)
            self.start()
            on_failure.pop_all()
        return self

    def __exit__(self, failure, *_):
        self.watch.__exit__(failure)
        for scene in self.scenes.values():
            scene.is_over = True
        self._stack.close()

    def start(self):
        watch = Watching(self.model, "--config", self.config, port=self.port, host=self._host)
        self.watch = watch.__enter__()
        wait_for(
            lambda: "The console is at" in "".join(self.watch.log) or self.watch.process.poll()
        )
        assert self.watch.process.poll() is None, self.watch.log

    def stop(self):
        self.watch.__exit__(None)

    def source(self, name):
        return (
            self._web.replace("//", f"//admin:{CAMERA_PASSWORD}@") + f"/{name}?pw={CAMERA_PASSWORD}"
        )

    def setup_code(self):
        wait_for((file := self.state / "console" / "setup-code").exists)
        return file.read_text().strip()

    def client(self, **options):
        return Api(**{"base_url": f"{self.url}/api", "timeout": 60, "trust_env": False} | options)

    def sign_in(self, api):
        if NAME not in self.accounts.read():
            self.accounts.set_password(NAME, PASSWORD)
        api.ask("POST /session", name=NAME, password=PASSWORD)
        return api

    def logged(self, kind, **fields):
        log = self.config.with_name("events.jsonl")
        lines = log.read_text().split("\n")[:-1] if log.exists() else []
        wanted = {"event": kind, **fields}.items()
        return [event for event in map(json.loads, lines) if wanted <= event.items()]

    @contextmanager
    def burning(self, api, camera="hall"):
        """Gives the incident."""

        def standing():
            return [own for own in api.ask("GET /state")["standing"] if own["camera"] == camera]

        wait_for(lambda: api.camera(camera)["sees"])
        self.scenes[camera].is_burning = True
        try:
            yield wait_for(standing)[0]
        finally:
            self.scenes[camera].is_burning = False
        wait_for(lambda: not standing())

    def incident(self, api, camera="hall"):
        with self.burning(api, camera) as incident:
            return incident

    def _answer(self, request):
        name = request.path[1:].partition("?")[0]
        if name == "hook":
            event, status = request.posted(), self.hook_status
            self.posted += [event] * (status == 200)
            request.reply(status)
        elif name == "nothing":
            request.reply(404)
        else:
            serve_mjpeg(self.scenes[name], request)


class Api(httpx.Client):
    def ask(self, line, expect=200, **fields):
        """``line`` is like "GET /state". Gives the answer's JSON."""
        method, path = line.split()
        place = "params" if method == "GET" else "json"
        reply = self.request(method, path, **{place: fields})
        assert reply.status_code == expect, reply.text
        return reply.json()

    def camera(self, name):
        cameras = self.ask("GET /state")["cameras"]
        return next((own for own in cameras if own["name"] == name), None)
