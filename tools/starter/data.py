"""Makes the starter's data set: a varied sample of the images, without any scene of the clips.

docs/model-card.md has the commands that train on it.
"""

import argparse
from collections import Counter
from collections.abc import Collection, Sequence
from pathlib import Path

from benchmarks.clip_scenes import filmed_groups
from benchmarks.composites import composites
from fedfire.core.storage import write_record
from fedfire.data.dataset.manifest import MANIFEST_FILE, Entry
from fedfire.data.dataset.prepare import catalogue

MAX_PER_SCENE = 3
MAX_PER_SOURCE = {"fire": 800, "no_fire": 800, "smoke": 400}
SPLITS = ("test", "validation", *["train"] * 6)


class Splitter:
    """The rule that gives each scene its split, from the lowest hash among its images."""

    def __init__(self, images: Sequence[Entry], test_sources: Collection[str]) -> None:
        self._test_sources = test_sources
        self._test_scenes = {entry.group for entry in images if entry.source in test_sources}
        self._lowest_hashes: dict[int, str] = {}
        for entry in sorted(images, key=lambda entry: entry.sha256):
            self._lowest_hashes.setdefault(entry.group, entry.sha256)

    def drawn_split(self, entry: Entry) -> str:
        """The split that its scene would have without test sources."""
        draw = int(self._lowest_hashes[entry.group], 16)
        return SPLITS[draw % len(SPLITS)]

    def split(self, entry: Entry) -> str:
        """Its final split. A scene that a test source shares is never trained on."""
        if entry.source in self._test_sources:
            return "test"
        if entry.group in self._test_scenes:
            return "spare"

        split = self.drawn_split(entry)
        if split == "test" and self._test_sources:
            return "train"
        return split


def varied_sample(images: Sequence[Entry], filmed_scenes: Collection[int]) -> list[Entry]:
    """The first few images of each scene and of each source, for each label."""
    sample = []
    by_scene: Counter[tuple[int, str]] = Counter()
    by_source: Counter[tuple[str, str]] = Counter()
    for entry in images:
        scene = (entry.group, entry.label)
        source = (entry.source, entry.label)
        if entry.group in filmed_scenes:
            continue
        by_scene[scene] += 1
        if by_scene[scene] <= MAX_PER_SCENE and by_source[source] < MAX_PER_SOURCE[entry.label]:
            by_source[source] += 1
            sample.append(entry)
    return sample


def training_composites(sample: Sequence[Entry], splitter: Splitter, folder: Path) -> list[Entry]:
    """New images that are pasted together from training images alone."""
    material = [entry for entry in sample if splitter.drawn_split(entry) == "train"]
    pasted = []
    for composite, *parts in composites(material, folder):
        if all(part.split == "train" for part in parts):
            pasted.append(composite)
    return pasted


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("images", type=Path, nargs="+", help="folders of labelled images")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--clips", type=Path, nargs="*", default=[], help="folders of MP4 files")
    parser.add_argument("--test-source", action="append", default=[], help="as in `data prepare`")
    arguments = parser.parse_args()

    manifest = catalogue(arguments.images)
    images = sorted(manifest.images, key=lambda entry: entry.sha256)
    filmed_scenes = filmed_groups(images, arguments.clips)
    splitter = Splitter(images, arguments.test_source)

    sample = [
        entry.model_copy(update={"split": splitter.split(entry)})
        for entry in varied_sample(images, filmed_scenes)
    ]
    pasted = training_composites(sample, splitter, arguments.out / "pasted")
    dataset = manifest.model_copy(update={"images": sample + pasted})
    write_record(arguments.out / MANIFEST_FILE, dataset)

    left_out = sum(entry.group in filmed_scenes for entry in images)
    print(f"Kept {len(sample)} of {len(images)} images. {left_out} share a scene with a clip.")
    print(f"Made {len(pasted)} more by pasting.")


if __name__ == "__main__":
    main()
