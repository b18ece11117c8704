"""Carries out a plan of chaos on a real ``fedfire watch``, with real MediaMTX and Mosquitto."""

import fcntl
import json
import os
import resource
import signal
import subprocess
import sys
import threading
import time
from collections import defaultdict
from contextlib import ExitStack, suppress
from datetime import datetime

import httpx
import psutil

from tests.support.cameras import http_server
from tests.support.chaos_cameras import (
    MODEL,
    Scene,
    keep_sending,
    publish_rtsp,
    serve_mjpeg,
    upload,
)
from tests.support.chaos_plan import CAMERAS, OUTPUTS, Spell
from tests.support.services import Broker, RtspServer, Subscriber, is_listening, wait_for
from tests.support.superlink import free_port

_PIPE_BYTES = 4096


class Chaos:
    """``spells`` are as they really happened, and ``memory`` is (second, bytes, threads, files)."""

    def __init__(self, folder):
        self._folder, self._port = folder, free_port()
        self._scenes = {name: Scene() for name in CAMERAS}
        self._broken, self._process, self._began = {}, None, time.monotonic()
        self.spells, self.arrivals, self.memory = [], defaultdict(list), []

    def run(self, spells, seconds):
        with ExitStack() as stack:
            self._set_up(stack)
            self._start_watch()
            stack.callback(lambda: (self._process.kill(), self._process.wait()))
            wait_for(self._is_up)
            self._began = time.monotonic()
            tracks = defaultdict(list)
            for spell in spells:
                tracks[spell.target, spell.kind == "fire"].append(spell)
            threads = [
                threading.Thread(target=self._play, args=[own], daemon=True)
                for own in tracks.values()
            ]
            for thread in threads:
                thread.start()
            while self._now() < seconds or any(thread.is_alive() for thread in threads):
                time.sleep(2)
                with suppress(psutil.Error):
                    own = psutil.Process(self._process.pid)
                    sizes = own.memory_info().rss, own.num_threads(), own.num_fds()
                    self.memory.append((self._now(), *sizes))
            wait_for(self._has_settled)
            time.sleep(1)

    def lost_alarms(self):
        """Those that one output got and another never did, although it had a disk to keep them."""
        restarts = [s for s in self.spells if s.target == "process" and s.kind != "paused"]
        full = [s for s in self.spells if (s.target, s.kind) == ("disk", "full")]
        amnesias = [
            s for s in full if any(s.start < r.end and r.start < s.end + 3 for r in restarts)
        ]
        ids = {name: {event["id"] for _, event in self.arrivals[name]} for name in OUTPUTS}
        return [
            (name, event)
            for heard in OUTPUTS
            for at, event in self.arrivals[heard]
            for name in ("log", "webhook", "mqtt")
            if event["event"] == "alarm" and event["id"] not in ids[name]
            if not any(spell.start - 1 < at < spell.end + 20 for spell in amnesias)
        ]

    def _now(self):
        return time.monotonic() - self._began

    def _hear(self, output, line):
        if line.strip():
            event, now = json.loads(line), self._now()
            age = time.time() - datetime.fromisoformat(event["time"]).timestamp()
            self.arrivals[output].append((now, event | {"raised": now - age}))

    def _set_up(self, stack):
        folder, scenes = self._folder, self._scenes
        server, self._broker = (stack.enter_context(own(folder)) for own in (RtspServer, Broker))
        heard = stack.enter_context(Subscriber(self._broker))
        heard.on("fedfire/depot/events", lambda payload: self._hear("mqtt", payload))
        web = stack.enter_context(http_server(self._answer))
        (folder / "uploads").mkdir()
        senders = [keep_sending(publish_rtsp, scenes[n], server.address(n)) for n in CAMERAS[:2]]
        senders.append(keep_sending(upload, scenes["uploads"], folder / "uploads"))
        sources = [*map(server.address, CAMERAS[:2]), f"{web}/mjpeg", "uploads"]
        self._config = f"""
            site = "depot"
            listen = "127.0.0.1:{self._port}"
            log = "log"
            mqtt = {{ host = "127.0.0.1", port = {self._broker.port} }}
            webhook.url = "{web}/hook"
            snapshots.megabytes = 1
        """ + "".join(
            f"cameras.{name} = {{ source = '{source}', follow = {str(name == 'uploads').lower()}, "
            "dead-seconds = 3, frozen-seconds = 3, clear-frames = 4, repeat-seconds = 10 }\n"
            for name, source in zip(CAMERAS, sources, strict=True)
        )
        (folder / "site.toml").write_text(self._config)
        (folder / "events.jsonl").touch()
        self._link_log("events.jsonl")
        self._pipe = os.pipe()
        fcntl.fcntl(self._pipe[1], fcntl.F_SETPIPE_SZ, _PIPE_BYTES)
        self._is_over = False
        for read in (self._read_stdout, self._read_log):
            threading.Thread(target=read, daemon=True).start()

        def end():
            self._is_over = True
            for scene in scenes.values():
                scene.is_over = True
            for sender in senders:
                sender.join()
            os.close(self._pipe[1])

        stack.callback(end)

    def _start_watch(self):
        """With the good file: a bad one is rightly refused at a start."""
        (self._folder / "start.toml").write_text(self._config)
        (self._folder / "start.toml").replace(self._folder / "site.toml")
        command = ["watch", MODEL, "--config", self._folder / "site.toml", "--json"]
        with (self._folder / "stderr").open("a") as log:
            self._process = subprocess.Popen(
                [sys.executable, "-m", "fedfire", *command], stdout=self._pipe[1], stderr=log
            )

    def _is_up(self):
        assert self._process.poll() is None, (self._folder / "stderr").read_text()[-2000:]
        return is_listening(self._port)

    def _has_settled(self):
        health = httpx.get(f"http://127.0.0.1:{self._port}/health", trust_env=False).json()
        has_alarm = any(camera["alarm"] for camera in health["cameras"].values())
        return health["healthy"] and not has_alarm and not any(health["undelivered"].values())

    def _play(self, spells):
        for spell in spells:
            time.sleep(max(0, spell.start - self._now()))
            start = self._now()
            self._switch(spell, is_on=True)
            time.sleep(spell.end - spell.start)
            self._switch(spell, is_on=False)
            self.spells.append(Spell(start, self._now(), spell.target, spell.kind))

    def _switch(self, spell, *, is_on):
        if spell.kind == "fire":
            self._scenes[spell.target].is_burning = is_on
            return
        self._broken[spell.target] = spell.kind if is_on else None
        match spell.target, spell.kind:
            case camera, kind if camera in CAMERAS:
                self._scenes[camera].breakage = kind if is_on else None
            case "stdout", _ if is_on:
                for _ in range(3):  # The reader may take one more gulp.
                    blank = [self._pipe[1], b"\n" * _PIPE_BYTES]
                    threading.Thread(target=os.write, args=blank, daemon=True).start()
            case "log", _:
                self._link_log("/dev/full" if is_on else "events.jsonl")
            case "mqtt", "paused":
                self._broker.process.send_signal(signal.SIGSTOP if is_on else signal.SIGCONT)
            case "mqtt", _:
                self._broker.stop() if is_on else self._broker.start()
            case "disk", "full":
                self._limit_files()
            case "disk", _:
                self._damage_state(is_on)
            case "config", kind if not self._broken.get("process") and is_listening(self._port):
                is_bad = is_on and kind == "bad"
                (self._folder / "site.toml").write_text("[cameras" if is_bad else self._config)
                self._process.send_signal(signal.SIGHUP)
            case "process", kind:
                self._break_process(kind, is_on)

    def _break_process(self, kind, is_on):
        if kind == "paused":
            self._process.send_signal(signal.SIGSTOP if is_on else signal.SIGCONT)
            if not is_on:  # It may have missed the mending of its file.
                (self._folder / "site.toml").write_text(self._config)
                self._process.send_signal(signal.SIGHUP)
        elif is_on:
            self._process.send_signal(signal.SIGKILL if kind == "killed" else signal.SIGTERM)
            self._process.wait()
        else:
            self._start_watch()
            self._limit_files()
            wait_for(self._is_up)

    def _limit_files(self):
        """To a process, a limit of no bytes is a full disk."""
        size = 0 if self._broken.get("disk") == "full" else resource.RLIM_INFINITY
        with suppress(ProcessLookupError):
            resource.prlimit(
                self._process.pid, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY)
            )

    def _damage_state(self, is_on):
        register = self._folder / "site-state/models/register.json"
        if is_on:
            self._register = register.read_bytes()
            (self._folder / "site-state/standings.json").write_bytes(b"\0\0\0")
        register.write_bytes(b'{"mod' if is_on else self._register)

    def _link_log(self, target):
        (self._folder / "link").symlink_to(target)
        (self._folder / "link").replace(self._folder / "log")

    def _answer(self, request):
        if request.command == "GET":
            return serve_mjpeg(self._scenes["mjpeg"], request)
        event, kind = request.posted(), self._broken.get("webhook")
        event.pop("snapshot_jpeg", None)
        if kind == "hangs":
            return time.sleep(12)
        if kind and not (kind.endswith("but alarms") and event["event"] == "alarm"):
            return request.reply(int(kind[:3]))
        self._hear("webhook", json.dumps(event))
        return request.reply()

    def _read_stdout(self):
        with open(self._pipe[0], "rb", buffering=512) as pipe:
            for line in pipe:
                self._hear("stdout", line)
                while self._broken.get("stdout"):
                    time.sleep(0.1)

    def _read_log(self):
        with (self._folder / "events.jsonl").open() as log:
            line = ""
            while not self._is_over:
                if (line := line + log.readline()).endswith("\n"):
                    self._hear("log", line)
                    line = ""
                else:
                    time.sleep(0.1)
