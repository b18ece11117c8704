"""The motion maps against plain arithmetic, and the shipped network on what it must tell apart."""

import av
import numpy as np
import pytest
from PIL import Image

from fedfire.data.media.box import Box
from fedfire.model.augment.flames import laid_in, synthetic_flame
from fedfire.model.motion.decision import FlameEvidence, SmokeEvidence, shipped_decision
from fedfire.model.motion.maps import Map, coarse, motion_maps
from fedfire.model.motion.network import Motion, shipped_network
from fedfire.model.motion.veil import VeilMeter
from fedfire.model.motion.window import MAX_FRAMES, MIN_FRAMES, WindowBuffer, grey_size


def room(seed=0):
    blocks = np.random.default_rng(seed).integers(40, 160, (33, 60), np.uint8)
    return blocks.repeat(8, axis=0).repeat(8, axis=1)


@pytest.mark.parametrize("count", [MIN_FRAMES, 8, MAX_FRAMES])
def test_the_maps_are_what_they_say(count):
    frames = np.random.default_rng(count).integers(0, 256, (count, 12, 24), np.uint8)
    exact = frames.astype(float)
    steps = np.diff(exact, axis=0)
    undone = np.minimum(abs(steps[1:]), abs(steps[:-1])) * (steps[1:] * steps[:-1] < 0)
    expected = {
        Map.MEAN: exact.mean(axis=0),
        Map.BRIGHTEST: exact.max(axis=0),
        Map.DARKEST: exact.min(axis=0),
        Map.STEP: 24 * np.sqrt(abs(steps).mean(axis=0)),
        Map.REVERSAL: 24 * np.sqrt(undone.mean(axis=0)),
        Map.LAST_STEP: 128 + steps[-1] / 2,
    }
    maps = motion_maps(frames)
    for plane, values in expected.items():
        assert maps[plane] == pytest.approx(values.clip(0, 255), abs=1.01), plane.name
    means = exact.reshape(count, 4, 3, 8, 3).mean(axis=(2, 4))
    assert coarse(frames) == pytest.approx(means, abs=1)


@pytest.mark.parametrize(("rate", "frames"), [(30, 12), (10, 12), (4, 11), (2, 6), (1, 3)])
def test_a_window_is_the_last_second_or_two(rate, frames):
    buffer = WindowBuffer()
    for number in range(6 * rate):
        picture = av.VideoFrame.from_ndarray(np.full((720, 1280), number, np.uint8), "gray")
        buffer.add(picture, number / rate)
    assert np.shape(buffer.window) == (frames, *grey_size(1280, 720)[::-1])
    assert np.diff([grey[0, 0] for grey in buffer.window]).min() == max(1, rate // 10)


def test_a_window_begins_anew_when_the_clock_or_the_size_jumps():
    buffer = WindowBuffer()
    lengths = []
    for seconds, side in [(5, 24), (5.1, 24), (0, 24), (0.1, 24), (0.2, 48)]:
        buffer.add(av.VideoFrame.from_ndarray(np.zeros((side, side), np.uint8), "gray"), seconds)
        lengths.append(len(buffer.window))
    assert lengths == [1, 2, 1, 2, 1]


def test_peaks_are_apart_and_the_highest_comes_first():
    logits = np.full((20, 40), -9, np.float32)
    logits[2:4, 30:34] = 3
    logits[10:15, 4:6] = 1
    logits[18, 20] = -3
    first, second = Motion(logits, 0).peaks(4, -2)
    assert first == (Box(30 / 40, 2 / 20, 34 / 40, 4 / 20), 3)
    assert second == (Box(4 / 40, 10 / 20, 6 / 40, 15 / 20), 1)


def filmed(box, numbers, levels=None):
    flame = synthetic_flame()
    backdrop = np.dstack([room()] * 3)
    frames = [
        np.asarray(Image.fromarray(laid_in(backdrop, flame, n, box)).convert("L")) for n in numbers
    ]
    return tuple(
        frame if on else room() for frame, on in zip(frames, levels or [1] * 12, strict=True)
    )


@pytest.mark.parametrize("height", [0.05, 0.1, 0.3])
def test_the_network_finds_a_flame_without_its_colour_and_not_its_picture(height):
    box = Box(0.6, 0.5, 0.6 + 0.42 * height, 0.5 + height)
    (peak,) = shipped_network().measure(filmed(box, range(12))).peaks(1, 0)
    assert peak.box.overlaps(box)
    still = filmed(box, [0] * 12)
    blinking = filmed(box, [0] * 12, [1, 1, 0, 0] * 3)
    assert [shipped_network().measure(window).peaks(1, 0) for window in (still, blinking)] == [
        [],
        [],
    ]


def test_the_shipped_decision_weighs_each_kind_of_evidence():
    decision = shipped_decision()
    fields = {case: tuple(weights) for case, weights in decision.weights.items()}
    flames = dict.fromkeys(["close-up", "frame"], FlameEvidence._fields)
    assert fields == flames | {"smoke": SmokeEvidence._fields}
    assert decision.biases.keys() == {*fields, "still-frame", "still-close-up"}


def veil_after(change):
    meter = VeilMeter()
    meter.measure(room(), 0)
    frame = room().astype(float)
    frame[:132, 240:] = change(frame[:132, 240:])
    return meter.measure(frame.astype(np.uint8), 1)


def test_smoke_veils_the_background_and_has_a_box():
    veil = veil_after(lambda part: 0.3 * part + 0.7 * 190)
    assert (veil.veiled, veil.spreading) == pytest.approx((0.25, 0.25), abs=0.04)
    assert veil.box == pytest.approx((0.5, 0, 1, 0.5), abs=0.05)


@pytest.mark.parametrize(
    "change", [lambda part: 0.4 * part, lambda _: room(1)[:132, 240:]], ids=["shadow", "crate"]
)
def test_a_shadow_or_a_thing_veils_nothing(change):
    assert veil_after(change).veiled < 0.05


def test_a_lens_that_was_always_hazy_veils_nothing():
    meter = VeilMeter()
    hazy = (0.3 * room() + 130).astype(np.uint8)
    assert {meter.measure(hazy, seconds) for seconds in range(5)} == {(0, 0, 0, 0, None)}
