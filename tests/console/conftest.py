import pytest

from tests.support.console import Site


@pytest.fixture(scope="module")
def browser():
    from tests.support.browser import chromium

    with chromium() as browser:
        yield browser


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with Site(tmp_path_factory.mktemp("site")) as own:
        yield own


@pytest.fixture(scope="module")
def api(site):
    with site.client() as client:
        yield site.sign_in(client)
