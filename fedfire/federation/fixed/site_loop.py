"""A site of a fixed federation: it checks in, and runs a SuperNode while a campaign is on."""

import logging
import threading
import time
from collections.abc import Mapping
from contextlib import suppress

from fedfire.attacks.plan import AttackPlan
from fedfire.core.errors import FedfireError
from fedfire.core.storage import exclusively, remove_partial_files, write_atomically
from fedfire.federation.fixed.client import CHECK_IN, ENDING, HubClient
from fedfire.federation.fixed.state_store import unpack_ending
from fedfire.federation.members.bundle import AUTHORITY, KEY, Bundle
from fedfire.federation.members.participant import member_config
from fedfire.federation.members.pki import key_to_openssh
from fedfire.federation.members.routes import save_routes
from fedfire.federation.members.site import Site
from fedfire.federation.members.status import Status
from fedfire.federation.state.charter import SERVER
from fedfire.flower.processes.supervisor import ProcessSupervisor, Program
from fedfire.training.tasks.site_data import SiteData

_CHECK_IN_SECONDS, _SECONDS_TO_SIGN_OFF = 2, 5

log = logging.getLogger(__name__)


def run_fixed_node(
    bundle: Bundle, data: SiteData, routes: Mapping[str, str], attack: str | None
) -> None:
    AttackPlan.parse(attack)
    taken = f"Another node is running on {bundle.path}; stop it first."
    with exclusively(bundle.state_folder, taken), suppress(KeyboardInterrupt):
        remove_partial_files(bundle.state_folder)
        save_routes(bundle, routes)
        _Node(bundle, Site(bundle, data, attack), HubClient(bundle, routes)).run()


class _Node:
    def __init__(self, bundle: Bundle, site: Site, server: HubClient) -> None:
        self._bundle, self._site, self._server = bundle, site, server
        self._supervisor = ProcessSupervisor(bundle.fresh_flower_home())
        if bundle.privacy_ledger:
            self._supervisor.run_only_the_installed_app()
        self._supernode: tuple[object, Program] | None = None  # With what it was started for.
        self._status: Status | None = None  # The server's, while it answers.

    def run(self) -> None:
        log.info("%s calls the server at %s.", self._bundle.name, self._server.address)
        _ = (
            self._bundle.key,
            self._bundle.state_machine,
        )  # Damage must end the node, and not just a thread.
        threading.Thread(target=self._keep_checking_in, daemon=True).start()
        try:
            while True:
                if status := self._status:
                    self._follow(status)
                time.sleep(0.5)
        finally:
            self._stop_supernode(_SECONDS_TO_SIGN_OFF)

    def _keep_checking_in(self) -> None:
        last_error = None
        while True:
            campaign = self._status.campaign if self._status else 0
            own = self._site.presence(campaign)
            try:
                answer = self._server.call(CHECK_IN, own.model_dump_json().encode())
                self._status = Status.model_validate_json(answer)
                if last_error:
                    log.info("The server answers.")
                last_error = None
            except (FedfireError, ValueError) as error:
                if last_error != str(error):
                    log.warning("%s", last_error := str(error))
                self._status = None
            time.sleep(_CHECK_IN_SECONDS)

    def _follow(self, status: Status) -> None:
        try:
            self._fetch_files(status.upgrade)
            self._site.get_ready(status.campaign, status.upgrade)
            self._take_part(status)
            self._fetch_model(
                status.campaign - status.training if status.ended is None else status.ended
            )
        except FedfireError as error:
            log.warning("%s", error)
            time.sleep(_CHECK_IN_SECONDS)

    def _fetch_files(self, upgrade: str | None) -> None:
        configuration, files = self._bundle.charter.configured(upgrade), self._bundle.files
        if files.missing(configuration):
            files.fetch(configuration, SERVER, self._server.read)
            newest = self._bundle.charter.configured(self._status.upgrade if self._status else None)
            files.keep_only([configuration, newest])

    def _take_part(self, status: Status) -> None:
        """The SuperNode connects only once the campaign's images are ready."""
        wanted = status.campaign, status.upgrade, self._site.dataset
        if self._supernode:
            started_for, program = self._supernode
            if (wanted, status.training, program.poll()) == (started_for, True, None):
                return
            if status.training and program.poll() is not None:
                log.warning(
                    "The SuperNode has stopped, as it does when the federation changes, "
                    "and starts again. If this repeats, read %s.",
                    self._supervisor.home / "log",
                )
            self._stop_supernode(_SECONDS_TO_SIGN_OFF * status.training)
            time.sleep(_CHECK_IN_SECONDS * status.training)
        elif status.training:
            self._supernode = wanted, self._start_supernode(status.upgrade)
            log.info("Taking part in campaign %d.", status.campaign)

    def _start_supernode(self, upgrade: str | None) -> Program:
        bundle, home = self._bundle.path.absolute(), self._supervisor.home
        write_atomically(home / KEY, key_to_openssh(self._bundle.key), 0o600)
        (home / "log").unlink(missing_ok=True)
        return self._supervisor.start_supernode(
            self._server.address,
            member_config(self._bundle, upgrade, self._site.dataset, self._site.attack),
            *("--root-certificates", bundle / AUTHORITY),
            *("--auth-supernode-private-key", home / KEY),
        )

    def _stop_supernode(self, grace: float) -> None:
        """Its copy of the key goes with it, since ``state`` gets backed up and passed around."""
        self._supervisor.stop(grace)
        self._supernode = None
        (self._supervisor.home / KEY).unlink(missing_ok=True)

    def _fetch_model(self, campaign: int) -> None:
        if campaign and not self._bundle.campaign_folder(campaign).is_finished:
            ending = unpack_ending(self._bundle, self._server.call(ENDING, str(campaign).encode()))
            self._fetch_files(ending.control.upgrade)
            self._site.publish(ending)
