"""Streams of a still room with a sensor's noise, in which something may begin to happen."""

from fractions import Fraction

import av
import numpy as np

from fedfire.data.media.video import Decoder
from fedfire.watch.sources.packets import LivePacket

RATE = 15
_X264 = {"preset": "veryfast", "sc_threshold": "0", "threads": "1"}
_X265 = "log-level=none:pools=none:scenecut=0"


def encoding(kind, key_seconds, kilobits=300):
    """A codec's name, and an encoder with its options."""
    keys = {"g": str(round(RATE * key_seconds))}
    live = {"tune": "zerolatency", **keys}
    constant = dict.fromkeys(("b", "minrate", "maxrate", "bufsize"), f"{kilobits}k")
    return {
        "variable": ("h264", "libx264", _X264 | live | {"crf": "23"}),
        "constant": ("h264", "libx264", _X264 | live | constant | {"nal-hrd": "cbr"}),
        "b-frames": ("h264", "libx264", _X264 | keys | {"crf": "23"}),
        "hevc": (
            "hevc",
            "libx265",
            live | constant | {"preset": "ultrafast", "x265-params": _X265},
        ),
        "mjpeg": ("mjpeg", "mjpeg", {"qmin": "3", "qmax": "3", "threads": "1"}),
        "mpeg4": ("mpeg4", "mpeg4", keys | {"b": f"{kilobits}k"}),
    }[kind]


def encoded(greys, kind, key_seconds, noise=1.5, kilobits=300, repeats=1):
    """Each frame's bytes, its number, and whether it is a key frame. A slow sensor ``repeats``."""
    _, name, options = encoding(kind, key_seconds, kilobits)
    encoder = av.CodecContext.create(name, "w")
    encoder.options = options
    encoder.time_base = Fraction(1, RATE)
    encoder.framerate = RATE
    encoder.pix_fmt = "yuvj420p" if kind == "mjpeg" else "yuv420p"
    random = np.random.default_rng(0)
    packets = []
    for number, grey in enumerate(greys):
        if not number:
            encoder.height, encoder.width = grey.shape
            grain = random.normal(0, noise, 4 * grey.size).round().astype(np.int16)
            colour = np.full((len(grey) // 2, encoder.width), 128)
        if number % repeats == 0:
            start = random.integers(3 * grey.size)
            noisy = grey + grain[start : start + grey.size].reshape(grey.shape)
        planes = np.vstack([noisy.clip(0, 255), colour]).astype(np.uint8)
        picture = av.VideoFrame.from_ndarray(planes, encoder.pix_fmt)
        picture.pts = number
        packets += encoder.encode(picture)
    return [(bytes(each), each.pts, each.is_keyframe) for each in packets + encoder.encode()]


def live_packets(frames, kind):
    """As one connection gives them, on a clock that begins at zero."""
    decoder = Decoder(av.CodecContext.create(encoding(kind, 1)[0], "r"), lambda: None)
    for order, (content, number, is_key) in enumerate(frames):
        packet = av.Packet(content)
        packet.pts = number
        packet.time_base = Fraction(1, RATE)
        packet.is_keyframe = is_key
        yield LivePacket(packet, decoder, order / RATE, has_true_stamp=True)
