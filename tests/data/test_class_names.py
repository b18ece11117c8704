import pytest

from fedfire.core.errors import FedfireError
from fedfire.data.dataset.scan import scan
from fedfire.data.formats.class_names import meaning
from tests.support.label_formats import put
from tests.support.pictures import save

MEANINGS = {
    "fire": "small fire, Wildfire, fire_large, bothFireAndSmoke, firesmoke, Fire_NoSmoke, fuego, "
    "\uff26ire, open-flames",
    "smoke": "white smoke, Smoke_NoFire, smoke without flames, no fire only smoke, smoke-plume",
    "no_fire": "neitherFireNorSmoke, fire-like, false_fire, no fire no smoke, non_fire_kitchen, "
    "NoFireNoSmoke, forest no fire",
    "thing": "person, other, fire truck, FireExtinguisher, smoke detector, firestation, fireman",
    "unclear": "candle, fireplace, fireworks, fire alarm, possible fire, fire vs no fire, somke, "
    "fire and non fire, sin fuego, 灯, burning car",
}


@pytest.mark.parametrize("expected", MEANINGS)
def test_what_names_mean(expected):
    names = MEANINGS[expected].split(", ")
    assert {name: meaning(name) for name in names} == dict.fromkeys(names, expected)


def labels(root, *folders, **options):
    """One image in each folder, and the label of each in that order."""
    save(root, [f"{folder}/{number}x.jpg" for number, folder in enumerate(folders)])
    found = {own.path.stem: own.label for own in scan([root], **options).found}
    return [found.get(f"{number}x") for number in range(len(folders))]


F, N, S = "fire", "no_fire", "smoke"


@pytest.mark.parametrize(
    "expected",
    [
        {"Fire+Smoke/Train/Fire": F, "Fire+Smoke/Train/Neutral": N, "Fire+Smoke/Train/Smoke": S},
        {"Fire/flames": F, "Fire/forest": None, "hall/no_fire": N},
        {"fire_dataset/fire_images": F, "fire_dataset/non_fire_images": N, "fire_dataset": None},
        {"Fire/train/1": F, "Fire/train/0": N, "Fire/test/1": F},
        {"Fire/yes": F, "Fire/no": N},
        {"Fire_Alarm": F, "Normal": N, "dark smoke": S, "fire extinguishers": None},
        {"a/forest fire": F, "a/no fire indoors": N, "b/forest fire": F, "cctv-fire": None},
        {"fire/0": F, "fire/1": F, "no_fire/0": N, "no_fire/1": N},
        {"fire/train": F, "no_fire/train": N, "no_fire/white smoke": S},
        {"hall/fire/kitchen": F, "depot/no_fire": N},
        {"Fire-3/train": None, "Fire-3/test": None, "hall/fire": F, "hall/no_fire": N},
        {"hall/fire/0": None, "hall/fire/1": F, "depot/no_fire": N},
        {"a/0": None, "a/1": None, "a/2": None, "b/fire": F},
    ],
)
def test_a_folder_is_a_class_by_what_lies_in_it_and_beside_it(tmp_path, expected):
    assert labels(tmp_path, *expected) == list(expected.values())


def test_options_name_folders(tmp_path):
    assert labels(tmp_path / "a", "0", "1", fire_class=0) == [F, N]
    options = {"fire_class": "Brand", "smoke_class": 2, "no_fire_class": ["wald", "see"]}
    assert labels(tmp_path / "b", "brand", "2", "Wald", "See", **options) == [F, S, N, N]
    with pytest.raises(FedfireError, match=r"may name a class or a whole data set.*--fire-class"):
        labels(tmp_path / "Fire", "train")
    assert labels(tmp_path / "Fire", "train", fire_class="fire") == [F]
    with pytest.raises(FedfireError, match="keep one"):
        scan([tmp_path], fire_class=1, smoke_class="1.0")


def test_class_folders_may_be_named_one_by_one(tmp_path):
    save(tmp_path / "hall", ["fire/train/a.jpg", "normal/train/b.jpg"])
    found = scan([tmp_path / "hall/fire", tmp_path / "hall/normal"]).found
    assert [(own.label, own.source) for own in found] == [(F, "hall"), (N, "hall")]


def test_boxes_count_before_a_class_folder_unless_they_deny_it(tmp_path):
    boxes = {"fire/0x.txt": "1 .5 .5 .2 .2", "fire/1x.txt": "", "fire/classes.txt": "fire\nsmoke"}
    assert labels(put(tmp_path, boxes), "fire", "fire", "fire", "normal") == [S, None, F, N]
