"""What concerns the whole site: the test alarm, the models and the federation."""

from fedfire.console.api.routing import ApiCall, Body, route
from fedfire.core.errors import FedfireError
from fedfire.watch.models.registry import RegistryIndex


class Rollback(Body):
    """It names the model to leave, so that a second tap does not go back twice."""

    active: str


async def test(call: ApiCall) -> object:
    return {"id": call.services.actions.test(call.by).id}


def models(call: ApiCall) -> object:
    watcher, problem = call.services.watcher, None
    try:
        index = watcher.registry.index()
    except (FedfireError, OSError) as error:
        index, problem = RegistryIndex(), str(error)
    info = watcher.active_model.detector.info
    active = info.model_dump(include={"model_sha256", "fedfire", "threshold", "smoke_threshold"})
    return index.model_dump(mode="json", exclude={"footage"}) | {
        "active": active | {"backbone": info.backbone.name, "synthetic": info.synthetic},
        "trouble": problem,
    }


def roll_back(call: ApiCall) -> object:
    registry = call.services.watcher.registry
    if [kept.sha256 for kept in registry.index().models[-1:]] != [call.body(Rollback).active]:
        raise FedfireError("Another model has become active meanwhile; look again.")
    call.record("rolled back", f"to model {registry.roll_back().sha256:.12}")
    return {}


def pin(call: ApiCall) -> object:
    call.record("pinned", f"model {call.services.watcher.registry.pin(None).sha256:.12}")
    return {}


def unpin(call: ApiCall) -> object:
    call.services.watcher.registry.unpin()
    call.record("unpinned", "the model")
    return {}


def federation(call: ApiCall) -> object:
    view = call.services.federation
    return view.describe() | {"exists": view.exists}


ROUTES = [
    route("POST /test", test),
    route("GET /models", models, "person"),
    route("POST /models/rollback", roll_back, "person"),
    route("POST /models/pin", pin, "person"),
    route("DELETE /models/pin", unpin, "person"),
    route("GET /federation", federation, "person"),
]
