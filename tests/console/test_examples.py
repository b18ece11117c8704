"""The folder of labelled examples: what it keeps, and that it is a data set's source."""

import os
import uuid
from datetime import UTC, datetime

from fedfire.data.examples import (
    Example,
    ExampleFrame,
    read_examples,
    shrink_examples,
    write_example,
)
from fedfire.data.images import read_image
from fedfire.data.manifest import read_manifest
from fedfire.data.prepare import prepare
from tests.support.cameras import jpeg
from tests.support.tiny import RELEASED


def written(folder, verdict, *jpegs):
    frames = [ExampleFrame(time=(time := datetime.now(UTC)))] * len(jpegs)
    facts = {"camera": "hall", "time": time, "hazard": "fire", "frames": frames}
    write_example(folder, own := Example(id=uuid.uuid4().hex, verdict=verdict, **facts), jpegs)
    return own


def test_data_prepare_takes_the_verdicts_for_labels(tmp_path):
    wanted = {}
    for label, verdict in (("fire", "real"), ("no_fire", "false")):
        for scene in sorted((RELEASED / "scenes" / label).iterdir()):
            example = written(tmp_path / "examples", verdict, jpeg(read_image(scene), 0))
            wanted[str(example.images(tmp_path / "examples")[0])] = label
    prepare([tmp_path / "examples"], tmp_path / "dataset")
    assert {own.path: own.label for own in read_manifest(tmp_path / "dataset").images} == wanted


def test_the_oldest_verdicts_go_first_and_a_persons_own_files_never(tmp_path):
    examples = [written(tmp_path, "false", bytes(400_000)) for _ in range(4)]
    for seconds, example in enumerate(examples):
        os.utime(tmp_path / "no_fire" / example.id, (seconds, seconds))
    (own := tmp_path / "no_fire" / "mine.jpg").write_bytes(bytes(2_000_000))
    shrink_examples(tmp_path, 1)
    assert (read_examples(tmp_path), own.exists()) == (examples[2:], True)
