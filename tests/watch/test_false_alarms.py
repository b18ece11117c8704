"""What a watch learns from a verdict of false, and how soon."""

from datetime import UTC, datetime
from types import SimpleNamespace

import numpy as np
import pytest

from fedfire.console.live import CameraBuffer
from fedfire.core.storage import write_record
from fedfire.data.dataset.verdicts import Example, ExampleFrame, write_example
from fedfire.data.media.box import Box
from fedfire.model.detector.detector import Logits, Look
from fedfire.watch.observer import SeenFrame
from fedfire.watch.pictures.verified import VerifiedPictures, verified_file
from fedfire.watch.scoring.corrections import Corrections
from fedfire.watch.scoring.false_alarms import FalseAlarmMemory
from tests.support.cameras import jpeg

SIGN = Box(0.4, 0.4, 0.5, 0.5)
DARK = np.zeros((192, 256, 3), np.uint8)
LIT = np.full((40, 40, 3), (250, 40, 0), np.uint8)


class Colours:
    """A detector whose features are a picture's mean colour."""

    has_verifier = True
    info = SimpleNamespace(model_sha256="0", backbone=SimpleNamespace(has_verifier=False))

    def look(self, picture):
        return Look(Logits(2, 0), np.float32([*picture.mean(axis=(0, 1)), 20]))


def judged_false(folder, frames, verified=(), number=0):
    now = datetime.now(UTC)
    example = Example(
        id=f"{number:032x}",
        camera="hall",
        time=now,
        hazard="fire",
        verdict="false",
        frames=[ExampleFrame(time=now, box=SIGN) for _ in frames],
    )
    write_example(folder, example, [jpeg(frame) for frame in frames])
    if verified:
        write_record(verified_file(example, folder), VerifiedPictures(pictures=verified))


def loaded(folder):
    memory = FalseAlarmMemory(lambda: folder, Colours)
    while not memory.is_loaded.is_set():
        memory.catch_up()
    return memory


def score_of_lit_sign(memory, view=SIGN):
    return Corrections(None, memory.of("hall", Colours())).verify(Colours(), view, LIT).fire


@pytest.mark.parametrize("lit", range(5))
def test_each_frame_of_a_verdict_counts(tmp_path, lit):
    frames = [DARK] * 5
    frames[lit] = DARK + LIT[0, 0]
    judged_false(tmp_path, frames)
    assert score_of_lit_sign(loaded(tmp_path)) == -1


def test_a_sign_that_is_dark_in_every_frame_is_known_by_what_was_verified(tmp_path):
    judged_false(tmp_path, [DARK] * 5)
    assert score_of_lit_sign(loaded(tmp_path)) == 2

    buffer = CameraBuffer()
    for seconds in range(3):
        buffer.add(SeenFrame("hall", seconds, DARK, 0.9, 0, SIGN, verified=LIT))
    ((_, picture),) = buffer.verified
    judged_false(tmp_path, [DARK] * 5, [picture])
    memory = loaded(tmp_path)
    assert score_of_lit_sign(memory) == score_of_lit_sign(memory, Box(0.5, 0.4, 0.6, 0.6)) == -1
    assert score_of_lit_sign(memory, Box(0.7, 0.4, 0.8, 0.6)) == 2


def test_a_verdict_goes_on_counting_while_it_gains_frames(tmp_path):
    judged_false(tmp_path, [DARK + LIT[0, 0]])
    memory = loaded(tmp_path)
    judged_false(tmp_path, [DARK, DARK + LIT[0, 0]])
    memory.catch_up()
    assert score_of_lit_sign(memory) == -1


def test_after_a_restart_every_verdict_applies_without_a_look(tmp_path, monkeypatch):
    for number in range(60):
        judged_false(tmp_path, [DARK + (LIT[0, 0] if number == 0 else 0)], number=number)
    dates = {home: home.stat().st_mtime_ns for home in tmp_path.glob("no_fire/*")}
    loaded(tmp_path)
    assert dates == {home: home.stat().st_mtime_ns for home in tmp_path.glob("no_fire/*")}

    restarted = FalseAlarmMemory(lambda: tmp_path, Colours)
    with monkeypatch.context() as patch:
        patch.delattr(Colours, "look")
        restarted.catch_up()
    assert restarted.is_loaded.is_set()
    assert score_of_lit_sign(restarted) == -1


@pytest.mark.parametrize("content", [b"", b"damaged" * 100])
def test_damaged_looks_are_taken_again(tmp_path, content):
    judged_false(tmp_path, [DARK + LIT[0, 0]])
    loaded(tmp_path)
    (stored,) = tmp_path.glob("no_fire/*/looks.safetensors")
    stored.write_bytes(content)
    assert score_of_lit_sign(loaded(tmp_path)) == -1
