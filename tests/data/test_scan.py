import pytest

from fedfire.core.errors import FedfireError
from fedfire.data.dataset.scan import scan
from tests.support.pictures import save

BOTH = {"a.jpg": "fire", "b.jpg": "no_fire"}


def labels(root, **options):
    return {found.path.name: found.label for found in scan([root], **options).found}


@pytest.mark.parametrize(
    ("fire", "calm"),
    [
        ("fire", "no_fire"),
        ("Fire", "Non-Fire"),
        ("FIRE", "Normal"),
        ("fire_images", "non_fire_images"),
        ("1_Fire", "0 No Fire"),
    ],
)
def test_class_folders_in_any_usual_spelling(tmp_path, fire, calm):
    assert labels(save(tmp_path, [f"{fire}/a.jpg", f"{calm}/b.jpg"])) == BOTH


def test_sources_and_splits_come_from_folders(tmp_path):
    save(tmp_path, ["hall/Train/fire/a.jpg", "val/depot/normal/b.jpg", "depot/fire/c.jpg"])
    found = {f.path.name: (f.source, f.split) for f in scan([tmp_path]).found}
    assert found == {
        "a.jpg": ("hall", "train"),
        "b.jpg": ("depot", "validation"),
        "c.jpg": ("depot", None),
    }


def test_a_corpus_named_fire_is_not_all_fire(tmp_path):
    root = save(tmp_path / "fire", ["x/fire/a.jpg", "x/no_fire/b.jpg", "x/stray.jpg"])
    assert labels(root) == BOTH
    assert [path.name for path, _ in scan([root]).skipped] == ["stray.jpg"]


@pytest.mark.parametrize(
    "table",
    [
        b"file,label\nimg/a.jpg,fire\nimg/b.jpg,no_fire\n",
        b"\xef\xbb\xbfFile Name;Class\r\nimg\\A.JPG;Fire\r\n\r\n;\r\nimg\\b.jpg;Normal\r\n",
        "Our labels\n\nimage\tis_fire\na\t1\nb\t0\n".encode("utf-16"),
        b"a.jpg, yes\nb.jpg, no",
        b'label,notes,path\nfire,"big, hot",C:\\old\\img\\a.jpg\nno fire,,/old/img/b.jpg\n',
    ],
)
def test_tables_as_people_save_them(tmp_path, table):
    (save(tmp_path, ["img/a.jpg", "img/b.jpg"]) / "labels.csv").write_bytes(table)
    assert labels(tmp_path) == BOTH


def test_each_unusable_row_is_reported(tmp_path):
    save(tmp_path, ["a.jpg", "b.jpg", "c.jpg", "x/d.jpg", "y/d.jpg"])
    rows = "a.jpg,fire\nb.jpg,maybe\nc.jpg,fire\nc.jpg,no_fire\nd.jpg,fire\ngone.jpg,fire"
    (tmp_path / "labels.csv").write_text(f"file,label\n{rows}")
    with pytest.raises(FedfireError, match="'maybe'"):
        scan([tmp_path])
    reasons = " ".join(reason for _, reason in scan([tmp_path], unlabelled="skip").skipped)
    assert labels(tmp_path, unlabelled="skip") == {"a.jpg": "fire"}
    for cause in ("'maybe'", "conflicting", "matches 2 images", "was not found"):
        assert cause in reasons


@pytest.fixture
def yolo(tmp_path):
    save(tmp_path, [f"train/images/{name}.jpg" for name in "abc"])
    (tmp_path / "train/labels").mkdir()
    for name, boxes in {"a": "1 .5 .5 .1 .1\n", "b": "", "c": "0 .5 .5 .1 .1\n"}.items():
        (tmp_path / f"train/labels/{name}.txt").write_text(boxes)
    return tmp_path


def test_yolo_class_names_decide_and_smoke_alone_is_smoke(yolo):
    (yolo / "data.yaml").write_text("names: [smoke, Fire]")
    assert labels(yolo) == BOTH | {"c.jpg": "smoke"}


def test_unnamed_yolo_classes_are_not_guessed(yolo):
    with pytest.raises(FedfireError, match="--fire-class"):
        scan([yolo])
    with pytest.raises(FedfireError, match="show: 0 in"):
        scan([yolo], fire_class=1)
    assert labels(yolo, fire_class=1, smoke_class=0) == BOTH | {"c.jpg": "smoke"}


def test_smoke_has_folders_and_a_column_of_its_own(tmp_path):
    expected = BOTH | {"c.jpg": "smoke", "d.jpg": "fire"}
    names = ["Fire/a.jpg", "no_smoke/b.jpg", "Smoke only/c.jpg", "smoke and fire/d.jpg"]
    assert labels(save(tmp_path / "folders", names)) == expected
    save(tmp_path / "table", expected)
    rows = "file, fire, Smoke\na.jpg, 1, 0\nb.jpg, 0, 0\nc.jpg, 0, 1\nd.jpg, 1, 1"
    (tmp_path / "table/_classes.csv").write_text(rows)
    assert labels(tmp_path / "table") == expected
