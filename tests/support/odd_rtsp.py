"""An RTSP camera on loopback with the habits that MediaMTX does not have."""

import hashlib
import re
import socket
import socketserver
import struct
import threading
from contextlib import suppress
from fractions import Fraction
from itertools import count, cycle

import av
import numpy as np

ENCODERS = {"H264": "libx264", "H265": "libx265"}


def nal_units(codec, level):
    """A key frame and four more, of one grey level, each small enough for a packet."""
    encoder = av.CodecContext.create(ENCODERS[codec], "w")
    encoder.width = encoder.height = 64
    encoder.pix_fmt = "yuv420p"
    encoder.time_base = Fraction(1, 20)
    encoder.options = {"tune": "zerolatency", "x265-params": "log-level=none:info=0"}
    picture = av.VideoFrame.from_ndarray(np.full((64, 64, 3), level, np.uint8), "rgb24")
    packets = []
    for number in range(5):
        picture.pts = number
        packets += encoder.encode(picture)
    return [re.split(b"\0?\0\0\1", bytes(packet))[1:] for packet in packets + encoder.encode()]


class OddCamera:
    """``tcp_answer`` replaces its answer to a SETUP over TCP. ``digests`` are those it accepts."""

    def __init__(self, tcp_answer=None, digests=(), password="sesame"):
        self.tcp_answer = tcp_answer
        self.digests = digests
        self.password = password
        self.wrong_attempts = 0
        self.stopped = threading.Event()
        self.show("H264", 60)

    def show(self, codec, level):
        """Also to those who are connected, without telling them of the codec."""
        self.frames = cycle(nal_units(codec, level))
        self.codec = codec

    def __enter__(self):
        self._server = socketserver.ThreadingTCPServer(("127.0.0.1", 0), _Connection)
        self._server.daemon_threads = True
        self._server.camera = self
        threading.Thread(target=self._server.serve_forever, args=[0.02]).start()
        self.address = f"rtsp://admin:sesame@127.0.0.1:{self._server.server_address[1]}/hall?a=1"
        return self

    def __exit__(self, *_):
        self.stopped.set()
        self._server.shutdown()
        self._server.server_close()


class _Connection(socketserver.StreamRequestHandler):
    def handle(self):
        self.camera = self.server.camera
        with suppress(OSError, ValueError):
            while first := self.rfile.read(1):
                if first == b"$":
                    self.rfile.read(int.from_bytes(self.rfile.read(3)[1:]))
                    continue
                method, uri, _ = (first + self.rfile.readline()).decode().split()
                lines = iter(lambda: self.rfile.readline().decode().strip(), "")
                headers = dict(line.split(": ", 1) for line in lines)
                status, body = self._answer(method, uri, headers)
                ending = f"CSeq: {headers['CSeq']}\r\nSession: 1\r\nContent-Length: {len(body)}"
                self.wfile.write(f"RTSP/1.0 {status}\r\n{ending}\r\n\r\n{body}".encode())
                if method == "PLAY" and status == "200 OK":
                    threading.Thread(target=self._play, daemon=True).start()

    def _answer(self, method, uri, headers):
        camera = self.camera
        assert f":{self.server.server_address[1]}/hall?a=1" in uri
        if camera.digests and not self._is_signed(method, uri, headers.get("Authorization", "")):
            camera.wrong_attempts += "Authorization" in headers
            offer = 'WWW-Authenticate: Digest realm="a, b", nonce="n", qop="auth", algorithm='
            return "\r\n".join(["401 No", *(offer + name for name in camera.digests)]), ""
        if method == "DESCRIBE":
            lines = ["v=0", "o=- 0 0 IN IP4 127.0.0.1", "s=-", "c=IN IP4 127.0.0.1", "t=0 0"]
            lines += ["m=video 0 RTP/AVP 96", f"a=rtpmap:96 {camera.codec}/90000", "a=control:v"]
            return "200 OK", "\r\n".join([*lines, ""])
        if method == "SETUP":
            self.transport = headers["Transport"]
            if "TCP" in self.transport and camera.tcp_answer:
                return camera.tcp_answer, ""
            return f"200 OK\r\nTransport: {self.transport}", ""
        return "200 OK", ""

    def _is_signed(self, method, uri, header):
        said = {k: a or b for k, a, b in re.findall(r'(\w+)=(?:"([^"]*)"|([^,\s]*))', header)}
        if said.get("algorithm") not in self.camera.digests:
            return False

        def digest(text):
            return hashlib.new(said["algorithm"].replace("-", ""), text.encode()).hexdigest()

        secret = digest(f"admin:a, b:{self.camera.password}")
        target = digest(f"{method}:{uri}")
        return said["response"] == digest(f"{secret}:n:{said['nc']}:{said['cnonce']}:auth:{target}")

    def _play(self):
        way, number = re.search(r"(interleaved|client_port)=(\d+)", self.transport).groups()
        sequence = count()
        with suppress(OSError, ValueError), socket.socket(type=socket.SOCK_DGRAM) as udp:
            for tick in count():
                if self.camera.stopped.wait(0.05) or self.wfile.closed:
                    return
                units = next(self.camera.frames)
                for unit in units:
                    kind = 96 | 128 * (unit is units[-1])
                    packet = struct.pack(">BBHII", 128, kind, next(sequence), 4500 * tick, 1) + unit
                    if way == "interleaved":
                        frame = struct.pack(">cBH", b"$", int(number), len(packet)) + packet
                        self.wfile.write(frame)
                    else:
                        udp.sendto(packet, ("127.0.0.1", int(number)))
