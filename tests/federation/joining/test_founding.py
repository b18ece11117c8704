"""A federation that is founded on names alone."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageDraw

from fedfire.federation.admin.upgrade import Changes, configure
from fedfire.federation.members.bundle import Bundle
from fedfire.model.backbones.names import RESNET_18
from fedfire.model.detector.bank import FLAME_KINDS, ORDINARY, SMOKE, bank_for
from fedfire.model.detector.heads_file import STARTER_FILE, read_heads
from fedfire.training.runs.fine_tuning import resolve_settings
from fedfire.training.tasks.fire_public import shipped_examples
from tests.support.folders import contents
from tests.support.joining import IdleNode, joined_bundle
from tests.support.superlink import free_port
from tests.support.tiny import RELEASED

STARTER, INFO = read_heads(STARTER_FILE)


def rows(matrix):
    return {row.tobytes() for row in matrix}


def test_the_shipped_examples_are_the_banks_and_the_starter_tells_them_apart():
    settings = resolve_settings({"from": "starter", "reference-size": 300})
    reference, seeds = shipped_examples(INFO.backbone, settings)
    assert np.bincount(reference.labels).tolist() == [100, 100, 100]
    assert (np.bincount(seeds.labels).tolist(), seeds.features.shape[1]) == ([220, 220, 60], 2)
    assert not rows(reference.plain) & rows(seeds.plain)

    bank = bank_for(INFO.backbone)
    for examples in (reference, seeds):
        embeddings = examples.plain[:, INFO.backbone.screener_width :]
        for label, kinds in enumerate([[ORDINARY], FLAME_KINDS, [SMOKE]]):
            assert rows(embeddings[examples.labels == label]) <= rows(bank.of(*kinds))
        fire = STARTER.head.fire(STARTER.weights, examples.plain)
        assert np.median(fire[examples.labels == 0]) < 0.5 < np.median(fire[examples.labels == 1])


def test_another_backbone_gets_none_of_them():
    other = INFO.backbone.model_copy(update={"fingerprint": "0" * 64})
    assert shipped_examples(other, resolve_settings({"from": "starter"})) is None


@pytest.mark.parametrize(
    ("options", "start", "reference_size"),
    [
        ([], STARTER_FILE, 300),
        (["--from", "starter", "--set", "reference-size=30"], STARTER_FILE, 30),
        (["--public-images", "."], STARTER_FILE, 100),
        (["--from", "scratch"], None, 100),
        (["--backbone", RESNET_18], None, 100),
        (["--set", "preset=two-stage"], None, 100),
    ],
)
def test_the_starter_is_the_default_and_scratch_a_choice(
    fedfire, monkeypatch, tmp_path, options, start, reference_size
):
    chosen = []

    def stop(out, addresses, settings, **_):
        chosen.append(settings)
        sys.exit()

    monkeypatch.setattr("fedfire.federation.admin.founding.provision", stop)
    fedfire("federation", "init", tmp_path, "--server", "a.org:1", "--node", "hall", *options)
    assert [(each.start, each.reference_size) for each in chosen] == [(start, reference_size)]


@pytest.mark.parametrize("consent", [[], ["--share-flames"]])
def test_no_part_of_a_public_image_travels_unless_the_founder_says_so(fedfire, tmp_path, consent):
    images = shutil.copytree(RELEASED / "scenes", tmp_path / "public")
    flame = Image.new("RGB", (96, 96))
    flame.paste("darkorange", (30, 20, 66, 80))
    ImageDraw.Draw(flame).ellipse((38, 35, 58, 75), "yellow")
    flame.save(images / "fire/large.png")
    init = ["federation", "init", tmp_path / "f", "--nodes", 1, "--from", RELEASED / "finished"]
    assert "name those too" in fedfire(*init, "--share-flames")[2]
    assert fedfire(*init, "--public-images", images, *consent)[0] == 0
    assert len(list(tmp_path.glob("f/*/cutouts.safetensors"))) == 2 * len(consent)

    admin = Bundle(tmp_path / "f/admin")
    status = IdleNode(Bundle(tmp_path / "f/node-0")).status()
    upgrade = configure(admin, status, Changes({"rounds": 9}, public_images=images))
    assert ("cutouts.safetensors" in upgrade.files) == bool(consent)


def test_private_training_decays_towards_the_last_model_that_the_admin_gave(tmp_path, fedfire):
    init = ["federation", "init", tmp_path, "--nodes", 1, "--from", RELEASED / "finished"]
    assert fedfire(*init)[0] == 0
    admin = Bundle(tmp_path / "admin")
    status = IdleNode(Bundle(tmp_path / "node-0")).status()

    def origin_after(changes):
        nonlocal status
        upgrade = configure(admin, status, Changes(changes))
        status = status.model_copy(update={"upgrade": upgrade.model_dump_json()})
        return admin.state_machine.require(upgrade).origin

    founders = admin.task(None).initial_weights()
    assert np.array_equal(admin.task(None).origin, founders)
    assert np.array_equal(origin_after({"rounds": 9}), founders)
    assert np.array_equal(origin_after({"rounds": 10}), founders)
    resized = origin_after({"hidden": 7})
    assert resized.size != founders.size
    assert np.array_equal(origin_after({"rounds": 11}), resized)


@pytest.mark.skipif(not os.environ.get("FEDFIRE_TEST_HUB"), reason="downloads from the hub")
def test_no_picture_is_in_a_bundle_and_a_founder_makes_it_alone(outside_environment, tmp_path):
    def run(*words):
        command = [sys.executable, "-m", "fedfire", *map(str, words)]
        return subprocess.check_output(command, env=outside_environment, text=True)

    bundles = tmp_path / "bundles"
    founders = [f"--node={name}=127.0.0.1:{free_port()}" for name in ("hall", "mill")]
    run("federation", "init", bundles, *founders)
    pinned = Bundle(bundles / "hall").charter.files
    features = {f"{name}.safetensors" for name in ("reference", "seeds", "start")}
    assert set(pinned) == {"authority.crt", "backbone.onnx", *features}

    config = tmp_path / "site.toml"
    config.touch()
    run("join", run("federation", "invite", bundles / "admin", "hall"), "--config", config)
    made = contents(joined_bundle(config).path)
    given = contents(bundles / "hall")
    assert all(made[Path(name)] == given[Path(name)] for name in pinned)
