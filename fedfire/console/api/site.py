"""What concerns the whole site: the test alarm, the models and the federation."""

from typing import Annotated

from fastapi import Depends

from fedfire.console.api.dependencies import (
    Caller,
    Console,
    Fields,
    Json,
    json_body,
    router_for_accounts,
    router_for_people,
)
from fedfire.core.errors import FedfireError
from fedfire.watch.models.registry import RegistryIndex

_SHOWN_OF_ACTIVE = {"model_sha256", "fedfire", "threshold", "smoke_threshold"}

for_accounts = router_for_accounts()
for_people = router_for_people()


class SeenModel(Fields):
    """The hash of the model that the caller takes for the active one."""

    active: str


def _still_active(seen: Annotated[SeenModel, json_body(SeenModel)], console: Console) -> str:
    """So that nobody goes back twice, or pins a model that they have not seen."""
    kept = console.watcher.registry.index().models
    if not kept or kept[-1].sha256 != seen.active:
        raise FedfireError("Another model has become active meanwhile; look again.")
    return seen.active


@for_accounts.post("/test")
async def test(caller: Caller, console: Console) -> Json:
    return Json({"id": console.actions.test(caller.name).id})


@for_people.get("/models")
def models(console: Console) -> Json:
    problem = None
    try:
        index = console.watcher.registry.index()
    except (FedfireError, OSError) as error:
        index = RegistryIndex()
        problem = str(error)

    info = console.watcher.active_model.detector.info
    active = info.model_dump(include=_SHOWN_OF_ACTIVE)
    active |= {"backbone": info.backbone.name, "synthetic": info.synthetic}
    listed = index.model_dump(mode="json", exclude={"footage"})
    return Json(listed | {"active": active, "trouble": problem})


@for_people.post("/models/rollback", dependencies=[Depends(_still_active)])
def roll_back(caller: Caller, console: Console) -> Json:
    restored = console.watcher.registry.roll_back()
    caller.did("rolled back", f"to model {restored.sha256:.12}")
    return Json({})


@for_people.post("/models/pin", dependencies=[Depends(_still_active)])
def pin(caller: Caller, console: Console) -> Json:
    pinned = console.watcher.registry.pin(None)
    caller.did("pinned", f"model {pinned.sha256:.12}")
    return Json({})


@for_people.delete("/models/pin")
def unpin(caller: Caller, console: Console) -> Json:
    console.watcher.registry.unpin()
    caller.did("unpinned", "the model")
    return Json({})


@for_people.get("/federation")
def federation(console: Console) -> Json:
    return Json(console.federation.describe() | {"exists": console.federation.exists})
