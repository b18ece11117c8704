"""Founds the federation of compose.yaml, with a bundle in each member's volume."""

import shutil
from pathlib import Path

from fedfire.core.errors import FedfireError
from fedfire.core.storage import cache_folder
from fedfire.deploy.config import DeploymentConfig
from fedfire.deploy.staging import PORT, admin_bundle, stage
from fedfire.federation.members.bundle import Bundle
from fedfire.federation.state.charter import ADMIN


def provision_volumes(config: DeploymentConfig, volumes: Path) -> bool:
    """Says whether this was the first time. If that is cut off, the next copies the same keys."""
    folder, done = cache_folder() / "founding", volumes / ADMIN / "dealt"
    if is_new := not done.exists():
        names = [*config.members, ADMIN]
        if missing := [name for name in names if not (volumes / name).is_dir()]:
            raise FedfireError(f"{missing[0]} has no volume; use `fedfire deploy compose up`.")
        stage(config, lambda name: f"{name}:{PORT}", folder)
        for name in names:
            shutil.copytree(
                admin_bundle(folder).with_name(name), volumes / name, dirs_exist_ok=True
            )
            Bundle(volumes / name).state_folder.mkdir(exist_ok=True)
        done.touch()
    shutil.rmtree(folder, ignore_errors=True)
    return is_new
