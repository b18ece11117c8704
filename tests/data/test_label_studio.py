"""Every way in which Label Studio asks a question, and hands out the answers."""

import json

import pytest

from fedfire.core.errors import FedfireError
from fedfire.data.dataset.scan import scan
from tests.support.label_formats import put, table

BOX = {"x": 10, "y": 10, "width": 20, "height": 20}
BOTH = {"a": "fire", "b": "no_fire"}


def task(name, values, question):
    results = [{"from_name": question, "value": value} for value in values]
    return {"data": {"photo": f"s3://bucket/raw/{name}.jpg"}, "annotations": [{"result": results}]}


def stored(entry):
    return json.dumps(entry["annotations"][0] | {"task": {"data": entry["data"]}})


def row(entry):
    results = entry["annotations"][0]["result"]
    cells = {"annotation_id": 1, **entry["data"], "camera": "hall"}
    if not results:
        return cells
    values = [result["value"] for result in results]
    is_one_choice = len(values) == 1 and len(values[0].get("choices", ())) == 1
    return cells | {results[0]["from_name"]: values[0]["choices"][0] if is_one_choice else values}


def csv(tasks):
    rows = [row(entry) for entry in tasks]
    header = list(dict.fromkeys(key for cells in rows for key in cells))
    cells = [[cells.get(key, "") for key in header] for cells in rows]
    return table(
        [header, *([json.dumps(c) if isinstance(c, list) else c for c in r] for r in cells)]
    )


EXPORTS = {
    "json": lambda tasks: {"project.json": json.dumps(tasks)},
    "json-min": lambda tasks: {"project.json": json.dumps([row(entry) for entry in tasks])},
    "csv": lambda tasks: {"project.csv": csv(tasks)},
    "storage": lambda tasks: {f"done/{n}": stored(entry) for n, entry in enumerate(tasks)},
    "storage of tasks": lambda tasks: {f"{n}.json": json.dumps(t) for n, t in enumerate(tasks)},
}


@pytest.fixture(params=EXPORTS)
def labels(request, tmp_path):
    def of(answers, question="scene", **options):
        tasks = [task(name, values, question) for name, values in answers.items()]
        put(tmp_path, EXPORTS[request.param](tasks) | {f"raw/{name}.jpg": "" for name in answers})
        return {image.path.stem: image.label for image in scan([tmp_path], **options).found}

    return of


@pytest.mark.parametrize(
    ("fire", "calm"),
    [
        ([{"choices": ["Fire"]}], [{"choices": ["No fire"]}]),
        ([{"choices": ["Fire", "No smoke"]}], [{"choices": ["No fire", "No smoke"]}]),
        ([{"taxonomy": [["Fire"]]}], [{"taxonomy": [["No fire"]]}]),
        ([{"taxonomy": [["Hazard", "Fire"]]}], [{"taxonomy": [["Room", "Normal"]]}]),
        ([BOX | {"rectanglelabels": ["Fire"]}], []),
        ([BOX, BOX | {"labels": ["Fire"]}], []),
        ([{"rle": [1, 2], "brushlabels": ["Flame"]}], []),
        ([{"x": 1, "y": 2, "keypointlabels": ["Fire"]}], []),
    ],
)
def test_each_kind_of_answer(labels, fire, calm):
    assert labels({"a": fire, "b": calm}) == BOTH


@pytest.mark.parametrize("path", [["Fire", "Pan"], ["Fire", "No"], ["No fire", "Flames"]])
def test_a_taxonomy_whose_last_class_does_not_settle_it_is_refused_by_its_path(labels, path):
    answers = {"a": [{"taxonomy": [path]}], "b": [{"taxonomy": [["Normal"]]}]}
    with pytest.raises(FedfireError, match=f"'{'/'.join(path)}' of a taxonomy"):
        labels(answers)
    assert labels(answers, fire_class="/".join(path)) == BOTH


def test_yes_and_no_are_read_with_their_question(labels):
    answers = {"a": [{"choices": ["Yes"]}], "b": [{"choices": ["No"]}]}
    assert labels(answers, "fire") == BOTH
    assert labels(answers, "has_smoke") == BOTH | {"a": "smoke"}
    with pytest.raises(FedfireError, match="'is_safe/Yes'"):
        labels(answers, "is_safe")


@pytest.mark.parametrize("answer", [[], [{"text": ["flames"]}], [{"rating": 5}]])
def test_an_answer_without_a_class_is_not_no_fire(labels, answer):
    answers = {"a": [{"choices": ["Fire"]}], "b": [{"choices": ["No fire"]}], "c": answer}
    assert labels(answers) == BOTH


def test_a_region_without_a_class_is_not_no_fire(labels):
    with pytest.raises(FedfireError, match="'unlabelled'"):
        labels({"a": [BOX], "b": []})
