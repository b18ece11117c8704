"""The demo's images and backbone, or named stand-ins where a download is out of reach."""

import hashlib
import logging
from contextlib import closing
from pathlib import Path

from fedfire.core.errors import DownloadError
from fedfire.core.formatting import plural
from fedfire.core.storage import cache_folder
from fedfire.data.dataset.manifest import MANIFEST_FILE
from fedfire.data.dataset.prepare import prepare
from fedfire.data.dataset.synthetic import draw_scenes
from fedfire.data.fetch.github import GitHub
from fedfire.data.fetch.public_images import credit, fetch_pairs
from fedfire.data.fetch.sources import SOURCES
from fedfire.model.backbones.catalogue import obtain_backbone
from fedfire.model.backbones.names import DEFAULT_BACKBONE, HUB_MOBILENET
from fedfire.training.settings.experiment import Experiment

# So many of each class, from the sources that have both: the source must not give the label away.
_PAIRS = {"dfs": 150, "cair": 90, "cctv-fire": 40}
_MIN_PAIRS = 100
_SCENES_PER_CLASS = 300

log = logging.getLogger(__name__)


def demo_dataset(github: GitHub | None = None) -> Path:
    """A prepared sample of public images, or else of synthetic ones."""
    folder = cache_folder() / "demo"
    images = folder / "balanced"
    if _fetch_sample(images, github or GitHub()) < _MIN_PAIRS:
        log.warning("Going on with a stand-in: SYNTHETIC images instead of photographs.")
        images = folder / "synthetic"
        draw_scenes(images, _SCENES_PER_CLASS)
    dataset = images.with_name(f"{images.name}-dataset")
    prepare([images], dataset)
    return dataset


def _fetch_sample(images: Path, github: GitHub) -> int:
    """Download what is missing, and count the pairs that are there."""
    total = 0
    failures = []
    with closing(github):
        for name, wanted in _PAIRS.items():
            counts, failure = fetch_pairs(SOURCES[name], images / name, github, wanted)
            pairs = min(counts["fire"], counts["no_fire"])
            if pairs:
                log.info("%s\n%s", name, credit(SOURCES[name]))
            total += pairs
            if failure:
                failures.append(failure)

    if failures:
        log.warning("%s", failures[0])
        if total >= _MIN_PAIRS:
            log.warning("Going on with the %d images that arrived.", 2 * total)
    return total


def own_dataset(folder: Path) -> Path:
    """The user's images, prepared in the cache unless they already are a data set."""
    if (folder / MANIFEST_FILE).exists():
        return folder
    name = hashlib.sha256(bytes(folder.resolve())).hexdigest()[:16]
    dataset = cache_folder() / "demo" / name
    skipped = prepare([folder], dataset).skipped
    if skipped:
        files = plural(len(skipped), "file")
        log.warning("Skipped %s; `fedfire data info %s` says why.", files, dataset)
    return dataset


def with_reachable_backbone(settings: Experiment) -> Experiment:
    """Only the default gives way to the stand-in, and only if nobody asked for it by name."""
    if settings.weights or settings.start or "backbone" in settings.model_fields_set:
        return settings
    try:
        obtain_backbone(DEFAULT_BACKBONE, settings.pooling)
    except DownloadError as error:
        log.warning("%s", error)
        log.warning("Going on with a stand-in: the backbone %s.", HUB_MOBILENET)
        return settings.model_copy(update={"backbone": HUB_MOBILENET})
    return settings
