"""Makes the starter's data set: a varied sample of the images, without any scene of the clips.

docs/model-card.md has the commands that train on it.
"""

import argparse
from collections import Counter
from pathlib import Path

from benchmarks.clip_scenes import filmed_groups
from benchmarks.composites import composites
from fedfire.core.storage import write_record
from fedfire.data.dataset.manifest import MANIFEST_FILE
from fedfire.data.dataset.prepare import catalogue

MAX_PER_SCENE = 3
MAX_PER_SOURCE = {"fire": 800, "no_fire": 800, "smoke": 400}
SPLITS = ("test", "validation", *["train"] * 6)

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("images", type=Path, nargs="+", help="folders of labelled images")
parser.add_argument("--out", type=Path, required=True)
parser.add_argument("--clips", type=Path, nargs="*", default=[], help="folders of MP4 files")
parser.add_argument("--test-source", action="append", default=[], help="as in `data prepare`")
arguments = parser.parse_args()


def drawn_split(entry):
    return SPLITS[int(first_of_scene[entry.group], 16) % len(SPLITS)]


def split_of(entry):
    """By scene. A scene that a test source shares is never trained on."""
    if entry.source in arguments.test_source:
        return "test"
    if entry.group in unseen:
        return "spare"
    split = drawn_split(entry)
    return "train" if split == "test" and arguments.test_source else split


manifest = catalogue(arguments.images)
images = sorted(manifest.images, key=lambda entry: entry.sha256)
filmed = filmed_groups(images, arguments.clips)
unseen = {entry.group for entry in images if entry.source in arguments.test_source}
first_of_scene = {entry.group: entry.sha256 for entry in reversed(images)}
kept, by_scene, by_source = [], Counter(), Counter()
for entry in images:
    scene, source = (entry.group, entry.label), (entry.source, entry.label)
    by_scene[scene] += 1
    is_varied = by_scene[scene] <= MAX_PER_SCENE and by_source[source] < MAX_PER_SOURCE[entry.label]
    if is_varied and entry.group not in filmed:
        by_source[source] += 1
        kept.append(entry.model_copy(update={"split": split_of(entry)}))
sampled = len(kept)
material = [entry for entry in kept if drawn_split(entry) == "train"]
for made, *parts in composites(material, arguments.out / "pasted"):
    if all(part.split == "train" for part in parts):
        kept.append(made)
write_record(arguments.out / MANIFEST_FILE, manifest.model_copy(update={"images": kept}))
left_out = sum(entry.group in filmed for entry in images)
print(f"Kept {sampled} of {len(images)} images. {left_out} share a scene with a clip.")
print(f"Made {len(kept) - sampled} more by pasting.")
