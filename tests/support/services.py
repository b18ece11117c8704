"""A real RTSP server, cameras that publish to it, and a real MQTT broker, all on loopback."""

import json
import os
import shutil
import signal
import socket
import subprocess
import threading
import time
from contextlib import suppress

import av
import pytest
from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion

from tests.support.superlink import free_port

PATIENCE = 120


def wait_for(condition, seconds=PATIENCE):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return result


def program(name):
    """Without it the test is skipped, unless FEDFIRE_TEST_SERVICES says that all are there."""
    path = shutil.which(name, path=f"{os.environ['PATH']}{os.pathsep}/usr/sbin")
    if not path and not os.environ.get("FEDFIRE_TEST_SERVICES"):
        pytest.skip(f"needs {name}")
    assert path, f"{name} is missing"
    return path


def is_listening(port):
    with suppress(OSError), socket.create_connection(("127.0.0.1", port), 1):
        return True
    return False


class Service:
    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()

    def start(self):
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        self.process = subprocess.Popen(self.command, cwd=self.folder, **quiet)
        wait_for(lambda: is_listening(self.port))

    def stop(self):
        self.process.terminate()
        self.process.wait()


class RtspServer(Service):
    PASSWORD = "s3cret-Pw"

    def __init__(self, folder, certificate=None, **settings):
        self.folder, self.port, self._secure_port = folder, free_port(), free_port()
        actions = [{"action": "read"}, {"action": "publish"}]
        config = {
            "rtspAddress": f"127.0.0.1:{self.port}",
            "rtspTransports": ["tcp"],
            **dict.fromkeys(["rtmp", "hls", "webrtc", "srt"], False),
            **settings,
            "authInternalUsers": [{"user": "admin", "pass": self.PASSWORD, "permissions": actions}],
            "paths": {"all_others": {}},
        }
        if certificate:
            config |= {
                "rtspEncryption": "optional",
                "rtspsAddress": f"127.0.0.1:{self._secure_port}",
                "rtspServerCert": str(certificate),
                "rtspServerKey": str(certificate.with_suffix(".key")),
            }
        (folder / "mediamtx.yml").write_text(json.dumps(config))
        self.command = [program("mediamtx"), "mediamtx.yml"]

    def address(self, path):
        return f"rtsp://admin:{self.PASSWORD}@127.0.0.1:{self.port}/{path}"

    def secure_address(self, path):
        return f"rtsps://admin:{self.PASSWORD}@127.0.0.1:{self._secure_port}/{path}"


class Camera:
    """Sends a video's packets as they are, in real time and over and over."""

    def __init__(self, video, address):
        self._video, self._address = video, address

    def __enter__(self):
        self._stopped, sending = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._send, args=[sending])
        self._thread.start()
        assert sending.wait(PATIENCE)
        return self

    def __exit__(self, *_):
        self._stopped.set()
        self._thread.join()

    def _send(self, sending):
        options = {"rtsp_transport": "tcp"}
        with av.open(self._video) as video, av.open(self._address, "w", "rtsp", options) as out:
            source, offset = video.streams.video[0], 0
            stream = out.add_stream_from_template(source)
            out.start_encoding()
            self.began = time.time()
            sending.set()
            while True:
                for packet in filter(lambda packet: packet.size, video.demux(source)):
                    packet.pts, packet.dts = packet.pts + offset, packet.dts + offset
                    if self._stopped.wait(self.began + packet.dts * source.time_base - time.time()):
                        return
                    packet.stream = stream
                    out.mux(packet)
                video.seek(0)
                offset += source.duration


class Broker(Service):
    """It keeps its subscribers' sessions across a restart."""

    def __init__(self, folder, *settings):
        self.folder, self.port = folder, free_port()
        lines = [f"listener {self.port} 127.0.0.1", "allow_anonymous true", "persistence true"]
        (folder / "mosquitto.conf").write_text("\n".join([*lines, *settings, "user root", ""]))
        self.command = [program("mosquitto"), "-c", "mosquitto.conf"]

    def reload(self):
        self.process.send_signal(signal.SIGHUP)


class Subscriber:
    def __init__(self, broker, name="subscriber"):
        self.messages, subscribed = [], threading.Event()
        self._client = client = Client(CallbackAPIVersion.VERSION2, name, clean_session=False)
        client.on_connect = lambda *_: client.subscribe("#", qos=1)
        client.on_subscribe = lambda *_: subscribed.set()
        client.on_message = lambda _c, _d, message: self.messages.append(message)
        client.reconnect_delay_set(1, 1)
        client.connect("127.0.0.1", broker.port)
        client.loop_start()
        assert subscribed.wait(PATIENCE)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._client.disconnect()
        self._client.loop_stop()

    def on(self, topic, take):
        """From now on, instead of keeping any message."""
        self._client.on_message = lambda _c, _d, own: own.topic == topic and take(own.payload)

    def publish(self, topic, payload, retain=False):
        self._client.publish(topic, payload, qos=1, retain=retain).wait_for_publish(PATIENCE)

    def all(self, topic):
        return [message.payload for message in self.messages[:] if message.topic == topic]

    def last(self, topic):
        return next((m.payload for m in self.messages[::-1] if m.topic == topic), None)

    def events(self):
        """Each once, in the order in which they first came."""
        events = (json.loads(m.payload) for m in self.messages[:] if m.topic.endswith("/events"))
        return list({event["id"]: event for event in events}.values())
