"""Remakes the starter: its motion network, its heads and its decision.

Each step keeps its result in the work folder, so the command resumes. README.md has the sources.
"""

import argparse
import logging
from pathlib import Path

from tools.starter.workshop import Workshop

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("footage", type=Path, help="what `python -m tools.starter.footage` wrote")
parser.add_argument("images", type=Path, nargs="+", help="what `fedfire data fetch` wrote")
parser.add_argument("--work", type=Path, required=True)
parser.add_argument("--clips", type=Path, nargs="*", default=[], help="more labelled clips")
parser.add_argument("--spare", nargs="*", default=[], help="names of clips to learn nothing from")
parser.add_argument("--until", choices=["motion", "heads"], help="stop after this step")


def main(arguments: argparse.Namespace) -> None:
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(message)s")
    workshop = Workshop(
        arguments.footage, arguments.images, arguments.clips, arguments.spare, arguments.work
    )
    workshop.train_networks()
    if arguments.until == "motion":
        return
    workshop.train_heads()
    if arguments.until == "heads":
        return
    workshop.fit_decisions()
    workshop.ship()


if __name__ == "__main__":
    main(parser.parse_args())
