"""Checks a bundle and its surroundings, and gives the remedy for each failure."""

import os
import shutil
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import cached_property
from pathlib import Path

from fedfire.core.errors import FedfireError
from fedfire.core.formatting import plural
from fedfire.core.storage import cache_folder
from fedfire.data.vocabulary import LABELS
from fedfire.federation.admin.client import AdminClient
from fedfire.federation.admin.diagnosis import view, why_stuck
from fedfire.federation.members.bundle import AUTHORITY, CERTIFICATE, DATA, KEY, Bundle
from fedfire.federation.members.pki import identity, is_issued_by, validity
from fedfire.federation.members.status import Status, own_versions
from fedfire.federation.rotation.consensus.validation import CLOCK_SKEW_SECONDS
from fedfire.federation.state.charter import ADMIN, SERVER
from fedfire.federation.state.protocol import refuse_newer
from fedfire.federation.state.signing import key_text
from fedfire.federation.state.state_machine import MissingFilesError
from fedfire.training.tasks.base import Task
from fedfire.training.tasks.site_data import SiteData

_NOTICE = timedelta(days=30)
_FLOWERS_SKEW_SECONDS = 5
_MIN_FREE_BYTES = 2**30


@dataclass(frozen=True)
class CheckResult:
    """``passed`` is None if it could not be checked."""

    check: str
    passed: bool | None
    text: str


class _UncheckedError(Exception):
    pass


