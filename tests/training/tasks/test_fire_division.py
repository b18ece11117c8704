import pytest

from fedfire.core.errors import FedfireError
from fedfire.data.dataset.manifest import read_manifest
from fedfire.training.settings.experiment import experiment
from fedfire.training.tasks.fire_division import Division


@pytest.mark.parametrize("changes", [{}, {"fireless": 2}, {"partition": "extreme", "nodes": 9}])
def test_no_image_is_in_two_places_and_none_is_a_test_image(dataset, changes):
    manifest = read_manifest(dataset)
    division = Division.of(manifest, experiment(changes))
    parts = [*division.training, *division.validation, division.reference, division.seeds]
    used = sorted(entry.sha256 for part in parts for entry in part)
    assert used == sorted(e.sha256 for e in manifest.split("train") + manifest.split("validation"))
    assert {entry.label for entry in division.reference} == {"fire", "no_fire"}


def test_seeds_are_set_aside_only_for_a_site_that_lacks_a_class(dataset):
    manifest = read_manifest(dataset)
    assert not Division.of(manifest, experiment()).seeds
    assert len(Division.of(manifest, experiment(fireless=1, seed_examples=20)).seeds) == 20


def test_too_many_nodes_are_refused(dataset):
    with pytest.raises(FedfireError, match="900 nodes need"):
        Division.of(read_manifest(dataset), experiment(nodes=900))


def test_the_attacker_is_the_papers_client_3_where_there_is_one():
    assert experiment(attack="noise").attacker_names == ["node-3"]
    assert experiment(attack="noise", nodes=2).attacker_names == ["node-1"]
