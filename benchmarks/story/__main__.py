"""Five sites watch with the starter, mark its false alarms, and federate. It resumes."""

import argparse
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.story.clips import SITES, SMALL, Clip, deal_cameras, read_clips
from benchmarks.story.public import copy_sample, unfilmed
from benchmarks.story.scoring import STARTER, STARTER_INFO, false_frames, levels, threshold_for
from benchmarks.story.watching import watch_and_judge
from benchmarks.timing import row
from fedfire.core.arrays import Vector
from fedfire.core.storage import write_atomically
from fedfire.data.dataset.manifest import read_manifest
from fedfire.data.dataset.prepare import prepare
from fedfire.model.backbones.catalogue import obtain_backbone
from fedfire.model.detector.detector import logit_of
from fedfire.model.detector.heads_file import pack_heads
from fedfire.model.heads.trained import Model
from fedfire.training.runs.fine_tuning import resolve_settings
from fedfire.training.runs.folder import MODEL_FILE, RunFolder
from fedfire.training.simulation.run import simulate
from fedfire.training.tasks import create_task
from fedfire.watch.scoring.floor import MAX_LOWERING

SITES_THRESHOLD = logit_of(0.1)
# Selection goes by the median report, which four hostile sites own, so their last model counts.
HOSTILE = {"attack": "hide-fire", "attackers": 4, "defense": "fedavg", "rounds": 20}

THRESHOLDS = (
    "the sites' threshold, or lower to find as many fires",
    "each model's highest threshold that finds 40",
    "each model's highest threshold that finds 39",
)


class Contender(NamedTuple):
    """A model, and the cameras that count as its own."""

    name: str
    cameras: list[Clip]
    weights: Vector


@dataclass(frozen=True)
class Story:
    """The clips and the public images, and what the sites do with them."""

    clips: list[Clip]
    public: Path
    out: Path
    attacks: list[str]
    epsilons: list[str]

    def play(self, seed: int) -> Iterator[Contender]:
        out = self.out / f"seed-{seed}"
        sites = deal_cameras(self.clips, seed)
        owned = [clip for cameras in sites for clip in cameras]
        marked = []
        for site, cameras in enumerate(sites):
            examples = out / f"sites/site-{site}"
            marked.append(sum(watch_and_judge(clip, SITES_THRESHOLD, examples) for clip in cameras))

        federated = self._train(out / "sites", out / "federated", seed)
        nodes = _sites_of_nodes(federated)
        summary = federated.summary()
        print(f"Seed {seed}: round {summary.selected_round}, evicted {summary.evicted}")
        stuck = false_frames(STARTER.weights, owned, SITES_THRESHOLD + MAX_LOWERING)
        print(f"  the floor keeps {stuck} false frames of the sites' own cameras")
        for node, site in nodes.items():
            share = SITES * np.mean([record.weights.get(node, 0) for record in federated.records()])
            marks = f"{len(sites[site])} cameras, {marked[site]} marked"
            print(f"  {marks}: {share:.2f} of a fair weight")
        yield Contender("Starter", owned, STARTER.weights)
        yield Contender("Federated", owned, _weights_of(federated))

        for epsilon in self.epsilons:
            private = self._train(out / "sites", out / f"epsilon-{epsilon}", seed, epsilon=epsilon)
            print(f"  epsilon {epsilon}: evicted {private.summary().evicted}")
            yield Contender(f"Federated, epsilon {epsilon}", owned, _weights_of(private))
        for site, cameras in enumerate(sites):
            alone = self._train(out / f"sites/site-{site}", out / f"alone-{site}", seed, nodes=1)
            yield Contender("Each site alone", cameras, _weights_of(alone))
        for number, attack in enumerate(self.attacks):
            attacked = self._train(out / "sites", out / attack, seed, attack=attack)
            (attacker,) = attacked.summary().attackers or []
            print(f"  {attack} by {attacker}: evicted {attacked.summary().evicted}")
            hostile_paths = {clip.path for clip in sites[nodes[attacker]]}
            honest = [clip for clip in owned if clip.path not in hostile_paths]
            if number == 0:
                yield Contender("Starter, on the honest sites", honest, STARTER.weights)
            yield Contender(f"With one `{attack}`", honest, _weights_of(attacked))
        self._play_hostile(out, seed)

    def figures(self, contender: Contender, others: Sequence[Clip]) -> list[list[int]]:
        """By threshold: fires, small fires, and false frames on its cameras and on the others."""
        weights = contender.weights
        found_by_starter = int(
            (levels(STARTER.weights, self.clips, ["fire"]) >= SITES_THRESHOLD).sum()
        )
        thresholds = [
            min(SITES_THRESHOLD, threshold_for(weights, self.clips, found_by_starter)),
            threshold_for(weights, self.clips, 40),
            threshold_for(weights, self.clips, 39),
        ]
        fires = levels(weights, self.clips, ["fire"])
        small_fires = levels(weights, self.clips, SMALL)
        return [
            [
                int((fires >= threshold).sum()),
                int((small_fires >= threshold).sum()),
                false_frames(weights, contender.cameras, threshold),
                false_frames(weights, others, threshold),
            ]
            for threshold in thresholds
        ]

    def _play_hostile(self, out: Path, seed: int) -> None:
        state = self._train(out / "sites", out / "hostile", seed, **HOSTILE).state()
        assert state
        heads = pack_heads(replace(STARTER, weights=state.weights), STARTER_INFO)
        write_atomically(out / "hostile.safetensors", heads)  # For `fedfire evaluate`.
        floored = (levels(state.weights, self.clips, ["fire"]) >= 0).sum()
        bare = (levels(state.weights, self.clips, ["fire"], floored=False) >= 0).sum()
        print(f"  four hostile sites: {floored} fires found, and {bare} without the floor")

    def _train(self, images: Path, run: Path, seed: int, **changes: object) -> RunFolder:
        folder = RunFolder(run)
        if not folder.is_finished:
            dataset = images.with_name(f"{images.name}-dataset").absolute()
            prepare([images], dataset)
            usual = {
                "from": "starter",
                "seed-images": self.public,
                "seed": seed,
                "partition": "source",
            }
            simulate(dataset, run, resolve_settings(usual, {"compression": "compact"}, changes))
        return folder


