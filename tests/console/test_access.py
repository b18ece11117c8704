"""Who gets into the console, from where, and how much they may send."""

import os
import re
import socket
import ssl
import stat
from contextlib import ExitStack, closing

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fedfire.console.api.app import ROUTERS
from fedfire.console.api.dependencies import MAX_BODY_BYTES
from fedfire.console.auth.accounts import Accounts
from fedfire.console.auth.guard import Pacer
from fedfire.console.auth.sign_in import AttemptLimit, TooManyAttemptsError
from fedfire.console.history.database import Database
from fedfire.core.http_server import MAX_CONNECTIONS
from fedfire.watch.pictures.erasure.requests import ask_watch
from fedfire.watch.pictures.erasure.selection import ErasureScope
from tests.support.cameras import certificates
from tests.support.console import NAME, PASSWORD, Site
from tests.support.services import HTTP, wait_for
from tests.support.superlink import free_port

CALLS = sorted(
    (method, re.sub(r"\{\w+\}", "hall", route.path.removeprefix("/api")))
    for router in ROUTERS
    for route in router.routes
    for method in route.methods - {"HEAD"}
)
OPEN = [("GET", "/session"), ("POST", "/session"), ("POST", "/setup")]


def test_the_first_account_needs_the_code_from_the_state_folder(tmp_path):
    with Site(tmp_path) as site, site.client() as api:
        code = site.setup_code()
        account = {"name": "Sam ", "password": PASSWORD}
        assert api.ask("GET /session") == {"name": None, "needs_setup": True}
        api.ask("POST /setup", 403, code="", **account)
        assert "10" in api.ask("POST /setup", 400, code=code, name="sam", password="short")["error"]
        assert api.ask("POST /setup", code=f" {code.upper()}", **account) == {"name": "sam"}
        api.ask("GET /state")
        api.ask("POST /setup", 403, code=code, **account)
        wait_for(lambda: not (site.state / "console/setup-code").exists())
    assert code not in "".join(site.watch.log)


def test_without_a_sign_in_there_is_nothing_but_health_and_metrics(site):
    with site.client() as stranger:
        statuses = {call: stranger.request(*call).status_code for call in CALLS}
        assert stranger.get("/state", headers={"Authorization": "Bearer"}).status_code == 401
    assert [call for call, status in statuses.items() if status != 401] == OPEN
    assert site.watch.get("/health").json()["cameras"].keys() == {"hall", "yard"}
    assert site.watch.metric("fedfire_alarm") == [0, 0]
    by_any_name = HTTP.get(f"{site.url}/metrics", headers={"Host": "watch.example"})
    assert by_any_name.is_success


def test_secrets_are_stored_hashed_and_for_the_watchs_user_alone(site, api):
    folder = site.state / "console"
    (cookie,) = api.cookies.values()
    wait_for((folder / "sessions.json").exists)
    for name in ("accounts.json", "sessions.json", "address.json"):
        assert stat.S_IMODE((folder / name).stat().st_mode) == 0o600
        assert not {PASSWORD, cookie} & set((folder / name).read_text().split('"'))
    reply = api.get("/session")
    assert {"HttpOnly", "SameSite=strict"} <= set(reply.headers["Set-Cookie"].split("; "))
    assert "frame-ancestors 'none'" in reply.headers["Content-Security-Policy"]


@pytest.mark.parametrize("host", ["LOCALHOST", "localhost.:81", "[::1]", "[::1]:81", "192.0.2.7"])
def test_it_answers_to_its_own_names_with_or_without_a_port(site, host):
    with site.client(headers={"Host": host}) as stranger:
        assert stranger.get("/session").status_code == 200


def test_there_is_no_page_that_documents_the_api(site, api):
    for path in ("docs", "redoc", "openapi.json", "api/docs"):
        assert api.get(f"{site.url}/{path}").json() == {"error": "Not Found"}


