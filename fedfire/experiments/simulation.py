"""A whole simulated run: from a data set to a finished run folder, on any grid."""

import hashlib
import logging
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from fedfire.config import Experiment
from fedfire.data.manifest import Entry, Manifest, read_manifest
from fedfire.data.prepare import catalogue
from fedfire.errors import FedfireError
from fedfire.experiments.collusion import Collusion
from fedfire.experiments.division import Division, attacker_names, node_names
from fedfire.experiments.sites import SimulatedSites, run_folder_for
from fedfire.flower.client import create_client_app
from fedfire.flower.grid import LocalGrid
from fedfire.flower.roster import Roster
from fedfire.flower.server import run_rounds
from fedfire.flower.strategy import FireStrategy
from fedfire.rounds.kit import Kit
from fedfire.rounds.outcome import finish
from fedfire.rounds.results import Summary
from fedfire.rounds.run_folder import RunConfig, RunFolder
from fedfire.rounds.site import examples_of
from fedfire.vision.backbone import Backbone
from fedfire.vision.catalogue import obtain_backbone

if TYPE_CHECKING:
    from flwr.clientapp import ClientApp
    from flwr.serverapp import Grid

log = logging.getLogger(__name__)


def simulate(dataset: Path, out: Path, settings: Experiment, *, overwrite: bool = False) -> Summary:
    """Run, resume or just read the run ``out``, with every node in this process."""
    out = out.absolute()
    node_configs = [
        {"partition-id": n, "num-partitions": settings.nodes} for n in range(settings.nodes)
    ]
    grid = LocalGrid(simulated_client_app(), node_configs, {"out": str(out)})
    return serve(grid, dataset, RunFolder(out), settings, overwrite=overwrite)


def simulated_client_app() -> "ClientApp":
    sites = SimulatedSites()
    return create_client_app(
        lambda context: sites.open(
            run_folder_for(context.run_config, context.run_id), context.node_config
        )
    )


def serve(
    grid: "Grid", dataset: Path, folder: RunFolder, settings: Experiment, *, overwrite: bool = False
) -> Summary:
    manifest = read_manifest(dataset)
    division = Division.of(manifest, settings)
    seeds = (
        _public_seeds(settings.seed_images, manifest) if settings.seed_images else division.seeds
    )
    backbone = obtain_backbone(settings.backbone, settings.pooling, settings.weights)
    images = hashlib.sha256("".join([manifest.digest(), *(e.sha256 for e in seeds)]).encode())
    config = RunConfig(
        settings=settings,
        dataset=dataset.absolute(),
        images=images.hexdigest(),
        backbone=backbone.info.fingerprint,
    )
    with folder.claimed(config, overwrite=overwrite):
        if folder.is_finished:
            log.info("%s is already finished, and stays as it is.", folder.path)
            return folder.summary()
        kit = _make_kit(settings, backbone, division, seeds)
        kit.write(folder.path)
        strategy = FireStrategy(
            kit,
            Roster(node_names(settings), backbone.info.fingerprint, settings.timeout),
            folder.state() or kit.initial_state(),
            _collusion(kit, division),
        )
        if strategy.state.round:
            log.info("Resuming after round %d.", strategy.state.round)
        run_rounds(grid, strategy, folder)
        if not strategy.state.credited:
            raise FedfireError(
                f"Every update was rejected; rounds.jsonl in {folder.path} says why."
            )
        return finish(folder, kit, strategy.state, manifest, attacker_names(settings))


def _public_seeds(folder: Path, manifest: Manifest) -> list[Entry]:
    held_out = {entry.sha256 for entry in manifest.split("validation") + manifest.split("test")}
    seeds = (entry for entry in catalogue([folder]).images if entry.sha256 not in held_out)
    return sorted(seeds, key=lambda entry: entry.sha256)


def _make_kit(
    settings: Experiment, backbone: Backbone, division: Division, seeds: Sequence[Entry]
) -> Kit:
    altered = bool(settings.altered_views)
    # Once for all the nodes: on every core, under one progress bar, and before any time limit.
    examples_of([entry for own in division.training for entry in own], backbone, altered=altered)
    examples_of([entry for own in division.validation for entry in own], backbone)
    reference = examples_of(division.reference, backbone)
    return Kit(settings, backbone, reference, examples_of(seeds, backbone, altered=altered))


def _collusion(kit: Kit, division: Division) -> Collusion | None:
    if not (attackers := attacker_names(kit.settings)):
        return None
    shares = dict(zip(node_names(kit.settings), division.training, strict=True))
    entries = [entry for name in attackers for entry in shares[name]]
    return Collusion(kit, attackers, examples_of(entries, kit.backbone))
