"""The demo's images and backbone, or named stand-ins where a download is out of reach."""

import hashlib
import logging
from contextlib import closing
from pathlib import Path

from fedfire.config import Experiment
from fedfire.data.fetch import credit, fetch
from fedfire.data.github import GitHub
from fedfire.data.manifest import MANIFEST_FILE
from fedfire.data.prepare import prepare
from fedfire.data.sources import SOURCES
from fedfire.data.synthetic import draw_scenes
from fedfire.errors import DownloadError
from fedfire.formatting import plural
from fedfire.storage import cache_folder
from fedfire.vision.catalogue import obtain_backbone
from fedfire.vision.names import DEFAULT_BACKBONE

_SAMPLE = {"cctv-fire": 200, "indoor-yolo": 300, "houses": 500}
_SCENES_PER_CLASS = 300
_STAND_IN_BACKBONE = "timm/resnet18.a1_in1k"

log = logging.getLogger(__name__)


def demo_dataset(github: GitHub | None = None) -> Path:
    """A prepared sample of public images, or else of synthetic ones."""
    images = cache_folder() / "demo" / "public"
    try:
        with closing(github or GitHub()) as server:
            for name, limit in _SAMPLE.items():
                fetch(SOURCES[name], images / name, server, limit)
                log.info("%s\n%s", name, credit(SOURCES[name]))
    except DownloadError as error:
        log.warning("%s", error)
        log.warning("Going on with a stand-in: SYNTHETIC images instead of photographs.")
        images = cache_folder() / "demo" / "synthetic"
        draw_scenes(images, _SCENES_PER_CLASS)
    dataset = images.with_name(f"{images.name}-dataset")
    prepare([images], dataset)
    return dataset


def own_dataset(folder: Path) -> Path:
    """The user's images, prepared in the cache unless they already are a data set."""
    if (folder / MANIFEST_FILE).exists():
        return folder
    dataset = cache_folder() / "demo" / hashlib.sha256(bytes(folder.resolve())).hexdigest()[:16]
    if skipped := prepare([folder], dataset).skipped:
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
        log.warning("Going on with a stand-in: the backbone %s.", _STAND_IN_BACKBONE)
        return settings.model_copy(update={"backbone": _STAND_IN_BACKBONE})
    return settings