@pytest.mark.slow
def test_nothing_that_it_stores_can_be_read_by_other_users(tmp_path):
    umask = os.umask(0)
    try:
        with Site(tmp_path) as site, site.client() as api:
            incident = site.incident(site.sign_in(api))["id"]
            api.ask(f"POST /incidents/{incident}/verdict", verdict="real")
            wait_for((site.state / "examples/fire" / incident / "example.json").exists)
            wait_for((site.state / "console/incidents" / incident / "clip.mp4").exists)
        ask_watch(site.state, ErasureScope(cameras=["attic"]))
        with closing(Database(site.state / "console/history.sqlite")) as database:
            database.run("BEGIN")
            database.run("DELETE FROM incidents")  # Now it has a journal.
            folders = [site.state / name for name in ("console", "examples", "erasures")]
            paths = [*folders, *(path for folder in folders for path in folder.rglob("*"))]
            assert [path for path in paths if path.stat().st_mode & 0o077] == []
    finally:
        os.umask(umask)
    assert {"history.sqlite-journal", "clip.mp4", "frame-0.jpg"} <= {path.name for path in paths}


def test_signing_out_a_new_password_and_revoking_each_end_a_session(site, fedfire, api):
    def signed_in(password):
        client = stack.enter_context(site.client())
        client.ask("POST /session", name="KIM", password=password)
        return client

    with ExitStack() as stack:
        site.accounts.set_password("kim", PASSWORD)
        first = signed_in(PASSWORD)
        second = signed_in(PASSWORD)
        copied = dict(first.cookies)
        first.ask("DELETE /session")
        stack.enter_context(site.client(cookies=copied)).ask("GET /state", 401)
        second.ask("GET /state")
        site.accounts.set_password("kim", "another password")
        third = signed_in("another password")
        second.ask("GET /state", 401)
        assert fedfire("console", "revoke", "kim", "--config", site.config)[0] == 0
        wait_for(lambda: third.get("/state").status_code == 401)

    def recorded():
        entries = api.ask("GET /activity")["activity"]
        return [entry["what"] for entry in entries if entry["subject"] == "kim"]

    wait_for(lambda: recorded() == ["revoked", "new password", "new password"])


def test_a_token_deals_with_alarms_but_changes_no_camera_or_model(site, fedfire, api):
    token = fedfire("console", "token", "pager", "--config", site.config)[1].strip()
    with site.client(headers={"Authorization": f"Bearer {token}"}) as program:
        wait_for(lambda: program.get("/state").is_success)
        program.ask("POST /cameras/yard/snooze", minutes=0.001)
        for line in ("PATCH /cameras/hall", "POST /trial", "POST /models/rollback"):
            program.ask(line, 403)
        program.ask("POST /session", 403, name="pager", password=token)
    wait_for(lambda: site.logged("snoozed", by="pager"))


def test_every_route_that_changes_anything_refuses_those_who_may_only_look(site):
    token = site.accounts.new_token("dashboard", read_only=True)
    site.accounts.set_password("insurer", PASSWORD, read_only=True)
    with (
        site.client(headers={"Authorization": f"Bearer {token}"}) as program,
        site.client() as person,
    ):
        assert person.ask("POST /session", name="insurer", password=PASSWORD)["read_only"]
        wait_for(lambda: program.get("/state").is_success)
        calls = [
            call for call in CALLS if call[0] != "GET" and call[1] not in ("/session", "/setup")
        ]
        assert len(calls) > 15
        for client in (program, person):
            client.ask("GET /incidents")
            # With this field, not even a broken check would let it search the network.
            replies = {call: client.request(*call, json={"unknown": 1}) for call in calls}
            assert [call for call, reply in replies.items() if "only look" not in reply.text] == []
        assert "user" not in person.ask("GET /cameras")["cameras"]["hall"]
        person.ask("DELETE /session")
        person.ask("GET /state", 401)


def test_a_new_password_or_token_gives_no_new_rights(tmp_path):
    accounts = Accounts(tmp_path)
    accounts.new_token("wall", read_only=True)
    accounts.new_token("wall")
    assert accounts.read()["wall"].read_only
    accounts.new_token("wall", read_only=False)
    assert not accounts.read()["wall"].read_only


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "rebound.example"}, 421),
        ({"Host": "127.0.0.1.rebound.example"}, 421),
        ({"Host": "localhost:port"}, 421),
        ({"Host": ":80"}, 421),
        ({"Origin": "http://other.example"}, 403),
        ({"Origin": "null"}, 403),
        ({"Origin": "http://127.0.0.1:1"}, 403),
        ({"Sec-Fetch-Site": "same-site"}, 403),
        ({"Content-Type": "text/plain"}, 415),
    ],
)
def test_another_site_cannot_use_a_persons_sign_in(api, headers, status):
    assert api.post("/cameras/hall/snooze", json={}, headers=headers).status_code == status
    assert not api.camera("hall")["snooze"]


