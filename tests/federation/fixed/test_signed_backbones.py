"""A site runs no backbone on its server's word alone."""

import shutil
from functools import partial

import onnx
import pytest

from fedfire.core.errors import FedfireError
from fedfire.federation.admin.commands import sign_command
from fedfire.federation.admin.upgrade import Changes, configure, public_key_of, successor_of
from fedfire.federation.connect import admin_client_of
from fedfire.federation.fixed.calls import ServerClient
from fedfire.federation.fixed.site_loop import FixedSite
from fedfire.federation.members.local_work import Site
from fedfire.federation.members.signed_backbones import BackboneCheck
from fedfire.federation.state.charter import AdminCommand
from fedfire.migrations.bundles import migrate_bundle
from fedfire.model.backbones.pins import TWO_STAGE_SHA256
from fedfire.training.tasks.site_data import SiteData
from tests.support.tiny import WEIGHTS

refused = partial(pytest.raises, FedfireError, match="the admin has not signed")


def with_another_backbone(idle, mark, name="backbone.onnx", **changes):
    """An upgrade's text. The server has its files."""
    model = onnx.load(WEIGHTS)
    model.doc_string = mark
    digest = idle.server.files.add(model.SerializeToString())
    founding = idle.server.charter.configuration
    files = {"files": founding.files | {name: digest}, "sizes": {digest: model.ByteSize()}}
    return founding.model_copy(update=files | changes).model_dump_json()


def signed(signer, serial, upgrade):
    return sign_command(signer, AdminCommand(serial=serial, action="upgrade", upgrade=upgrade))


def check_of(idle):
    return BackboneCheck(idle.site, ServerClient(idle.site, {}).upgrades)


def test_a_site_fetches_the_admins_backbone_and_not_the_servers(idle):
    site = FixedSite(idle.site, Site(idle.site, SiteData([]), None), {})
    upgrade = with_another_backbone(idle, "new")
    with refused():
        site._fetch_files(upgrade)
    assert not list(idle.site.state_folder.glob("files/*"))

    idle.handler.obey(signed(idle.admin, 1, upgrade))
    site._fetch_files(upgrade)
    assert onnx.load(idle.site.task(upgrade).backbone.path).doc_string == "new"


@pytest.mark.parametrize("name", ["backbone.onnx", "Backbone.onnx"])
def test_the_servers_own_signature_counts_for_nothing(idle, name):
    upgrade = with_another_backbone(idle, "hostile", name, admin_key=public_key_of(idle.server))
    with refused():
        BackboneCheck(idle.site, lambda: [signed(idle.server, 1, upgrade)] * 2).require(upgrade)


def test_the_founding_backbone_and_fedfires_own_need_no_signature(idle):
    founding = idle.site.charter.configuration
    pinned = founding.model_copy(update={"files": {"backbone.onnx": TWO_STAGE_SHA256}})
    check = check_of(idle)
    for configuration in (founding, pinned):
        check.require(configuration.model_dump_json())
    with refused():
        check.require(with_another_backbone(idle, "hostile"))


def test_a_new_admin_signs_and_the_old_one_never_again(idle, tmp_path):
    successor = successor_of(idle.admin, tmp_path / "successor")
    key = public_key_of(successor)
    idle.handler.obey(signed(idle.admin, 1, with_another_backbone(idle, "first", admin_key=key)))
    second = with_another_backbone(idle, "second", admin_key=key)
    idle.handler.obey(signed(successor, 2, second))
    check_of(idle).require(second)

    leaked = with_another_backbone(idle, "hostile")
    with refused():
        BackboneCheck(idle.site, lambda: [signed(idle.admin, 1, leaked)]).require(leaked)


def test_the_admin_does_not_sign_over_to_a_key_that_the_server_names(idle):
    claimed = idle.admin.charter.configuration.model_copy(
        update={"admin_key": public_key_of(idle.server)}
    )
    status = admin_client_of(idle.admin).survey()["server"]
    lie = status.model_copy(update={"upgrade": claimed.model_dump_json()})
    upgrade = configure(idle.admin, lie, Changes({"rounds": 9}))
    assert upgrade.admin_key == public_key_of(idle.admin)


def test_a_site_goes_on_with_what_it_ran_before_signatures_were_kept(idle):
    upgrade = with_another_backbone(idle, "in use")
    shutil.copytree(idle.server.state_folder / "files", idle.site.state_folder / "files")
    idle.site.task(upgrade)
    with refused():
        check_of(idle).require(upgrade)
    migrate_bundle(idle.site)
    check_of(idle).require(upgrade)
