"""The settings of training that goes on from a model, which brings its recipe and its backbone."""

from collections.abc import Mapping
from pathlib import Path

from fedfire.core.errors import FedfireError
from fedfire.training.runs.export import newest_model, open_trained
from fedfire.training.runs.folder import MODEL_FILE
from fedfire.training.settings.experiment import Experiment, experiment, given_settings
from fedfire.training.settings.groups import FEDERATION_KEYS, ONE_RUN_KEYS, SHAPE_FIELDS
from fedfire.training.settings.specs import allow_plugins
from fedfire.training.settings.task_profiles import refuse_unused, task_profile
from fedfire.training.tasks.fire_files import BACKBONE_FILE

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


def model_file(model: Path) -> Path:
    """The file with the weights of a run, a bundle, a file of heads or the starter."""
    newest = newest_model(model)
    return newest / MODEL_FILE if newest.is_dir() else newest


def inherited_settings(trained: Experiment) -> dict[str, object]:
    """How a model was trained, whoever took part, with what differs when training goes on."""
    left_out = FEDERATION_KEYS | ONE_RUN_KEYS
    if trained.algorithm == "centralized":
        left_out.add("algorithm")
    chosen = chosen_settings(trained)
    inherited = {key: value for key, value in chosen.items() if key not in left_out}
    return {**trained.recipe.fine_tuning, **inherited}


def chosen_settings(settings: Experiment) -> dict[str, object]:
    """Without what the preset and the algorithm imply, so that a new one can imply otherwise."""
    unused = task_profile(settings.task).unused
    stored = settings.model_dump(by_alias=True)
    used = {key: value for key, value in stored.items() if key not in unused}

    roots: dict[str, object] = {
        key: used[key] for key in ("task", "preset", "algorithm") if key in used
    }
    implied = experiment(roots).model_dump(by_alias=True)
    return roots | {key: value for key, value in used.items() if value != implied.get(key)}


def _on_top_of_model(given: Mapping[str, object]) -> Experiment:
    refuse_unused(given)  # While they are only the user's, so that the refusal names no others.
    model = newest_model(Path(str(given["from"])))
    task, _ = open_trained(model)
    trained = task.settings

    backbone = {"weights": model / BACKBONE_FILE if model.is_dir() else None}
    settings = experiment(inherited_settings(trained), backbone, given, {"from": model_file(model)})
    if settings.model_dump(include=SHAPE_FIELDS) != trained.model_dump(include=SHAPE_FIELDS):
        raise FedfireError(MISFIT)
    return settings
