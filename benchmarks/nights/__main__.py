"""Five private sites each get a new false alarm a night, and federate. Features are cached."""

import argparse
import shutil
import tempfile
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from benchmarks.nights.federation import PrivateFederation
from benchmarks.nights.incidents import MOMENTS, incident_id, write_incidents
from benchmarks.story.clips import OWNED_SHARE
from benchmarks.timing import row
from fedfire.core.arrays import Doubles, Matrix, Vector
from fedfire.core.determinism import stream
from fedfire.core.storage import write_record
from fedfire.data.dataset.manifest import MANIFEST_FILE, Manifest, located
from fedfire.data.dataset.prepare import catalogue
from fedfire.data.media.images import read_image
from fedfire.data.vocabulary import Label
from fedfire.model.augment.views import PLAIN
from fedfire.model.detector.bank import ORDINARY, bank_for
from fedfire.model.detector.detector import DetectorInfo, logit_of
from fedfire.model.detector.heads_file import STARTER_FILE, read_heads
from fedfire.model.heads.trained import Model
from fedfire.model.heads.two_stage_head import TwoStageHead
from fedfire.privacy.accounting import EPSILON, ROUNDS
from fedfire.training.runs.fine_tuning import resolve_settings
from fedfire.training.tasks.base import LocalData
from fedfire.training.tasks.fire import FireTask
from fedfire.watch.models.repair import OWN_KINDS, Standard
from fedfire.watch.scoring.floor import floored, threshold_logits
from tools.starter.clips import Clip, read_clips

SITES = [f"site-{number}" for number in range(5)]
PUBLIC_IMAGES: dict[Label, int] = {"fire": 220, "no_fire": 220, "smoke": 60}
STARTERS_ERRORS = 0.2  # The threshold is lowered until it takes this share of looks for fire.
REPORTED_NIGHTS = (1, 10, 20, 30)


@dataclass(frozen=True)
class Looks:
    """The features of some pictures, and which of them are close-ups."""

    features: Matrix
    is_close_up: NDArray[np.bool_]

    def flame_logits(self, model: Model, starter: Model) -> Doubles:
        """As a watch counts them, above its floor."""
        head = starter.head
        assert isinstance(head, TwoStageHead)
        logits, reference = (
            head.logits(each.weights, self.features)[1].astype(float) for each in (model, starter)
        )
        near, whole = (floored(logits, reference, is_close_up=flag) for flag in (True, False))
        return np.where(self.is_close_up, near[:, 0], whole[:, 0])


@dataclass(frozen=True)
class Nights:
    """The incidents of some ordinary clips, and real fires that no site trains on."""

    task: FireTask
    clips: Sequence[Clip]
    incidents: Manifest
    fires: Matrix

    def play(self, seed: int, nights: int, folder: Path) -> Iterator[list[object]]:
        """A row for some nights. A clip's last moment is never trained on, and is the test."""
        random = stream(seed, "nights")
        repositories = random.permutation(sorted({clip.repository for clip in self.clips}))
        owners = repositories[: round(OWNED_SHARE * len(repositories))]
        owned = [clip for clip in self.clips if clip.repository in owners]
        unowned = [clip for clip in self.clips if clip.repository not in owners]
        tests = [self._last_looks(owned), self._last_looks(unowned)]

        # Each site has the clips of a few repositories, and equally many.
        hands = np.array_split(
            sorted(range(len(owned)), key=lambda n: owned[n].repository), len(SITES)
        )
        verdicts = {
            site: random.permutation(
                [incident_id(owned[n], moment) for n in hand for moment in range(len(MOMENTS) - 1)]
            )
            for site, hand in zip(SITES, hands, strict=True)
        }

        federation = PrivateFederation(self.task, folder)
        yield [0, *self._figures(federation.state.weights, tests), 0, 0, 0]
        for night in range(1, nights + 1):
            examples = {site: self._examples(verdicts[site][:night], folder) for site in SITES}
            federation.run_campaign(examples)
            epsilons = [
                epsilon
                for site, data in examples.items()
                for epsilon in federation.ledger(site).spent_by(data.units)
            ]
            assert max(epsilons) <= EPSILON
            if night in REPORTED_NIGHTS or night == nights:
                figures = self._figures(federation.state.weights, tests)
                yield [night, *figures, len(epsilons), max(epsilons), len(federation.state.evicted)]

    def _examples(self, incidents: Collection[str], folder: Path) -> LocalData:
        images = [entry for entry in self.incidents.images if entry.unit in incidents]
        write_record(folder / MANIFEST_FILE, self.incidents.model_copy(update={"images": images}))
        return self.task.local_data(folder)

    def _last_looks(self, clips: Sequence[Clip]) -> Looks:
        last = {incident_id(clip, len(MOMENTS) - 1) for clip in clips}
        images = [entry for entry in self.incidents.images if entry.unit in last]
        sizes = [read_image(Path(entry.path)).size for entry in images]
        is_close_up = np.array([width == height for width, height in sizes])
        return Looks(self.task.features_seen_as(images, PLAIN), is_close_up)

    def _figures(self, weights: Vector, tests: Sequence[Looks]) -> list[str]:
        """The false looks at the lowered threshold, and the fires at that and at the usual one."""
        starter, info = read_heads(STARTER_FILE)
        adopted = _repaired(replace(starter, weights=weights), starter, info)
        starters = np.concatenate([looks.flame_logits(starter, starter) for looks in tests])
        lowered = float(np.quantile(starters, 1 - STARTERS_ERRORS))

        # As close-ups, since only those can be lowered.
        fires = Looks(self.fires, np.ones(len(self.fires), np.bool_))
        counted = [(looks, lowered) for looks in (*tests, fires)]
        counted.append((fires, logit_of(starter.threshold)))
        return [
            f"{(looks.flame_logits(adopted, starter) >= threshold).sum()} of {len(looks.features)}"
            for looks, threshold in counted
        ]


