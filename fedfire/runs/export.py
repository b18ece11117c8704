"""From a finished run to a detector."""

from pathlib import Path

from fedfire import __version__
from fedfire.errors import FedfireError
from fedfire.runs.folder import CAMPAIGNS, CHARTER, MODEL_FILE, SUMMARY_FILE, RunFolder
from fedfire.storage import file_sha256
from fedfire.tasks import create_task
from fedfire.tasks.base import Provenance
from fedfire.vision.detector import Detector

_LARGEST_DETECTOR = 2**30


def open_detector(model: Path) -> Detector:
    """``model`` is a run folder, an exported detector or a bundle; all give the same graph."""
    return Detector(detector_bytes(model), model)


def detector_bytes(model: Path) -> bytes:
    if not model.exists():
        raise FedfireError(f"{model} does not exist; name a run folder or an exported detector.")
    if model.is_dir():
        return detector_graph(newest_model(model))
    if model.stat().st_size > _LARGEST_DETECTOR:
        raise FedfireError(f"{model} is too large to be a detector; name another file.")
    return model.read_bytes()


def newest_model(model: Path) -> Path:
    """For a node's bundle, its last finished campaign. Anything else stands for itself."""
    if not (model / CHARTER).exists():
        return model
    finished = [run for run in (model / CAMPAIGNS).glob("[0-9]*") if RunFolder(run).is_finished]
    if not finished:
        raise FedfireError(f"No campaign has ended in {model} yet; wait for the first.")
    return max(finished)


def model_version(model: Path) -> tuple[Path, int, int] | None:
    """Something that changes whenever the model does, or None while there is none."""
    try:
        newest = newest_model(model)
        status = (newest / SUMMARY_FILE if newest.is_dir() else newest).stat()
    except (FedfireError, FileNotFoundError):
        return None
    return newest, status.st_mtime_ns, status.st_size


def detector_graph(run: Path) -> bytes:
    folder = RunFolder(run)
    summary, config = folder.summary(), folder.config()
    if file_sha256(run / MODEL_FILE) != summary.model_sha256:
        raise FedfireError(f"{run / MODEL_FILE} is not the model that the run made; restore it.")
    provenance = Provenance(
        fedfire=__version__,
        model_sha256=summary.model_sha256,
        synthetic=summary.synthetic,
        training={
            "settings": config.settings.model_dump(
                by_alias=True, exclude={"weights", "seed_images"}
            ),
            "images": config.images,
            **summary.model_dump(include={"rounds", "selected_round", "validation", "test"}),
        },
    )
    return create_task(config.settings, folder=run).detector(run / MODEL_FILE, provenance)
