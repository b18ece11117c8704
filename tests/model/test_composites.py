import shutil
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from fedfire.cli.options import site_data
from fedfire.core.errors import FedfireError
from fedfire.data.dataset.manifest import read_manifest
from fedfire.data.dataset.prepare import catalogue, prepare
from fedfire.data.media.box import Box
from fedfire.federation.members.bundle import Bundle
from fedfire.federation.members.local_work import Site
from fedfire.model.augment.composites import with_composites
from fedfire.model.augment.cutouts import Cutouts
from fedfire.model.augment.flames import laid_in, synthetic_flame
from fedfire.model.heads.examples import FIRE, Examples
from fedfire.model.heads.metrics import Rates
from fedfire.model.heads.sampling import Sampler
from fedfire.model.heads.settings import SamplingSettings
from fedfire.training.runs.export import open_detector
from fedfire.training.runs.folder import RunFolder
from fedfire.training.tasks import create_task
from fedfire.watch.models.adoption_check import AdoptionCheck
from fedfire.watch.models.registry import ActiveModel
from fedfire.watch.models.site_pictures import SitePictures
from fedfire.watch.settings import Camera, Check
from tests.support.footage import frame_of, keep_ordinary, keep_verdict
from tests.support.tiny import RELEASED, tiny_run, tiny_settings

LABELS = ("no_fire", "fire", "smoke")


@pytest.fixture
def model(once):
    return once("fine-tuned-from", lambda folder: tiny_run(folder, threshold=0.6)) / "run"


def test_a_fire_shows_a_flame_and_nothing_else_does_and_rooms_keep_their_splits(tmp_path):
    for number, path in enumerate(keep_ordinary(tmp_path, 5)):
        Image.new("RGB", (200, 150), (0, 0, 40 + 40 * number)).save(path)
    flame, harmless = (Image.new("RGBA", (20, 30), colour) for colour in ("red", "lime"))
    rooms = catalogue([tmp_path])
    images = with_composites(rooms, Cutouts([flame], [harmless]), LABELS, tmp_path / ".made").images
    counts, pasted = Counter((entry.split, entry.label) for entry in images), Counter()
    assert min(counts[split, "fire"] for split in ("train", "validation", "test")) >= 5
    assert counts["train", "smoke"]
    for entry in (entry for entry in images if entry.label != "smoke"):
        red, green, blue = np.asarray(Image.open(entry.path)).transpose(2, 0, 1)
        assert (red.max() > 150) == (entry.label == "fire")
        pasted[entry.label] += green.max() > 150
        room = round(np.median(blue) / 40) - 1
        assert entry.split == ("train", "train", "train", "validation", "test")[room]
    assert pasted["no_fire"] >= 5


def test_a_data_set_with_fires_gets_none(tmp_path):
    manifest = catalogue([RELEASED / "scenes"])
    assert with_composites(manifest, Cutouts([], []), LABELS, tmp_path) == manifest


def test_the_clearer_half_of_the_flames_is_kept(tmp_path):
    (tmp_path / "fire").mkdir()
    for size in range(4):
        box = Box(0.1, 0.1, 0.4 + size / 10, 0.5 + size / 10)
        burning = laid_in(np.zeros((96, 96, 3), np.uint8), synthetic_flame(), 0, box)
        Image.fromarray(burning).save(tmp_path / f"fire/{size}.png")
    public = catalogue([tmp_path]).images
    smallest = Cutouts.of(public, lambda fires: np.array([-fire.brightness for fire in fires]))
    heights = sorted(flame.height for flame in Cutouts.of(public).flames)
    assert len(heights) == 4
    assert sorted(flame.height for flame in smallest.flames) == heights[:2]


def test_a_flame_is_cut_from_its_box_and_not_from_the_largest_glow(tmp_path):
    pixels = np.zeros((200, 400, 3), np.uint8)
    for box in (Box(0.05, 0.05, 0.45, 0.95), Box(0.7, 0.3, 0.85, 0.7)):
        pixels = laid_in(pixels, synthetic_flame(), 0, box)
    (tmp_path / "fire").mkdir()
    Image.fromarray(pixels).save(tmp_path / "fire/a.png")
    (by_colour,) = Cutouts.of(catalogue([tmp_path]).images).flames
    (tmp_path / "fire/a.txt").write_text("0 0.775 0.5 0.15 0.4")
    (by_box,) = Cutouts.of(catalogue([tmp_path]).images, lambda _: 1 / 0).flames
    assert 30 < by_box.height <= 0.4 * 200 + 2 < by_colour.height


