"""Takes the edge wheel's metadata from the main pyproject.toml, so that nothing is said twice."""

import tomllib
from pathlib import Path
from typing import Any

from hatchling.metadata.plugin.interface import MetadataHookInterface


class EdgeMetadata(MetadataHookInterface):
    """The build hook that fills in the edge wheel's metadata."""

    def update(self, metadata: dict[str, Any]) -> None:
        main = tomllib.loads(Path(self.root, "../pyproject.toml").read_text("utf-8"))
        for key in ("description", "requires-python", "scripts"):
            metadata[key] = main["project"][key]
        metadata["version"] = f"{main['project']['version']}+edge"
        metadata["dependencies"] = main["dependency-groups"]["edge"]
