"""The settings of training that goes on from a model, which brings its recipe and its backbone."""

from collections.abc import Mapping
from pathlib import Path

from fedfire.core.errors import FedfireError
from fedfire.training.runs.export import newest_model, open_trained
from fedfire.training.runs.folder import MODEL_FILE
from fedfire.training.settings.experiment import Experiment, experiment, given_settings
from fedfire.training.settings.specs import allow_plugins
from fedfire.training.tasks.fire_files import BACKBONE_FILE

# What stays the federation's own when a model brings its recipe.
OWN_SETTINGS = {
    *("seed", "nodes", "rounds", "max-rounds", "patience", "rotate", "participation", "timeout"),
    *("compression", "defense", "reference-size"),
}
_OF_ONE_RUN = {
    *("attack", "attackers", "attack-from", "partition", "fireless"),
    *("weights", "seed-images", "from", "epsilon", "delta", "device"),
}
_FINE_TUNING = {"composites": True, "rehearsal": 0.5}
# A site has few examples, and its composites and close-ups do the work of collages and views.
_TWO_STAGE_FINE_TUNING = {
    "local-epochs": 5,
    "learning-rate": 0.003,
    "collages": 0,
    "altered-views": 0.2,
}
MISFIT = "The model does not fit these settings; leave its backbone and size alone."


def resolve_settings(*layers: Mapping[str, object]) -> Experiment:
    """As ``experiment``, on top of the recipe of any model that ``from`` names.

    The layers are the user's own, so the plug-ins that they name are loaded.
    """
    given = given_settings(*layers)
    allow_plugins(given)
    settings = _on_top_of_model(given) if "from" in given else experiment(given)
    settings.load_plugins()
    return settings


def _on_top_of_model(given: Mapping[str, object]) -> Experiment:
    model = newest_model(Path(str(given["from"])))
    trained = open_trained(model)[0].settings
    backbone = {"weights": model / BACKBONE_FILE if model.is_dir() else None}
    settings = experiment(recipe_of(trained), backbone, given, {"from": model_file(model)})
    shape = {"task", "backbone", "pooling", "hidden"}
    if settings.model_dump(include=shape) != trained.model_dump(include=shape):
        raise FedfireError(MISFIT)
    return settings


def model_file(model: Path) -> Path:
    newest = newest_model(model)
    return newest / MODEL_FILE if newest.is_dir() else newest


def recipe_of(trained: Experiment) -> dict[str, object]:
    """How a model was trained, whoever took part, with what differs when training goes on."""
    left_out = OWN_SETTINGS | _OF_ONE_RUN
    if trained.algorithm == "centralized":
        left_out = left_out | {"algorithm"}
    chosen = chosen_settings(trained)
    usual = _FINE_TUNING | (_TWO_STAGE_FINE_TUNING if trained.is_two_stage else {})
    return usual | {key: chosen[key] for key in chosen.keys() - left_out}


def chosen_settings(settings: Experiment) -> dict[str, object]:
    """Without what the preset and the algorithm imply, so that a new one can imply otherwise."""
    roots = settings.model_dump(include={"preset", "task", "algorithm"})
    implied = experiment(roots).model_dump(by_alias=True)
    given = settings.model_dump(by_alias=True)
    return roots | {key: value for key, value in given.items() if value != implied.get(key)}
