"""Five sites watch with the starter, mark its false alarms, and federate. It resumes."""

import argparse
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks.story.clips import SITES, SMALL, deal_cameras, read_clips
from benchmarks.story.public import copy_sample, unfilmed
from benchmarks.story.scoring import STARTER, STARTER_INFO, false_frames, levels, threshold_for
from benchmarks.story.watching import watch_and_judge
from benchmarks.timing import row
from fedfire.core.storage import write_atomically
from fedfire.data.dataset.manifest import read_manifest
from fedfire.data.dataset.prepare import prepare
from fedfire.model.detector.detector import logit_of
from fedfire.training.runs.export import open_trained
from fedfire.training.runs.fine_tuning import resolve_settings
from fedfire.training.runs.folder import MODEL_FILE, RunFolder
from fedfire.training.runs.heads import pack_heads
from fedfire.training.simulation.run import simulate
from fedfire.training.tasks import create_task
from fedfire.training.tasks.fire_files import Model
from fedfire.watch.scoring.floor import MAX_LOWERING

SITES_THRESHOLD = logit_of(0.1)
# Selection goes by the median report, which four hostile sites own, so their last model counts.
HOSTILE = {"attack": "hide-fire", "attackers": 4, "defense": "fedavg", "rounds": 20}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("clips", type=Path, help="the folder with clips.csv")
parser.add_argument("images", type=Path, nargs="+", help="folders of public labelled images")
parser.add_argument("--out", type=Path, required=True)
parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
parser.add_argument("--attacks", nargs="*", default=["hide-fire"])
parser.add_argument("--epsilons", nargs="*", default=[], help="privacy budgets to try too")
arguments = parser.parse_args()

if not (public := arguments.out / "public").exists():
    copy_sample(unfilmed(arguments.images, arguments.clips), public)
backbone = open_trained(Path("starter"))[0].backbone
clips = list(read_clips(arguments.clips, backbone, arguments.out / "looks"))
found_by_starter = int((levels(STARTER.weights, clips, ["fire"]) >= SITES_THRESHOLD).sum())
THRESHOLDS = {
    "the sites' threshold, or lower to find as many fires": lambda weights: min(
        SITES_THRESHOLD, threshold_for(weights, clips, found_by_starter)
    ),
    "each model's highest threshold that finds 40": lambda own: threshold_for(own, clips, 40),
    "each model's highest threshold that finds 39": lambda own: threshold_for(own, clips, 39),
}


def trained(images, run, seed, **changes):
    if not (folder := RunFolder(run)).is_finished:
        prepare([images], dataset := images.with_name(f"{images.name}-dataset").absolute())
        usual = {"from": "starter", "seed-images": public, "seed": seed, "partition": "source"}
        simulate(dataset, run, resolve_settings(usual, {"compression": "compact"}, changes))
    return folder


def weights_of(folder):
    return Model.read(folder.path / MODEL_FILE).weights


def sites_of_nodes(folder):
    config, sites = folder.config(), {}
    task = create_task(config.settings, dataset=config.dataset, folder=folder.path)
    for number, name in enumerate(config.settings.node_names):
        task.write_partition(number, share := folder.path.with_name("share"))
        (source,) = {entry.source for entry in read_manifest(share).split("train")}
        sites[name] = int(source.removeprefix("site-"))
    return sites


def figures(weights, own, others):
    """By threshold: fires, small fires, and false frames on these cameras and on the others."""
    thresholds = [rule(weights) for rule in THRESHOLDS.values()]
    found = [levels(weights, clips, kinds) for kinds in (["fire"], SMALL)]
    return np.array(
        [
            [
                *((own_levels >= threshold).sum() for own_levels in found),
                *(false_frames(weights, cameras, threshold) for cameras in (own, others)),
            ]
            for threshold in thresholds
        ]
    )


def play(seed):
    """Yields each model's name, the cameras that count as its own, and its weights."""
    out, sites = arguments.out / f"seed-{seed}", deal_cameras(clips, seed)
    marked = [
        sum(watch_and_judge(clip, SITES_THRESHOLD, out / f"sites/site-{site}") for clip in cameras)
        for site, cameras in enumerate(sites)
    ]
    owned = [clip for cameras in sites for clip in cameras]
    federated = trained(out / "sites", out / "federated", seed)
    nodes, summary = sites_of_nodes(federated), federated.summary()
    print(f"Seed {seed}: round {summary.selected_round}, evicted {summary.evicted}")
    stuck = false_frames(STARTER.weights, owned, SITES_THRESHOLD + MAX_LOWERING)
    print(f"  the floor keeps {stuck} false frames of the sites' own cameras")
    for node, site in nodes.items():
        share = SITES * np.mean([record.weights.get(node, 0) for record in federated.records()])
        print(f"  {len(sites[site])} cameras, {marked[site]} marked: {share:.2f} of a fair weight")
    yield "Starter", owned, STARTER.weights
    yield "Federated", owned, weights_of(federated)
    for epsilon in arguments.epsilons:
        private = trained(out / "sites", out / f"epsilon-{epsilon}", seed, epsilon=epsilon)
        print(f"  epsilon {epsilon}: evicted {private.summary().evicted}")
        yield f"Federated, epsilon {epsilon}", owned, weights_of(private)
    for site, cameras in enumerate(sites):
        alone = trained(out / f"sites/site-{site}", out / f"alone-{site}", seed, nodes=1)
        yield "Each site alone", cameras, weights_of(alone)
    for number, attack in enumerate(arguments.attacks):
        attacked = trained(out / "sites", out / attack, seed, attack=attack)
        (attacker,) = attacked.summary().attackers
        print(f"  {attack} by {attacker}: evicted {attacked.summary().evicted}")
        honest = [clip for clip in owned if not any(clip is own for own in sites[nodes[attacker]])]
        if number == 0:
            yield "Starter, on the honest sites", honest, STARTER.weights
        yield f"With one `{attack}`", honest, weights_of(attacked)
    hostile = trained(out / "sites", out / "hostile", seed, **HOSTILE).state().weights
    heads = pack_heads(replace(STARTER, weights=hostile), STARTER_INFO)
    write_atomically(out / "hostile.safetensors", heads)  # For `fedfire evaluate`.
    fires = [(levels(hostile, clips, ["fire"], floored=on) >= 0).sum() for on in (True, False)]
    print("  four hostile sites: {} fires found, and {} without the floor".format(*fires))


results = defaultdict(list)
for seed in arguments.seeds:
    owned = {clip.path for cameras in deal_cameras(clips, seed) for clip in cameras}
    others = [clip for clip in clips if clip.kind == "none" and clip.path not in owned]
    for name, own, weights in play(seed):
        results[name].append(figures(weights, own, others))
    frames = false_frames(STARTER.weights, others, -np.inf)
    print(f"  {len(others)} cameras that no site owns, with {frames} frames", flush=True)
for number, title in enumerate(THRESHOLDS):
    print(f"\nAt {title}:\n")
    row("Model", "Fires", "Small fires", "False frames: own cameras", "Other cameras")
    for name, runs in results.items():
        row(name, *(", ".join(map(str, column)) for column in np.array(runs)[:, number].T))