@dataclass(frozen=True)
class Doctor:
    """Each check says what it found, or raises with the cause and the remedy."""

    bundle: Bundle
    open_admin_client: Callable[[], AdminClient]
    data: SiteData | None = None

    def findings(self) -> list[CheckResult]:
        checks = {
            "certificates": self._certificates,
            "peers": self._peers,
            "progress": self._progress,
            "clocks": self._clocks,
            "versions": self._versions,
            "backbone": self._backbone,
            "data": self._data,
            "disk": self._disk,
        }
        return [_finding(name, check) for name, check in checks.items()]

    def _certificates(self) -> str:
        bundle, now = self.bundle, datetime.now(UTC)
        if identity(own := bundle.read(CERTIFICATE))[1] != key_text(bundle.key.public_key()):
            raise FedfireError(f"{KEY} is not the key of {CERTIFICATE}; restore the site's own.")
        if not is_issued_by(own, bundle.read(AUTHORITY)):
            raise FedfireError(f"{CERTIFICATE} is another federation's; restore the bundle.")
        since, until = validity(own)
        if now < since:
            raise FedfireError(f"{CERTIFICATE} is not valid yet; set this machine's clock.")
        if validity(bundle.read(AUTHORITY))[1] - now < _NOTICE:
            raise FedfireError("The CA's certificate is at its end; found a new federation.")
        if until - now < _NOTICE:
            raise FedfireError(
                f"{CERTIFICATE} is valid only until {until:%Y-%m-%d}; have the admin run "
                "`fedfire federation renew` on it."
            )
        key = (bundle.path / KEY).stat()
        if key.st_uid == os.getuid() and key.st_mode & 0o077:
            raise FedfireError(f"Others may read the key; run `chmod 600` on {bundle.path / KEY}")
        return f"Valid until {until:%Y-%m-%d}."

    def _peers(self) -> str:
        if missing := [name for name, own in self._statuses.items() if not own]:
            cause = self._client.errors.get(missing[0], f"{missing[0]} has not checked in.")
            raise FedfireError(
                f"{cause} Start {', '.join(missing)}, or check the address, the firewall and any "
                "port forwarding."
            )
        return f"All {len(self._statuses)} members answer."

    def _progress(self) -> str:
        common = view(self._answers)
        if reason := why_stuck(self._statuses):
            raise FedfireError(reason)
        if (own := self._statuses.get(self.bundle.name)) and (own.abstaining or own.error):
            raise FedfireError(
                f"This node does not take part in full: {own.abstaining or own.error}"
            )
        return "Rounds and commands can commit."

    def _clocks(self) -> str:
        limit = _FLOWERS_SKEW_SECONDS if self.bundle.charter.server else CLOCK_SKEW_SECONDS
        heard_at = self._client.heard_at
        skews = {n: abs(s.clock - heard_at[n]) for n, s in self._answers.items() if s.clock}
        if not skews:
            raise _UncheckedError("No member tells its time.")
        worst = max(skews, key=lambda name: skews[name])
        if skews[worst] >= limit:
            raise FedfireError(
                f"The clock of {worst} is {skews[worst]:.0f} s from this one, and the limit is "
                f"{limit} s; run `timedatectl set-ntp true` on both."
            )
        return f"Within {skews[worst]:.1f} s of this one."

    def _versions(self) -> str:
        refuse_newer(self.bundle.charter.protocol)
        for name, own in self._answers.items():
            if own.versions != own_versions():
                raise FedfireError(
                    f"{name} has {own.versions or 'an earlier fedfire'}, and this machine has "
                    f"{own_versions()}; install the same release on both."
                )
        return f"{own_versions()}."

    def _backbone(self) -> str:
        task = self._task
        for name, own in self._statuses.items():
            if (
                own
                and own.upgrade == self._upgrade
                and own.backbone not in (None, task.fingerprint)
            ):
                raise FedfireError(f"{name} has another backbone; restore its bundle.")
        return f"{task.architecture}, fingerprint {task.fingerprint[:16]}."

    def _data(self) -> str:
        if not self.data and self.bundle.name in (ADMIN, self.bundle.charter.server and SERVER):
            return "This member needs no images."
        data = self.data or SiteData([self.bundle.path / DATA])
        if absent := [folder for folder in data.folders if not folder.is_dir()]:
            raise FedfireError(f"{absent[0]} is not a folder; name this site's images with --data.")
        manifest = data.manifest()
        if lost := [entry.path for entry in manifest.images if not Path(entry.path).is_file()]:
            raise FedfireError(f"{len(lost)} images are gone, such as {lost[0]}; put them back.")
        counts = Counter(e.label for e in manifest.images if e.split in {"train", "spare"})
        can_borrow = self._task.has_public_examples or self._task.settings.composites
        if not counts or not (all(counts[label] for label in LABELS) or can_borrow):
            raise FedfireError("A class has no training images, nor seeds; add images of both.")
        held = " and ".join(f"{counts[label]} {label}" for label in LABELS)
        return f"{held} to train on; {plural(len(manifest.skipped), 'file')} skipped."

    def _disk(self) -> str:
        frees = []
        for wanted in (self.bundle.state_folder.absolute(), cache_folder().absolute()):
            folder = next(path for path in (wanted, *wanted.parents) if path.exists())
            frees.append(free := shutil.disk_usage(folder).free)
            if not os.access(folder, os.W_OK):
                raise FedfireError(f"{folder} is not writable; give it to this user with `chown`.")
            if free < _MIN_FREE_BYTES:
                raise FedfireError(f"{folder} has {free >> 20} MiB free; make room for 1 GiB.")
        return f"{min(frees) / 2**30:.1f} GiB free."

    @cached_property
    def _upgrade(self) -> str | None:
        return view(self._statuses).upgrade if any(self._statuses.values()) else None

    @property
    def _task(self) -> Task:
        try:
            return self.bundle.task(self._upgrade)
        except MissingFilesError as error:
            raise _UncheckedError(str(error)) from None

    @cached_property
    def _client(self) -> AdminClient:
        return self.open_admin_client()

    @cached_property
    def _statuses(self) -> Mapping[str, Status | None]:
        return self._client.survey()

    @property
    def _answers(self) -> dict[str, Status]:
        if not (answers := {name: own for name, own in self._statuses.items() if own}):
            raise _UncheckedError("No member answers.")
        return answers


def _finding(name: str, check: Callable[[], str]) -> CheckResult:
    try:
        return CheckResult(name, True, check())
    except _UncheckedError as reason:
        return CheckResult(name, None, str(reason))
    except FedfireError as error:
        return CheckResult(name, False, str(error))
    except (OSError, ValueError) as error:
        return CheckResult(name, False, f"A file is missing or damaged ({error}); restore it.")
