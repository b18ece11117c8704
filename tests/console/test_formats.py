"""Today's code opens the state that the first console stored."""

import shutil
from contextlib import closing

from fedfire.console.auth.sign_in import SessionList, SignIn
from fedfire.console.client import LocalAccess
from fedfire.console.history.recording import Scores
from fedfire.console.history.records import Paging, Search
from fedfire.console.history.store import History
from fedfire.core.storage import read_record
from fedfire.data.dataset.verdicts import read_examples
from fedfire.watch.alarms.events import SiteState
from fedfire.watch.pictures.disk_writer import DiskWriter
from tests.support.console import NAME, PASSWORD
from tests.support.tiny import RELEASED

TOKEN = "d9ba85568a85955922d855b5fb16bcff7e576e991ddf11f2050ec2c5cd7cfea6"


def test_the_state_of_0_2_0_opens_whole(tmp_path):
    state = shutil.copytree(RELEASED.parent / "0.2.0" / "console-state", tmp_path / "state")
    with closing(DiskWriter("state")) as disk:
        history, sign_in = History(folder := state / "console", disk, list), SignIn(folder, disk)
        waiting, judged = history.search(Search())[0]
        assert history.search(Search(review="unacknowledged"))[0] == [waiting]
        done = [own.what for own in history.activity(Paging()) if own.by]
        assert done == ["snoozed", "verdict", "acknowledged", "signed in"]
        assert sign_in.check(NAME, PASSWORD) == NAME
        assert sign_in.identify("", TOKEN).name == "pager"
    (example,) = read_examples(state / "examples")
    assert (example, example.label) == (judged.as_example(), "no_fire")
    (image,) = example.images(state / "examples")
    assert image.read_bytes() == history.files.read(judged.id, "frame-0.jpg")
    assert read_record(history.files.find(judged.id, "scores.json"), Scores).samples
    assert read_record(folder / "sessions.json", SessionList).sessions
    assert read_record(folder / "address.json", LocalAccess).url
    assert read_record(state / "standings.json", SiteState).snoozes["hall"].by == NAME
