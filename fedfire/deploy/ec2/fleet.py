"""A deployment that is up: what its instances say, log and have trained."""

import logging
import re
import tarfile
import uuid
from collections.abc import Callable, Iterator
from contextlib import suppress
from io import BytesIO
from pathlib import Path
from typing import TypeVar

from fedfire.core.errors import FedfireError, unknown
from fedfire.core.storage import write_atomically
from fedfire.deploy.ec2 import bucket, network, remote, scripts
from fedfire.deploy.ec2.account import AwsAccount
from fedfire.deploy.ec2.instances import Instance
from fedfire.deploy.ec2.remote import BRIEF, LONG, RemoteError
from fedfire.federation.state.charter import SERVER

Answer = TypeVar("Answer")

_ASKED_AT_MOST = 3

log = logging.getLogger("fedfire.deploy")


class Fleet:
    """All that it needs is in AWS, so it works from any folder."""

    def __init__(self, account: AwsAccount, instances: list[Instance]) -> None:
        self._account, self.name, self.instances = account, account.name, instances
        federations = network.federations(account)
        if not (self.instances and federations):
            raise FedfireError(
                f"{account.name} has no instances in {account.region}; "
                "run `up`, or give its --name and --region."
            )
        self._bucket = bucket.name_of(account, min(federations))

    def status(self) -> str:
        return self._ask_any(lambda instance: self._run(instance, scripts.STATUS))

    def status_json(self) -> str:
        answer = self._ask_any(lambda instance: self._through_bucket(instance, scripts.SURVEY))
        return answer.decode(errors="replace")

    def await_end(self) -> None:
        while not self._ask_any(lambda instance: self._run(instance, scripts.AWAIT_END, LONG)):
            log.info("The campaign goes on.")

    def check_running(self) -> None:
        for instance in self.instances:
            _refuse_if_stopped(instance)

    def logs(self, member: str | None) -> Iterator[tuple[str, str]]:
        """Among all, one that is out of reach gives the reason instead."""
        if member not in {None, *(names := [instance.member for instance in self.instances])}:
            raise unknown("member", str(member), names)
        for instance in self.instances:
            try:
                if member in {None, instance.member}:
                    yield instance.member, self._run(instance, scripts.LOGS)
            except RemoteError as error:
                if member:
                    raise
                yield instance.member, str(error)

    def download(self, campaigns: Path) -> None:
        """The run folder of the last campaign that has ended, if one has."""

        def from_(instance: Instance) -> None:
            if finished := re.findall(r"/(\d{6})/", self._run(instance, scripts.FINISHED)):
                archive = self._through_bucket(instance, scripts.campaign(last := max(finished)))
                _unpack(archive, campaigns / last)

        self._ask_any(from_)

    def _ask_any(self, ask: Callable[[Instance], Answer]) -> Answer:
        """The server; or else any node, as each holds the whole state."""
        holders = [one for one in self.instances if one.member == SERVER] or self.instances
        running_first = sorted(holders, key=lambda instance: instance.state != "running")
        *others, last = running_first[:_ASKED_AT_MOST]
        for instance in others:
            with suppress(RemoteError):
                return ask(instance)
        return ask(last)

    def _run(self, instance: Instance, script: str, seconds: int = BRIEF) -> str:
        _refuse_if_stopped(instance)
        return remote.start(self._account, instance, script, seconds).output()

    def _through_bucket(self, instance: Instance, script: str) -> bytes:
        """For output that is too long for Systems Manager."""
        key = bucket.outbox_key(instance.member, uuid.uuid4().hex)
        self._run(
            instance, scripts.into_bucket(script, self._bucket, key, self._account.region), LONG
        )
        return bucket.take(self._account, self._bucket, key)


def _refuse_if_stopped(instance: Instance) -> None:
    if instance.state != "running":
        raise RemoteError(instance, f"is {instance.state}")


def _unpack(content: bytes, folder: Path) -> None:
    """Only plain files at the top are taken, so that no instance can write elsewhere."""
    with tarfile.open(fileobj=BytesIO(content), mode="r:") as archive:
        for entry in archive:
            name = entry.name.removeprefix("./")
            if entry.isfile() and "/" not in name and (file := archive.extractfile(entry)):
                write_atomically(folder / name, file.read())
