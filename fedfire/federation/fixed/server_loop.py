"""The server: it takes commands at all times, and runs a SuperLink while a campaign is on."""

import logging
import time
from contextlib import suppress

from fedfire.core.errors import FedfireError
from fedfire.core.storage import exclusively, remove_partial_files
from fedfire.federation.fixed.call_handler import HubHandler
from fedfire.federation.fixed.state_store import StateStore, unpack_ending
from fedfire.federation.members.bundle import DATA, Bundle
from fedfire.federation.members.site import publish
from fedfire.federation.state.chain import FederationState
from fedfire.federation.superlink.launcher import SuperLink
from fedfire.federation.superlink.proxy import Proxy

_POLL_SECONDS = 0.5
_SECONDS_TO_TELL = 3  # So that those who wait for the campaign hear why it failed.

log = logging.getLogger(__name__)


def run_server(bundle: Bundle, listen: str | None) -> None:
    """Until an interrupt, or until a run fails."""
    taken = f"Another server is running on {bundle.path}; stop it first."
    with exclusively(bundle.state_folder, taken), suppress(KeyboardInterrupt):
        remove_partial_files(bundle.state_folder)
        _Server(bundle).run(listen)


class _Server:
    def __init__(self, bundle: Bundle) -> None:
        self._bundle, self._store, self._superlink = bundle, StateStore(bundle), SuperLink(bundle)
        self._handler = HubHandler(bundle, self._store)
        self._proxy = Proxy(bundle, self._handler.answer, self._superlink.trust)

    def run(self, listen: str | None) -> None:
        federation = self._store.federation()
        federation.settings.load_plugins()
        address = listen or self._bundle.listening_address(federation.validators)
        with self._proxy.listening(address):
            log.info("The server listens on %s, after round %d.", address, federation.state.round)
            while True:
                self._publish(federation := self._store.federation())
                if federation.control.is_training:
                    self._train(federation)
                else:
                    self._begin_if_due(federation)
                    time.sleep(_POLL_SECONDS)

    def _train(self, began: FederationState) -> None:
        """A change of members or an upgrade ends the run, and the next goes on from there."""
        members, shown = began.validators.members, began.state.round
        folder = self._bundle.campaign_folder(began.control.campaign)
        log.info("Campaign %d runs from round %d.", began.control.campaign, shown + 1)
        try:
            with self._superlink.running(members) as run:
                self._proxy.largest_update = self._bundle.state_machine.largest_update(began)
                self._proxy.superlink, is_over = run.origin, False
                while not is_over:
                    time.sleep(_POLL_SECONDS)
                    is_over, federation = run.has_completed(), self._store.federation()
                    is_over |= federation.validators.members != members
                    is_over |= federation.control.upgrade != began.control.upgrade
                    if federation.state.round > shown:
                        for record in folder.records()[shown - began.control.began_after :]:
                            log.info("%s", record.describe(is_composite=began.settings.composites))
                            shown = record.round
        except FedfireError as error:
            self._handler.failure = str(error)
            time.sleep(_SECONDS_TO_TELL)
            raise
        finally:
            self._proxy.superlink = None

    def _begin_if_due(self, federation: FederationState) -> None:
        opening, present = self._bundle.start_command, self._handler.present()
        all_ready = all(name in present and present[name].ready for name in federation.retained)
        if opening and all_ready and not federation.control.orders:
            with suppress(FedfireError):  # The admin's own command has just come first.
                self._handler.obey(opening)
        elif self._bundle.state_machine.is_due(federation, time.time()) and (
            all_ready or federation.control.campaign
        ):
            with self._store.lock:
                self._store.save(self._store.federation().beginning(int(time.time())))

    def _publish(self, federation: FederationState) -> None:
        ended = self._store.last_ended(federation)
        if ended and not self._bundle.campaign_folder(ended).is_finished:
            last = unpack_ending(self._bundle, self._store.ending(ended))
            dataset = self._bundle.path.absolute() / DATA
            publish(self._bundle, last, dataset)