@pytest.mark.parametrize(("composites", "false_alarms"), [(False, 0), (True, 1)])
def test_a_near_miss_counts_against_a_fine_tuned_model(composites, false_alarms):
    task = create_task(tiny_settings(composites=composites, threshold=0.9))
    undecided = np.zeros(task.network.layout.size, np.float32)  # It scores everything 0.5.
    examples = Examples(np.zeros((2, 1, task.backbone.info.width), np.float32), np.arange(2))
    assert task.rates(undecided, examples) == Rates(fire_recall=0, false_alarm_rate=false_alarms)


def test_rehearsal_draws_its_share_of_each_class_from_the_seeds():
    training = Examples(np.zeros((40, 1, 1), np.float32), np.arange(40) % 2)
    seeds = Examples(np.ones((40, 1, 1), np.float32), np.arange(40) % 2)
    settings = SamplingSettings(rehearsal=0.25, altered_views=0, collages=0)
    features, labels = Sampler(training, seeds, ["mean"], settings).epoch(np.random.default_rng(0))
    assert (features[labels == FIRE].sum(), features[labels != FIRE].sum()) == (5, 5)


def test_one_site_without_fires_gets_figures_that_are_called_composite(model, fedfire, tmp_path):
    keep_ordinary(tmp_path / "examples", 10)
    prepare([tmp_path / "examples"], dataset := tmp_path / "dataset")
    alone = ["simulate", dataset, "--out", run := tmp_path / "run", "--nodes", 1, "--rounds", 2]
    assert "add --from starter" in fedfire(*alone, "--weights", model / "backbone.onnx")[2]
    status, out, err = fedfire(*alone, "--from", model)
    summary = RunFolder(run).summary()
    assert (status, summary.composite) == (0, True)
    assert None not in (summary.test.balanced_accuracy, summary.validation.balanced_accuracy)
    assert "On the composite test split" in out
    assert "composite validation" in err
    assert fedfire("report", run)[0] == 0
    page = (run / "report.html").read_text()
    assert "COMPOSITE" in page
    assert "has changed" not in page


def test_a_node_on_a_sites_file_trains_and_serves_the_adoption_check(model, fedfire, tmp_path):
    images = shutil.copytree(RELEASED / "scenes", tmp_path / "public")
    burning = laid_in(
        np.zeros((150, 150, 3), np.uint8), synthetic_flame(), 0, Box(0.2, 0.1, 0.8, 0.9)
    )
    Image.fromarray(burning).save(images / "fire/large.png")
    founding = ["--nodes", 1, "--from", model, "--public-images", images, "--share-flames"]
    assert fedfire("federation", "init", tmp_path / "bundles", *founding)[0] == 0
    (file := tmp_path / "site.toml").write_text('[mqtt]\nhost = "a"\npassword = "${UNSET}"')
    bundle = Bundle(tmp_path / "bundles/node-0")
    assert Cutouts.read(bundle.path / "cutouts.safetensors").flames
    assert "cutouts.safetensors" in bundle.charter.files
    site = Site(bundle, site_data([file]), None)
    assert not site.get_ready(0, None).data.training
    assert "no frame" in site.error

    keep_ordinary(examples := tmp_path / "site-state/examples", 3)
    keep_verdict(examples, frame_of(99))
    data = site.get_ready(1, None).data
    shutil.rmtree(examples)
    assert (set(data.training.labels), set(data.validation.labels)) == ({0, 1}, {0, 1})
    assert all(Path(entry.path).exists() for entry in read_manifest(site.dataset).images)
    active = ActiveModel(open_detector(model), {})
    check = AdoptionCheck(Check(), {"a": Camera(source="a")}, SitePictures(site.dataset, examples))
    assert "It finds all that the active model finds" in check.approve(active, active).reason
    assert "COMPOSITE" in fedfire("evaluate", model, site.dataset)[1]


def test_several_kinds_of_data_are_joined(tmp_path):
    prepared = prepare([RELEASED / "scenes"], tmp_path / "prepared")
    keep_ordinary(tmp_path / "kept", 4)
    (tmp_path / "site.toml").write_text('[examples]\nfolder = "kept"')
    (tmp_path / "new.toml").touch()
    given = [tmp_path / name for name in ("prepared", "site.toml", "new.toml", "prepared")]
    assert len(site_data(given).manifest().images) == len(prepared.images) + 4
    with pytest.raises(FedfireError, match="not a folder"):
        site_data([*given, tmp_path / "unmounted"]).manifest()
