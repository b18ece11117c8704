"""Up to 0.2.0, a fixed server did not keep the admin's signature on an upgrade.

It cannot show one for an upgrade of that time, so a site goes on with the backbones that it was
running already.
"""

from functools import partial

from fedfire.core.storage import file_sha256, write_record
from fedfire.federation.members.bundle import Bundle
from fedfire.federation.members.signed_backbones import read_signed_backbones, signed_backbones_file
from fedfire.migrations.runner import Backup, Migration

NAME = "007_backbones_in_use"


def migration(bundle: Bundle) -> Migration:
    return Migration(NAME, partial(_accept_those_in_use, bundle))


def _accept_those_in_use(bundle: Bundle, _: Backup) -> None:
    links = bundle.state_folder.glob("tasks/*/backbone.onnx")
    in_use = {file_sha256(link) for link in links if link.exists()}
    known = read_signed_backbones(bundle)
    if not in_use <= set(known.backbones):
        backbones = sorted({*known.backbones, *in_use})
        write_record(
            signed_backbones_file(bundle), known.model_copy(update={"backbones": backbones})
        )
