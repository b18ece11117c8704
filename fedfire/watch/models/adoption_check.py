"""The check that a new model must pass: it loses no fire, and raises no more false alarms.

On the starter's backbones it is held to the starter. On others, it is held to the active model.
"""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fedfire.core.arrays import Doubles, Matrix
from fedfire.core.errors import FedfireError
from fedfire.core.formatting import plural
from fedfire.data.vocabulary import Label
from fedfire.model.detector.bank import FLAME_KINDS, KINDS, SMOKE
from fedfire.model.detector.detector import Detector, logit_of
from fedfire.model.heads.least_change import with_bias
from fedfire.model.heads.trained import Model
from fedfire.watch.models.registry import ActiveModel
from fedfire.watch.models.repair import OWN_KINDS, Standard
from fedfire.watch.models.site_pictures import Picture
from fedfire.watch.scoring.floor import MAX_LOWERING, Floor, floored, threshold_logits
from fedfire.watch.settings import Camera, Check

MIN_PER_CLASS = 5

_HAZARDS: tuple[Label, Label] = ("fire", "smoke")
_FOUND = ("fires", "pictures of smoke")
_ROUNDING = 1e-3
_MIN_EXPECTED_RISE = 0.5  # Half a false alarm. A smaller rise is no sign of anything.
_UNCHECKED = "take it unchecked with `fedfire model pin`"


class Approval(NamedTuple):
    """Why a model may be adopted, and with which ``heads`` if its own had to be repaired."""

    reason: str
    heads: Model | None = None


