"""The server: it takes orders at all times, and runs a SuperLink while a campaign is on."""

import logging
import time
from contextlib import suppress

from fedfire.consensus.state import Ledger
from fedfire.data.manifest import read_manifest
from fedfire.errors import FedfireError
from fedfire.federation.bundle import DATA, Bundle
from fedfire.federation.site import publish
from fedfire.hub.handler import Desk
from fedfire.hub.proxy import Proxy
from fedfire.hub.state_store import Archive, unpack_ending
from fedfire.hub.superlink import SuperLink
from fedfire.storage import exclusively, remove_partial_files

_POLL_SECONDS = 0.5
_SECONDS_TO_TELL = 3  # So that those who wait for the campaign hear why it failed.

log = logging.getLogger(__name__)


def run_server(bundle: Bundle, listen: str | None) -> None:
    """Until an interrupt, or until a run fails."""
    if mismatch := bundle.rules_mismatch:
        raise FedfireError(f"The server cannot run: {mismatch}.")
    taken = f"Another server is running on {bundle.path}; stop it first."
    with exclusively(bundle.state_folder, taken), suppress(KeyboardInterrupt):
        remove_partial_files(bundle.state_folder)
        _Server(bundle).run(listen)


class _Server:
    def __init__(self, bundle: Bundle) -> None:
        self._bundle, self._archive, self._superlink = bundle, Archive(bundle), SuperLink(bundle)
        self._desk = Desk(bundle, self._archive)
        self._proxy = Proxy(bundle, self._desk.answer, self._superlink.trust)

    def run(self, listen: str | None) -> None:
        ledger = self._archive.ledger()
        address = listen or self._bundle.listening_address(ledger.electorate)
        with self._proxy.listening(address):
            log.info("The server listens on %s, after round %d.", address, ledger.state.round)
            while True:
                self._publish(ledger := self._archive.ledger())
                if ledger.affairs.is_training:
                    self._train(ledger)
                else:
                    self._begin_if_due(ledger)
                    time.sleep(_POLL_SECONDS)

    def _train(self, began: Ledger) -> None:
        """A change of members ends the run, and the next goes on with their keys."""
        members, shown = began.electorate.members, began.state.round
        folder = self._bundle.campaign_folder(began.affairs.campaign)
        log.info("Campaign %d runs from round %d.", began.affairs.campaign, shown + 1)
        try:
            with self._superlink.running(members) as run:
                self._proxy.superlink, is_over = run.origin, False
                while not is_over:
                    time.sleep(_POLL_SECONDS)
                    is_over, ledger = run.has_completed(), self._archive.ledger()
                    is_over |= ledger.electorate.members != members
                    if ledger.state.round > shown:
                        for record in folder.records()[shown - began.affairs.began_after :]:
                            log.info("%s", record.describe())
                            shown = record.round
        except FedfireError as error:
            self._desk.failure = str(error)
            time.sleep(_SECONDS_TO_TELL)
            raise
        finally:
            self._proxy.superlink = None

    def _begin_if_due(self, ledger: Ledger) -> None:
        opening, present = self._bundle.opening_order, self._desk.present()
        all_ready = all(name in present and present[name].ready for name in ledger.retained)
        if opening and all_ready and not ledger.affairs.orders:
            with suppress(FedfireError):  # The admin's own order has just come first.
                self._desk.obey(opening)
        elif self._bundle.rules.is_due(ledger, time.time()) and (
            all_ready or ledger.affairs.campaign
        ):
            with self._archive.lock:
                self._archive.save(self._archive.ledger().beginning(int(time.time())))

    def _publish(self, ledger: Ledger) -> None:
        ended = ledger.affairs.campaign - ledger.affairs.is_training
        if ended and not self._bundle.campaign_folder(ended).is_finished:
            last = unpack_ending(self._bundle, self._archive.ending(ended))
            dataset = self._bundle.path.absolute() / DATA
            publish(self._bundle, last, dataset, read_manifest(dataset))
