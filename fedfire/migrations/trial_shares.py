"""Up to 0.2.0, nothing marked the share of a data set that a deployment dealt to a node.

Only `fedfire deploy` has ever copied images into a bundle, each under its hash.
"""

from pathlib import PurePath

from fedfire.data.dataset.manifest import Manifest


def is_deployed_share(manifest: Manifest) -> bool:
    return bool(manifest.images) and all(
        PurePath(entry.path).with_suffix("") == PurePath("images", entry.sha256)
        for entry in manifest.images
    )
