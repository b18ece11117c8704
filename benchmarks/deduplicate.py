"""Links one image of each group of near duplicates into a new folder.

With --anonymous the links are named by content, so that preparing them cannot tell which are
frames of one video. That is the usual, looser way to split such a corpus.
"""

import argparse
from pathlib import Path

from fedfire.data.dataset.scan import scan
from fedfire.data.dataset.scenes import connected_groups, duplicate_pairs
from fedfire.data.dataset.survey import survey


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--anonymous", action="store_true")
    arguments = parser.parse_args()

    images, _ = survey(scan([arguments.corpus]).found)
    pairs = duplicate_pairs([image.perceptual_hash for image in images])
    kept = [images[index] for index in sorted(set(connected_groups(len(images), pairs)))]

    for image in kept:
        found = image.found
        name = f"{image.sha256}x{found.path.suffix}" if arguments.anonymous else found.path.name
        link = arguments.out / found.source / found.label / name
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(found.path)
    print(f"Linked {len(kept)} of {len(images)} images.")


if __name__ == "__main__":
    main()