def test_guessing_is_limited_for_each_address_and_recorded(site, api):
    def attempt(address, password):
        with site.client(headers={"X-Forwarded-For": address}) as client:
            return client.post("/session", json={"name": NAME, "password": password})

    assert [attempt("192.0.2.1", "wrong").status_code for _ in range(6)] == [403] * 5 + [429]
    assert 0 < int(attempt("192.0.2.1", PASSWORD).headers["Retry-After"]) <= 300
    assert attempt("192.0.2.2", PASSWORD).is_success
    wait_for(lambda: api.get("/activity").text.count("192.0.2.1") == 5)


def test_guessing_from_many_addresses_is_limited_until_time_has_passed():
    limit = AttemptLimit()
    for number in range(50):
        limit.begin(f"address {number}", number)
    with pytest.raises(TooManyAttemptsError):
        limit.begin("another", 299)
    limit.begin("another", 300)


def test_requests_past_the_rate_are_refused_and_leave_no_queue():
    pacer = Pacer(50)
    waits = [pacer.wait(100) for _ in range(1000)]
    admitted = [wait for wait in waits if wait is not None]
    assert 149 <= len(admitted) <= 150
    assert (admitted[0], pacer.wait(101.1)) == (0, 0)
    assert max(admitted) <= 1


def test_a_large_request_is_refused(site):
    with site.client() as stranger:
        stranger.ask("POST /session", 413, name="x" * MAX_BODY_BYTES, password="")


def test_idle_connections_lock_nobody_out(site, api):
    with ExitStack() as stack:
        address = ("127.0.0.1", site.port)
        idle = [
            stack.enter_context(socket.create_connection(address, 60))
            for _ in range(MAX_CONNECTIONS + 1)
        ]
        assert site.watch.get("/health").json()["cameras"]
        assert idle[0].recv(1) == b""


KEYS = "minutes time box hazard verdict up_to before limit since size after active camera"
VALUES = st.recursive(
    st.none() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text()
    | st.sampled_from(["0001-01-01T00:00:00+23:00", "9999-12-31T23:59:59-23:00", "nan", "1e999"]),
    lambda inner: st.lists(inner, max_size=4),
    max_leaves=4,
)  # fmt: skip


def test_no_input_breaks_a_request(api):
    calls = [call for call in CALLS if not re.search("session|setup|^/cam.*l$", call[1])]

    @settings(max_examples=150)
    @given(
        st.sampled_from(calls),
        st.dictionaries(st.sampled_from(KEYS.split()), VALUES, min_size=1, max_size=1),
    )
    def send(call, fields):
        text = {key: str(value) for key, value in fields.items()}
        reply = api.request(*call, **({"params": text} if call[0] == "GET" else {"json": fields}))
        assert reply.status_code < 500
        assert reply.is_success or reply.json()["error"]

    send()
    # Events go in order, so none of these is left for the next test.
    until = api.ask("POST /cameras/yard/snooze")["until"]
    wait_for(lambda: api.camera("yard")["snooze"] == {"until": until, "by": NAME})


@pytest.mark.slow
def test_with_a_certificate_it_speaks_tls_on_a_port_of_its_own(tmp_path, fedfire):
    (authority, _) = certificates(tmp_path)
    port = free_port()
    extra = f"""[console]
        listen = "127.0.0.1:{port}"
        certificate = "server.crt"
        key = "server.key"
        hosts = ["https://Fire.example.org/"]"""
    trust = ssl.create_default_context(cafile=authority)
    trust.verify_flags &= ~ssl.VERIFY_X509_STRICT
    with (
        Site(tmp_path, extra) as site,
        site.client(base_url=f"https://127.0.0.1:{port}/api", verify=trust) as api,
    ):
        assert "Secure" in site.sign_in(api).get("/session").headers["Set-Cookie"]
        assert api.get("/session", headers={"Host": "fire.example.org"}).is_success
        assert site.watch.get("/api/session").status_code == 404
        assert site.watch.get("/metrics").is_success
        assert fedfire("console", "snooze", "hall", "--config", site.config)[0] == 0
