"""The files of an upgrade, as a node that missed it fetches them."""

from fedfire.federation.members.bundle import Bundle
from fedfire.federation.members.shared_files import CHUNK_BYTES, SharedFileStore
from tests.support.tiny import RELEASED


def test_a_download_that_another_overtakes_leaves_nothing_behind(tmp_path):
    bundle = Bundle(RELEASED / "bundle")
    peer, own = (SharedFileStore(bundle.path, tmp_path / n, bundle.charter) for n in ("a", "b"))
    digest = peer.add(content := bytes(3 * CHUNK_BYTES))
    changes = {"weights": digest, "sizes": {digest: len(content)}}
    upgrade = bundle.charter.configuration.model_copy(update=changes)

    def slowly(asked):
        own.fetch(upgrade, "quick", peer.chunk)
        return peer.chunk(asked)

    own.fetch(upgrade, "slow", slowly)
    assert [path.read_bytes() for path in (tmp_path / "b/files").iterdir()] == [content]
