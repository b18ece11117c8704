"""A trial's share: the images that a founder dealt to a node from a data set of its own.

Whoever runs a trial has all its images, so noise would hide nothing. A mark lists them by their
content, and so says nothing for any image that a site adds or puts in their place.
"""

from pathlib import Path

from fedfire.core.errors import FedfireError
from fedfire.core.storage import Record, read_record, write_record
from fedfire.data.dataset.manifest import Manifest, read_manifest
from fedfire.data.vocabulary import LABELS_WITH_SMOKE
from fedfire.migrations.trial_shares import is_deployed_share

TRIAL_FILE = "trial.json"


class TrialMark(Record):
    """The digest of the images that were dealt to a node to train and validate on."""

    images: str


def mark_as_trial(share: Path) -> None:
    write_record(share / TRIAL_FILE, TrialMark(images=_digest(read_manifest(share))))


def is_trial_share(share: Path) -> bool:
    try:
        manifest = read_manifest(share)
        if is_deployed_share(manifest):
            return True
        return read_record(share / TRIAL_FILE, TrialMark).images == _digest(manifest)
    except (FedfireError, OSError):
        return False


def _digest(manifest: Manifest) -> str:
    """A deployment deals the test split anew."""
    images = [entry for entry in manifest.images if entry.split != "test"]
    return manifest.model_copy(update={"images": images}).digest(LABELS_WITH_SMOKE)
