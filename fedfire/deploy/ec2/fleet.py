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

_MAX_ASKED = 3

log = logging.getLogger("fedfire.deploy")


class Fleet:
    """A deployment's running instances. All that it needs is in AWS, so any folder will do."""

    def __init__(self, account: AwsAccount, instances: list[Instance]) -> None:
        self.name = account.name
        self.instances = instances
        self._account = account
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
        names = [instance.member for instance in self.instances]
        if member not in {None, *names}:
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

        def download_from(instance: Instance) -> None:
            finished = re.findall(r"/(\d{6})/", self._run(instance, scripts.FINISHED))
            if finished:
                last = max(finished)
                archive = self._through_bucket(instance, scripts.campaign(last))
                _unpack(archive, campaigns / last)

        self._ask_any(download_from)

    def _ask_any(self, ask: Callable[[Instance], Answer]) -> Answer:
        """The server; or else any node, as each holds the whole state."""
        servers = [instance for instance in self.instances if instance.member == SERVER]
        holders = servers or self.instances
        running_first = sorted(holders, key=lambda instance: instance.state != "running")
        *others, last = running_first[:_MAX_ASKED]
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
            if not entry.isfile() or "/" in name:
                continue
            file = archive.extractfile(entry)
            if file:
                write_atomically(folder / name, file.read())
