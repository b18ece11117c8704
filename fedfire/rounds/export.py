"""From a finished run to a detector."""

from importlib.metadata import version
from pathlib import Path

from fedfire.errors import FedfireError
from fedfire.rounds.kit import BACKBONE_FILE
from fedfire.rounds.results import Model
from fedfire.rounds.run_folder import MODEL_FILE, RunFolder
from fedfire.storage import file_sha256
from fedfire.vision.assembly import assemble
from fedfire.vision.backbone import Backbone
from fedfire.vision.detector import Detector, DetectorInfo


def open_detector(model: Path) -> Detector:
    """``model`` is a run folder or an exported detector; both give the same graph."""
    if not model.exists():
        raise FedfireError(f"{model} does not exist; name a run folder or an exported detector.")
    return Detector(detector_graph(model) if model.is_dir() else model, model)


def detector_graph(run: Path) -> bytes:
    folder = RunFolder(run)
    summary, config = folder.summary(), folder.config()
    if file_sha256(run / MODEL_FILE) != summary.model_sha256:
        raise FedfireError(f"{run / MODEL_FILE} is not the model that the run made; restore it.")
    model, backbone = Model.read(run / MODEL_FILE), Backbone(run / BACKBONE_FILE)
    if model.backbone != backbone.info.fingerprint:
        raise FedfireError(f"{backbone.path} is not the backbone of this model; restore it.")
    info = DetectorInfo(
        fedfire=version("fedfire"),
        threshold=model.threshold,
        model_sha256=summary.model_sha256,
        synthetic=summary.synthetic,
        backbone=backbone.info,
        training={
            "settings": config.settings.model_dump(
                by_alias=True, exclude={"weights", "seed_images"}
            ),
            "images": config.images,
            **summary.model_dump(include={"rounds", "selected_round", "validation", "test"}),
        },
    )
    return assemble(backbone.path, model.head.layout.split(model.weights), info)
