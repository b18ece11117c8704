"""The motion maps against plain arithmetic, and the shipped network on what it must tell apart."""

import av
import numpy as np
import pytest
from PIL import Image

from fedfire.data.media.box import Box
from fedfire.model.augment.flames import laid_in, synthetic_flame
from fedfire.model.motion.decision import FlameEvidence, SmokeEvidence, shipped_decision
from fedfire.model.motion.flash import FlashMeter
from fedfire.model.motion.maps import Map, coarse, motion_maps
from fedfire.model.motion.network import STILL, Motion, maps_of, shipped_network
from fedfire.model.motion.restless import CELL, restless_areas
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
        Map.DEVIATION: 24 * np.sqrt(abs(exact - exact.mean(axis=0).astype(int)).mean(axis=0)),
    }
    maps = motion_maps(frames)
    for plane, values in expected.items():
        assert maps[plane] == pytest.approx(values.clip(0, 255), abs=1.01), plane.name
    means = exact.reshape(count, 4, 3, 8, 3).mean(axis=(2, 4))
    assert coarse(frames) == pytest.approx(means, abs=1)


def test_what_only_trembles_keeps_its_light():
    texture = np.random.default_rng(0).integers(60, 190, (48, 49), np.uint8)
    trembling = motion_maps(np.array([texture[:, 1:], texture[:, :-1]] * 6))
    pulsing = motion_maps(np.array([texture[:, 1:], texture[:, 1:] + 43] * 6))
    assert trembling[Map.STEP].mean() == pytest.approx(pulsing[Map.STEP].mean(), rel=0.15)
    assert pulsing[Map.FLUX_STEP] == pytest.approx(24 * np.sqrt(43), abs=1)
    assert trembling[Map.FLUX_STEP].mean() < 0.5 * pulsing[Map.FLUX_STEP].mean()


@pytest.mark.parametrize("seed", range(20))
def test_restless_areas_hold_each_flickering_pixel_once_and_little_else(seed):
    random = np.random.default_rng(seed)
    frames = np.array([room()] * int(random.integers(MIN_FRAMES, MAX_FRAMES + 1)))
    spots = random.integers(room().shape, size=(3, 2))
    frames[::2, *spots.T] += 30
    frames[-1, 100:200, 100:200] = 255  # A passer-by.

    covered = np.zeros(np.floor_divide(room().shape, CELL), int)
    for area in restless_areas(frames):
        covered[area] += 1
    assert covered[*(spots // CELL).T].tolist() == [1, 1, 1]
    assert covered.mean() < 0.06


@pytest.mark.parametrize(("deviation", "is_measured"), [(0, False), (2, False), (5, True)])
def test_sensor_noise_is_no_flame_and_is_measured_only_if_it_is_heavy(deviation, is_measured):
    noise = np.random.default_rng(0).normal(0, deviation, (MAX_FRAMES, *room().shape))
    motion = shipped_network().measure(tuple((room() + noise).astype(np.uint8)))
    assert ((motion.logits > STILL).mean() > 0.02) == is_measured
    assert not motion.peaks(1, 0)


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


@pytest.mark.parametrize("corner", [(0, 0), (0.4, 0.5), (0.958, 0.9)])
def test_an_area_gets_the_logits_that_the_whole_picture_would(corner):
    left, top = corner
    frames = np.array(filmed(Box(left, top, left + 0.042, top + 0.1), range(12)))
    network = shipped_network()
    whole = network.logits(maps_of(frames, (slice(0, 264 // CELL), slice(0, 480 // CELL))))
    (area,) = restless_areas(frames)
    assert network.logits(maps_of(frames, area)) == pytest.approx(whole[area], abs=0.3)
    assert whole[area].max() == whole.max() > STILL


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
    "change",
    [
        lambda part: 0.4 * part,
        lambda _: room(1)[:132, 240:],
        lambda part: np.minimum(3 * part + 90, 255),
    ],
    ids=["shadow", "crate", "glare"],
)
def test_a_shadow_a_thing_or_glare_veils_nothing(change):
    assert veil_after(change).veiled < 0.05


def test_a_lens_that_was_always_hazy_veils_nothing():
    meter = VeilMeter()
    hazy = (0.3 * room() + 130).astype(np.uint8)
    assert {meter.measure(hazy, seconds) for seconds in range(5)} == {(0, 0, 0, 0, None)}


@pytest.mark.parametrize(
    ("glare", "flashed_at"), [((20, 28), range(3, 14)), ((20, 999), []), ((0, 999), [])]
)
def test_a_flash_is_glare_that_came_and_went(glare, flashed_at):
    frames = [room() for _ in range(200)]
    for frame in frames[slice(*glare)]:
        frame[:100] = 255
    meter = FlashMeter()
    windows = {second: frames[max(0, 10 * second - 11) : 10 * second + 1] for second in range(20)}
    seconds = [second for second, window in windows.items() if meter.has_flashed(window, second)]
    assert seconds == list(flashed_at)
