"""The server: it takes commands at all times, and runs a SuperLink while a campaign is on."""

import logging
import time
from contextlib import closing, suppress

from fedfire.core.address import Address
from fedfire.core.errors import FedfireError
from fedfire.federation.fixed.call_handler import CallHandler
from fedfire.federation.fixed.state_store import StateStore, unpack_ending
from fedfire.federation.members.bundle import DATA, Bundle
from fedfire.federation.members.local_work import publish
from fedfire.federation.members.routes import listening_address
from fedfire.federation.members.status import without_paths
from fedfire.federation.state.federation_state import FederationState
from fedfire.federation.superlink.launcher import SuperLinkRun, running_superlink
from fedfire.federation.superlink.proxy import FleetProxy
from fedfire.flower.processes.supervisor import ProcessSupervisor

_POLL_SECONDS = 0.5
_SECONDS_TO_START = 300
_SECONDS_TO_TELL = 3  # So that those who wait for the campaign hear why it failed.

log = logging.getLogger(__name__)


class FixedServer:
    """The main loop of a fixed federation's server."""

    def __init__(self, bundle: Bundle, listen: Address | None) -> None:
        self._bundle = bundle
        self._listen = listen
        self._store = StateStore(bundle)
        self._handler = CallHandler(bundle, self._store)
        self._supervisor = ProcessSupervisor(bundle.fresh_flower_home())

    def run(self) -> None:
        """Until an interrupt, or until a run fails."""
        federation = self._store.federation()
        federation.settings.load_plugins()
        address = self._listen or listening_address(self._bundle, federation.validators)

        with closing(FleetProxy(address, self._bundle.path, [self._handler.route])) as proxy:
            log.info("The server listens on %s, after round %d.", address, federation.state.round)
            while True:
                federation = self._store.federation()
                self._publish(federation)
                if federation.control.is_training:
                    self._train(federation, proxy)
                else:
                    self._begin_if_due(federation)
                    time.sleep(_POLL_SECONDS)

    def _train(self, began: FederationState, proxy: FleetProxy) -> None:
        log.info("Campaign %d runs from round %d.", began.control.campaign, began.state.round + 1)
        members = began.validators.members
        config = {"bundle": str(self._bundle.path.absolute())}
        try:
            with (
                running_superlink(self._supervisor, members, config, _SECONDS_TO_START) as run,
                proxy.forwarding(run.client, self._bundle.state_machine.max_update_bytes(began)),
            ):
                self._follow(run, began)
        except FedfireError as error:
            self._handler.failure = without_paths(str(error))
            time.sleep(_SECONDS_TO_TELL)
            raise

    def _follow(self, run: SuperLinkRun, began: FederationState) -> None:
        """A change of members or an upgrade ends the run, and the next goes on from there."""
        folder = self._bundle.campaign_folder(began.control.campaign)
        logged_round = began.state.round
        while True:
            time.sleep(_POLL_SECONDS)
            has_completed = run.has_completed()
            federation = self._store.federation()
            if federation.state.round > logged_round:
                for record in folder.records()[logged_round - began.control.began_after :]:
                    log.info("%s", record.describe(is_composite=began.settings.composites))
                    logged_round = record.round
            if (
                has_completed
                or federation.validators.members != began.validators.members
                or federation.control.upgrade != began.control.upgrade
            ):
                return

    def _begin_if_due(self, federation: FederationState) -> None:
        present = self._handler.present()
        all_ready = all(name in present and present[name].ready for name in federation.retained)
        start_command = self._bundle.start_command
        is_due = self._bundle.state_machine.is_due(federation, time.time())

        if start_command and all_ready and not federation.control.commands:
            with suppress(FedfireError):  # The admin's own command has just come first.
                self._handler.obey(start_command)
        elif is_due and (all_ready or federation.control.campaign):
            with self._store.lock:
                self._store.save(self._store.federation().begin_campaign(int(time.time())))

    def _publish(self, federation: FederationState) -> None:
        campaign = self._store.last_ended(federation)
        if campaign and not self._bundle.campaign_folder(campaign).is_finished:
            ending = unpack_ending(self._bundle, self._store.ending(campaign))
            publish(self._bundle, ending, self._bundle.path.absolute() / DATA)
