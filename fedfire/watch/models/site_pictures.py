"""The site's own pictures, on which a new model is tried."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from fedfire.core.arrays import Pixels
from fedfire.data.dataset.verdicts import Example, read_examples
from fedfire.data.media.close_ups import close_up
from fedfire.data.media.images import UnreadableImageError, masked, read_image
from fedfire.data.vocabulary import LABELS_WITH_SMOKE, Label
from fedfire.model.detector.scoring import held_out_images
from fedfire.watch.pictures.ordinary_frames import ordinary_folder

_MAX_FALSE_VERDICTS = 30
_MAX_ORDINARY_FRAMES = 60
_FRAMES_A_VERDICT = 3


class Picture(NamedTuple):
    """One of a site's pictures, as the networks are shown it."""

    label: Label
    pixels: Pixels


@dataclass(frozen=True)
class SitePictures:
    """A site's held-out images, if it has any, and the examples that its watch has kept."""

    held_out: Path | None
    examples: Path

    def __iter__(self) -> Iterator[Picture]:
        for label, path in self._files():
            with suppress(UnreadableImageError):
                yield Picture(label, np.asarray(read_image(path)))

        verdicts = read_examples(self.examples)
        confirmed = [verdict for verdict in verdicts if verdict.verdict != "false"]
        mistaken = [verdict for verdict in verdicts if verdict.verdict == "false"]
        for verdict in confirmed + mistaken[-_MAX_FALSE_VERDICTS:]:
            with suppress(UnreadableImageError):
                yield from self._pictures_of(verdict)

    def _files(self) -> list[tuple[Label, Path]]:
        if self.held_out:
            found = held_out_images(self.held_out, LABELS_WITH_SMOKE).found
            return [(image.label, image.path) for image in found]
        frames = sorted(ordinary_folder(self.examples).glob("*/*.jpg"))
        every = len(frames) // _MAX_ORDINARY_FRAMES + 1
        return [("no_fire", frame) for frame in frames[::every]]

    def _pictures_of(self, verdict: Example) -> Iterator[Picture]:
        """Each frame's close-up where it has one, since a small flame shows only there."""
        frames = zip(verdict.frames, verdict.images(self.examples), strict=True)
        for frame, path in [*frames][:_FRAMES_A_VERDICT]:
            whole = masked(read_image(path), verdict.mask)
            near = close_up(whole, frame.box) if frame.box else None
            yield Picture(verdict.label, np.asarray(near or whole))