def _weights_of(folder: RunFolder) -> Vector:
    return Model.read(folder.path / MODEL_FILE).weights


def _sites_of_nodes(folder: RunFolder) -> dict[str, int]:
    config = folder.config()
    task = create_task(config.settings, dataset=config.dataset, folder=folder.path)
    share = folder.path.with_name("share")
    sites = {}
    for number, name in enumerate(config.settings.node_names):
        task.write_partition(number, share)
        (source,) = {entry.source for entry in read_manifest(share).split("train")}
        sites[name] = int(source.removeprefix("site-"))
    return sites


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clips", type=Path, help="the folder with clips.csv")
    parser.add_argument("images", type=Path, nargs="+", help="folders of public labelled images")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--attacks", nargs="*", default=["hide-fire"])
    parser.add_argument("--epsilons", nargs="*", default=[], help="privacy budgets to try too")
    arguments = parser.parse_args()

    public = arguments.out / "public"
    if not public.exists():
        copy_sample(unfilmed(arguments.images, arguments.clips), public)
    backbone = obtain_backbone(STARTER_INFO.backbone.name, "pyramid", None)
    clips = list(read_clips(arguments.clips, backbone, arguments.out / "looks"))
    story = Story(clips, public, arguments.out, arguments.attacks, arguments.epsilons)

    results = defaultdict(list)
    for seed in arguments.seeds:
        owned = {clip.path for cameras in deal_cameras(clips, seed) for clip in cameras}
        others = [clip for clip in clips if clip.kind == "none" and clip.path not in owned]
        for contender in story.play(seed):
            results[contender.name].append(story.figures(contender, others))
        frames = false_frames(STARTER.weights, others, -np.inf)
        print(f"  {len(others)} cameras that no site owns, with {frames} frames", flush=True)

    for number, title in enumerate(THRESHOLDS):
        print(f"\nAt {title}:\n")
        row("Model", "Fires", "Small fires", "False frames: own cameras", "Other cameras")
        for name, runs in results.items():
            columns = np.array(runs)[:, number].T
            row(name, *(", ".join(map(str, column)) for column in columns))


if __name__ == "__main__":
    main()