@dataclass(frozen=True)
class AdoptionCheck:
    """A site's settings and pictures, by which it judges models."""

    settings: Check
    cameras: Mapping[str, Camera]
    pictures: Iterable[Picture]

    def approve(self, active: ActiveModel, new: ActiveModel) -> Approval:
        """Raises, with the reason, unless the new model holds up or can be made to."""
        if new.detector.info.synthetic and not active.detector.info.synthetic:
            raise FedfireError("It was trained on synthetic images.")
        floor = Floor.under(new.detector.info)
        if floor:
            return self._against_the_starter(floor, active, new)
        if Floor.under(active.detector.info):
            raise FedfireError(
                "It has other backbones than the starter, so no floor would hold its scores up; "
                "take it all the same with `fedfire model pin`."
            )
        return self._against_the_active_model(active, new)

    def repair_of(self, active: ActiveModel) -> Approval | None:
        """For a model that became active unchecked, or under another starter. It needs no look."""
        floor = Floor.under(active.detector.info)
        heads = active.detector.heads if floor else None
        if not (floor and floor.bank and heads):
            return None
        standard = self._standard(floor, active, {})
        shortfalls = standard.shortfalls(heads)
        if not shortfalls:
            return None
        repaired = standard.repaired(heads) if np.isfinite(heads.weights).all() else floor.starter
        return Approval(f"Repaired, since it had lowered {_listed(shortfalls)}.", repaired)

    def _standard(
        self, floor: Floor, model: ActiveModel, site_embeddings: Mapping[Label, Matrix]
    ) -> Standard:
        """At the thresholds that the cameras would have with a repaired model."""
        empty = np.empty((0, floor.head.embedding), np.float32)
        embeddings = dict(floor.bank.embeddings if floor.bank else dict.fromkeys(KINDS, empty))
        for kind, label in zip(OWN_KINDS, _HAZARDS, strict=True):
            embeddings[kind] = site_embeddings.get(label, empty)
        defaults = threshold_logits(floor.starter)
        return Standard(floor.starter, embeddings, self._thresholds(model, defaults).T.tolist())

    def _thresholds(self, model: ActiveModel, defaults: Doubles | None = None) -> Doubles:
        """Logits: a row for each camera, with flames and smoke."""
        if defaults is None:
            defaults = threshold_logits(model.detector.info)
        rows = np.tile(defaults, (max(1, len(self.cameras)), 1))
        for row, (name, camera) in zip(rows, self.cameras.items(), strict=False):
            camera_thresholds = (
                camera.threshold or model.calibrated.get(name),
                camera.smoke_threshold,
            )
            for hazard, threshold in enumerate(camera_thresholds):
                if threshold:
                    row[hazard] = logit_of(threshold)
        return rows

    # On the starter's backbones

    def _against_the_starter(self, floor: Floor, active: ActiveModel, new: ActiveModel) -> Approval:
        heads = new.detector.heads
        if not heads or not np.isfinite(heads.weights).all():
            raise FedfireError(f"Its heads cannot be read; export it again, or {_UNCHECKED}.")
        if heads.pack() == floor.starter.pack():
            return Approval("It is the starter.")
        site_embeddings = self._embeddings(floor, new.detector)
        if not floor.bank:
            _require_enough(len(site_embeddings["fire"]), len(site_embeddings["no_fire"]))
        standard = self._standard(floor, new, site_embeddings)

        shortfalls = standard.shortfalls(heads)
        repaired = standard.repaired(heads, site_embeddings["no_fire"])
        if standard.shortfalls(repaired):
            raise FedfireError(f"It loses {_listed(shortfalls)}, and cannot be repaired.")

        before = active.detector.heads if Floor.under(active.detector.info) else None
        if not before or self._standard(floor, active, {}).shortfalls(before):
            before = floor.starter  # A model that finds less would be too quiet a yardstick.
        layers = standard.layers(repaired)
        noise = _Noise(standard, site_embeddings["no_fire"], self.settings)
        if noise.rise(1, before, repaired):  # That need not cost what it has learnt of flames.
            layers[1] = standard.layers(floor.starter)[1]
            repaired = standard.with_layers(layers)
        rise = noise.rise(0, before, repaired)
        if rise:
            raise FedfireError(f"Once it finds all that the starter finds, {rise}.")

        required = sum(len(standard.embeddings[kind]) for kind in (*FLAME_KINDS, SMOKE, *OWN_KINDS))
        mended = f"Repaired, since it had lowered {_listed(shortfalls)}. " if shortfalls else ""
        pictures = plural(len(site_embeddings["no_fire"]), "picture")
        return Approval(
            f"{mended}It does as well as the starter on each of {required} fires and pictures of "
            f"smoke, and is no noisier on {pictures} of this site.",
            repaired,
        )

    def _embeddings(self, floor: Floor, detector: Detector) -> dict[Label, Matrix]:
        features: dict[Label, list[Matrix]] = {"no_fire": [], "fire": [], "smoke": []}
        for label, pixels in self.pictures:
            features[label].append(detector.look(pixels).features)
        width = detector.info.backbone.width
        return {
            label: floor.embeddings(np.array(rows, np.float32).reshape(-1, width))
            for label, rows in features.items()
        }

    # On other backbones

    def _against_the_active_model(self, active: ActiveModel, new: ActiveModel) -> Approval:
        """So few pictures vouch for no repair but that of a bias, which holds for all alike."""
        if active.detector.has_verifier and not new.detector.has_verifier:
            raise FedfireError(f"It knows no smoke, and the active model does; {_UNCHECKED}.")
        labels = []
        old_logits = []
        new_logits = []
        for label, pixels in self.pictures:
            labels.append(label)
            old_logits.append(_by_stage(active.detector, pixels))
            new_logits.append(_by_stage(new.detector, pixels))
        _require_enough(labels.count("fire"), labels.count("no_fire"))

        # By camera, picture, stage and hazard.
        old_margins = np.array(old_logits) - self._thresholds(active)[:, None, None]
        new_margins = np.array(new_logits) - self._thresholds(new)[:, None, None]
        raises = np.zeros((2, 2))
        for stage, hazard in np.ndindex(2, 2 if active.detector.has_verifier else 1):
            before = old_margins[..., stage, hazard]
            after = new_margins[..., stage, hazard]
            raises[stage, hazard] = self._needed_raise(hazard, np.array(labels), before, after)

        reason = f"It finds all that the active model finds in {len(labels)} pictures of this site"
        reason += ", within the tolerance." if self.settings.tolerance else "."
        if not raises.any():
            return Approval(reason)
        if not new.detector.heads:
            raise FedfireError(
                f"It finds fewer of the fires, and cannot be repaired; {_UNCHECKED}."
            )
        mended = f"Repaired, by raising its logits by up to {raises.max():.2f}."
        return Approval(f"{mended} {reason}", _with_raised_biases(new.detector.heads, raises))

    def _needed_raise(
        self, hazard: int, labels: NDArray[np.str_], before: Doubles, after: Doubles
    ) -> float:
        """The least that restores what was found. The margins are by camera and picture."""
        is_real = labels == _HAZARDS[hazard]
        is_ordinary = labels == "no_fire"
        needed = 0.0
        for old, new in zip(before[:, is_real], after[:, is_real], strict=True):
            gaps = np.sort(-np.nan_to_num(new[old >= 0], nan=-np.inf))[::-1]
            spare = (old >= 0).sum() - self.settings.least_recall * len(old)
            allowed = int(max(0, min(self.settings.tolerance * len(old), spare)))
            if allowed < len(gaps) and gaps[allowed] > 0:
                needed = max(needed, gaps[allowed] + _ROUNDING)

        lost = int(((before >= 0) & ~(after >= 0))[:, is_real].sum(axis=1).max())
        loss = f"It loses {lost} of the {_FOUND[hazard]} that the active model finds"
        if needed > MAX_LOWERING:
            raise FedfireError(f"{loss}, and by too much to be repaired.")
        for old, new in zip(before[:, is_ordinary], after[:, is_ordinary] + needed, strict=True):
            rise = _rise(self.settings, hazard, old, new)
            if rise:
                raise FedfireError(f"{loss}. Repaired, {rise}." if needed else f"Here {rise}.")
        return needed


