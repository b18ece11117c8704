"""The commands that use a trained model."""

import io
import logging
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from fedfire.cli.options import Model
from fedfire.cli.output import Json, plain, say, say_json, suggest
from fedfire.cli.results import say_rates
from fedfire.core.errors import FedfireError
from fedfire.data.vocabulary import COMPOSITE, SYNTHETIC

if TYPE_CHECKING:
    from fedfire.model.detector.detector import Detector

Images = Annotated[list[Path], Argument(help="Images, or folders of them.")]

log = logging.getLogger(__name__)


def predict(model: Model, paths: Images, json: Json = False) -> None:
    """Say for each image whether it shows fire or smoke. Exits with 1 if one cannot be read."""
    from fedfire.data.media.images import images_among
    from fedfire.model.detector.scoring import predictions

    detector, images = _open(model), images_among(paths)
    results: list[dict[str, object]] = []
    for path, result in zip(images, predictions(detector, images), strict=True):
        if isinstance(result, FedfireError):
            log.error("%s", plain(result))
            results.append({"path": str(path), "error": result.reason})
        elif json:
            scores = {"fire": result.fire, "fire_probability": result.probability}
            if result.smoke_probability is not None:
                scores |= {
                    "smoke": bool(result.smoke),
                    "smoke_probability": result.smoke_probability,
                }
            results.append({"path": str(path), **scores, "synthetic": detector.info.synthetic})
        else:
            line = f"{'FIRE' if result.fire else 'no fire':7}  {result.probability:.3f}"
            if result.smoke_probability is not None:
                line += (
                    f"  {'SMOKE' if result.smoke else 'no smoke':8}  {result.smoke_probability:.3f}"
                )
            say(f"{line}  {path}")
    if json:
        say_json(results)
    raise Exit(any("error" in result for result in results))


def evaluate(
    model: Model,
    folder: Annotated[
        Path, Argument(help="Labelled images or videos, or a data set for its test split.")
    ],
    grey: Annotated[bool, Option("--grey", help="In grey, as cameras see at night.")] = False,
    videos: Annotated[bool, Option("--videos", help="Its videos, though it has images.")] = False,
    label: Annotated[str | None, Option(help="Of all the videos: fire, smoke or none.")] = None,
    onset: Annotated[float | None, Option(min=0, help="Of all the videos, in seconds.")] = None,
    by: Annotated[
        str | None, Option(metavar="COLUMN", help="Group videos by a table's column.")
    ] = None,
    json: Json = False,
) -> None:
    """Measure a model on labelled images, or its alarms on labelled videos."""
    from fedfire.cli.clips import evaluate_videos, holds_only_videos
    from fedfire.model.detector.scoring import evaluate

    detector = _open(model)
    if videos or label or by or onset is not None or holds_only_videos(folder):
        evaluate_videos(detector, folder, label, onset, by, grey=grey, json=json)
        return
    result = evaluate(detector, folder, grey=grey)
    for remark in result.skipped:
        log.warning("%s", plain(f"Skipped {remark.path}: {remark.reason}"))
    if json:
        details = result.model_dump(exclude={"overall"})
        say_json({**result.overall.model_dump(), **details, "synthetic": detector.info.synthetic})
    else:
        say(f"{result.images} images, at threshold {detector.info.threshold}:")
        say_rates(result.overall, result.by_source)
        if result.smoke:
            say(result.smoke.describe())
        if result.composite:
            say(COMPOSITE)


def explain(
    model: Model,
    paths: Images,
    out: Annotated[Path, Option(help="Gets a PNG for each image.")] = Path("explanations"),
    json: Json = False,
) -> None:
    """Draw where the model sees fire, by Grad-CAM and by occlusion."""
    import numpy as np

    from fedfire.core.storage import write_atomically
    from fedfire.data.media.images import images_among, read_image
    from fedfire.model.detector.explain import grad_cam, occlusion, peak
    from fedfire.model.detector.overlay import side_by_side

    detector, images = _open(model), images_among(paths)
    results = []
    for number, path in enumerate(images, start=1):
        image = read_image(path)
        probability = detector.predict(np.asarray(image)).probability
        heats = {"Grad-CAM": grad_cam(detector, image), "Occlusion": occlusion(detector, image)}
        caption = f"Fire: {probability:.3f}" + " (SYNTHETIC model)" * detector.info.synthetic
        side_by_side(image, caption, heats).save(content := io.BytesIO(), "PNG")
        prefix = f"{number:0{len(str(len(images)))}}-" * (len(images) > 1)
        write_atomically(overlay := out / f"{prefix}{path.stem}-explained.png", content.getvalue())
        peaks = {name.lower(): peak(heat, image.size) for name, heat in heats.items()}
        results.append(
            {
                "path": str(path),
                "fire_probability": probability,
                "peaks": peaks,
                "overlay": str(overlay),
            }
        )
        if not json:
            say(f"{probability:.3f}  {overlay}")
    if json:
        say_json(results)


def export(
    run: Annotated[Path, Argument(help="A finished run, a node's bundle, or starter.")],
    out: Annotated[
        Path | None, Option(help="The file.", show_default="detector.onnx, or heads.safetensors")
    ] = None,
    heads_only: Annotated[
        bool, Option("--heads-only", help="Without the backbone, which the first use downloads.")
    ] = False,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace another file.")] = False,
) -> None:
    """Write one ONNX file with the backbone, the head, preprocessing, threshold and provenance."""
    from fedfire.core.storage import write_atomically
    from fedfire.model.detector.detector import Detector
    from fedfire.training.runs.export import detector_bytes, heads_bytes

    out = out or Path("heads.safetensors" if heads_only else "detector.onnx")
    if heads_only != (out.suffix.lower() == ".safetensors"):
        raise FedfireError(
            "--heads-only and a name ending in .safetensors go together; mend --out."
        )
    if out.exists() and not out.is_file():
        raise FedfireError(f"--out cannot be {out}; name a file, such as detector.onnx.")
    graph = heads_bytes(run) if heads_only else detector_bytes(run)
    if out.exists() and not overwrite and out.read_bytes() != graph:
        raise FedfireError(f"{out} holds something else; name another --out, or add --overwrite.")
    if not heads_only:
        _announced(Detector(graph, run))  # Or something else could replace a detector that works.
    write_atomically(out, graph)
    say(f"Wrote {out} ({len(graph) / 1e6:.1f} MB).")
    suggest("predict", out, "PICTURE.jpg")


def _open(model: Path) -> "Detector":
    from fedfire.training.runs.export import open_detector

    return _announced(open_detector(model))


def _announced(detector: "Detector") -> "Detector":
    if detector.info.synthetic:
        log.warning(SYNTHETIC)
    return detector
