from urllib.parse import urlsplit

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fedfire.core.address import Address
from fedfire.core.errors import FedfireError

HOSTS = st.ip_addresses().map(lambda ip: ip.compressed) | st.sampled_from(["a", "site-1.example"])


@given(HOSTS, st.integers(0, 65535))
def test_its_text_means_the_same_to_the_standard_library(host, port):
    text = str(Address(host, port))
    parts = urlsplit(f"//{text}")
    assert (parts.hostname, parts.port) == (host, port)
    assert Address.parse(text) == Address(host, port)


@pytest.mark.parametrize("text", ["", "host", "host:", "a:65536", "::1:80", "a b:1", "http://a:1"])
def test_anything_else_is_refused_with_an_example(text):
    with pytest.raises(FedfireError, match="write HOST:PORT"):
        Address.parse(text)


@pytest.mark.parametrize(
    ("advertised", "listening", "local"),
    [
        ("localhost:1", "localhost:1", "localhost:1"),
        ("127.0.0.2:1", "127.0.0.2:1", "127.0.0.2:1"),
        ("127.example.org:1", "0.0.0.0:1", "127.0.0.1:1"),
        ("[::1]:1", "[::1]:1", "[::1]:1"),
        ("[2001:db8::1]:1", "[::]:1", "[::1]:1"),
        (":1", "127.0.0.1:1", "127.0.0.1:1"),
    ],
)
def test_only_a_loopback_address_is_listened_on_as_it_is(advertised, listening, local):
    address = Address.parse(advertised).for_listening()
    assert (str(address), str(address.from_this_machine())) == (listening, local)
