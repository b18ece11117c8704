"""Time and memory of ``fedfire data prepare`` on a corpus, and on ten times as many images."""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from PIL import Image, ImageChops

from benchmarks.timing import row
from fedfire.data.media.images import images_among

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("corpus", type=Path)
corpus = parser.parse_args().corpus


def ten_versions(image):
    """Turned, mirrored or shifted, so that they do not look like duplicates."""
    yield image
    yield from (image.transpose(turn) for turn in Image.Transpose)
    for shift in (0.3, 0.6):
        yield ImageChops.offset(image, int(shift * image.width), int(shift * image.height))


with tempfile.TemporaryDirectory() as scratch:
    for path in images_among([corpus]):
        source, *rest = path.relative_to(corpus).parts
        for number, version in enumerate(ten_versions(Image.open(path))):
            copy = Path(scratch, "images", str(number), f"{source}-{number}", *rest)
            copy.parent.mkdir(parents=True, exist_ok=True)
            version.save(copy, quality=78)
    row("images", "processor seconds", "peak MB")
    for folder in (Path(scratch, "images", "0"), Path(scratch, "images")):
        command = [
            "-m",
            "fedfire",
            "data",
            "prepare",
            folder,
            "--out",
            f"{scratch}/set-{folder.name}",
        ]
        process = subprocess.Popen([sys.executable, *command], stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            sys.exit("Preparing failed.")
        row(
            len(images_among([folder])),
            round(usage.ru_utime + usage.ru_stime),
            usage.ru_maxrss // 1024,
        )