@dataclass(frozen=True)
class _Noise:
    """Compares the false alarms of two models on a site's ``ordinary`` embeddings."""

    standard: Standard
    ordinary: Matrix
    settings: Check

    def rise(self, hazard: int, before: Model, after: Model) -> str | None:
        """In words, if there is one. A good model hardly errs, so near misses count in part."""
        old = self._logits(before)[:, hazard]
        new = self._logits(after)[:, hazard]
        allowed = _MIN_EXPECTED_RISE + self.settings.tolerance * len(old)
        for threshold in set(self.standard.thresholds[hazard]):
            rise = _rise(self.settings, hazard, old - threshold, new - threshold)
            if rise:
                return rise
            if _expected(new - threshold) > _expected(old - threshold) + allowed:
                return f"this site's ordinary pictures come nearer to {_HAZARDS[hazard]}"
        return None

    def _logits(self, model: Model) -> Doubles:
        rows = with_bias(self.ordinary)
        starter_logits = rows @ self.standard.layers(self.standard.starter).T
        return floored(rows @ self.standard.layers(model).T, starter_logits, is_close_up=True)


def _rise(settings: Check, hazard: int, old_margins: Doubles, new_margins: Doubles) -> str | None:
    """Past a limit nothing may get worse, or each model could be a little worse than the last."""
    old = int((old_margins >= 0).sum())
    new = int((new_margins >= 0).sum())
    total = len(old_margins)
    if new <= min(old + settings.tolerance * total, max(old, settings.most_false_alarms * total)):
        return None
    return f"it takes {new} of {total} ordinary pictures for {_HAZARDS[hazard]} instead of {old}"


def _expected(margins: Doubles) -> float:
    return float(np.exp(-np.logaddexp(0, -margins)).sum())


def _require_enough(fires: int, ordinary: int) -> None:
    if min(fires, ordinary) < MIN_PER_CLASS:
        raise FedfireError(
            f"The site has {fires} held-out frames with fire and {ordinary} without, and the check "
            f"needs {MIN_PER_CLASS} of each; set held-out under [check], where public pictures of "
            f"fire will do, or {_UNCHECKED}."
        )


def _by_stage(detector: Detector, pixels: NDArray[np.uint8]) -> Sequence[Sequence[float]]:
    """The screener's logits and the verifier's. One stage is both."""
    verified = detector.look(pixels).logits
    return [detector.screen(pixels) if detector.has_verifier else verified, verified]


def _with_raised_biases(heads: Model, raises: Doubles) -> Model:
    raised = replace(heads, weights=heads.weights.copy())
    tensors = raised.tensors
    if "verifier.bias" in tensors:
        tensors["output.bias"] += raises[0]
        tensors["verifier.bias"] += raises[1]
    else:
        tensors["output.bias"][1] += raises[:, 0].max()
    return raised


def _listed(counts: Counter[str]) -> str:
    by_kind = ", ".join(f"{count} {kind}" for kind, count in counts.items())
    return f"{plural(counts.total(), 'example')} ({by_kind})"