def _repaired(model: Model, starter: Model, info: DetectorInfo) -> Model:
    """As a watch without pictures of its own would have it."""
    bank = bank_for(info.backbone)
    assert bank
    nothing = bank.of(ORDINARY)[:0]
    embeddings = {**bank.embeddings, **dict.fromkeys(OWN_KINDS, nothing)}
    thresholds = threshold_logits(starter)[:, None].tolist()
    return Standard(starter, embeddings, thresholds).repaired(model)


def copy_public_images(dataset: Manifest, folder: Path) -> None:
    draft = folder.with_suffix(".partial")
    for label, count in PUBLIC_IMAGES.items():
        (draft / label).mkdir(parents=True, exist_ok=True)
        images = [entry for entry in dataset.split("train", [label]) if not entry.kind]
        for entry in sorted(images, key=lambda entry: entry.sha256)[:count]:
            shutil.copyfile(entry.path, draft / label / f"{entry.sha256}x{Path(entry.path).suffix}")
    draft.rename(folder)


def open_nights(footage: Path, dataset: Path, out: Path) -> Nights:
    clips = read_clips(footage)
    clips = [clip for clip in clips if clip.label == "none" and clip.split == "validation"]
    images = located(dataset)
    if not (out / "incidents").exists():
        write_incidents(clips, out / "incidents")
    if not (out / "public").exists():
        copy_public_images(images, out / "public")

    given = {"from": "starter", "seed-images": out / "public", "composites": False}
    settings = resolve_settings(given, {"compression": "compact", "max-rounds": ROUNDS})
    task = FireTask(settings, None, None)
    incidents = catalogue([out / "incidents"], store=out.absolute() / "frames")
    fires = task.features_seen_as(images.split("validation", ["fire"]), PLAIN)
    return Nights(task, clips, incidents, fires)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("footage", type=Path, help="what `python -m tools.starter.footage` wrote")
    parser.add_argument("dataset", type=Path, help="public images, from `fedfire data prepare`")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--nights", type=int, default=30)
    arguments = parser.parse_args()

    nights = open_nights(arguments.footage, arguments.dataset, arguments.out)
    false_looks = ("False looks: own cameras", "Other cameras")
    fires = ("Fires", "At the usual threshold")
    row("Seed", "Night", *false_looks, *fires, "Units", "Largest epsilon", "Evicted")
    for seed in arguments.seeds:
        with tempfile.TemporaryDirectory() as folder:
            for cells in nights.play(seed, arguments.nights, Path(folder)):
                row(seed, *cells)


if __name__ == "__main__":
    main()
