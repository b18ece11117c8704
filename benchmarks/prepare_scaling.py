"""Time and memory of ``fedfire data prepare`` on a corpus, and on ten times as many images."""

import argparse
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from PIL import Image, ImageChops

from benchmarks.timing import row
from fedfire.data.media.images import images_among


def ten_versions(image: Image.Image) -> Iterator[Image.Image]:
    """Turned, mirrored or shifted, so that they do not look like duplicates."""
    yield image
    yield from (image.transpose(turn) for turn in Image.Transpose)
    for shift in (0.3, 0.6):
        yield ImageChops.offset(image, int(shift * image.width), int(shift * image.height))


def write_versions(corpus: Path, folder: Path) -> None:
    """Ten copies of the corpus, in the folders 0 to 9."""
    for path in images_among([corpus]):
        source, *rest = path.relative_to(corpus).parts
        for number, version in enumerate(ten_versions(Image.open(path))):
            copy = Path(folder, str(number), f"{source}-{number}", *rest)
            copy.parent.mkdir(parents=True, exist_ok=True)
            version.save(copy, quality=78)


def measure(folder: Path, out: Path) -> None:
    command = [sys.executable, "-m", "fedfire", "data", "prepare", str(folder), "--out", str(out)]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit("Preparing failed.")
    seconds = round(usage.ru_utime + usage.ru_stime)
    row(len(images_among([folder])), seconds, usage.ru_maxrss // 1024)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    corpus = parser.parse_args().corpus

    with tempfile.TemporaryDirectory() as scratch:
        images = Path(scratch, "images")
        write_versions(corpus, images)
        row("images", "processor seconds", "peak MB")
        measure(images / "0", Path(scratch, "small"))
        measure(images, Path(scratch, "large"))


if __name__ == "__main__":
    main()
