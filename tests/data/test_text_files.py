import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from fedfire.data.text_files import decoded_text


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32"])
@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.text('a0 .,+-{"\néß€✓火🔥\u200b', max_size=12))
@example("")
def test_unicode_is_read_however_short_it_is(encoding, text):
    assert decoded_text(text.encode(encoding)) == text


@pytest.mark.parametrize("text", ["é", "año.jpg,1\n", "KÜCHE\\ÉTÉ.JPG|1", "“x” \u2013 €5.jpg,no"])
def test_so_is_windows_1252(text):
    assert decoded_text(text.encode("cp1252")) == text


def test_bytes_that_are_no_text_do_not_pass_for_an_empty_file():
    assert len(decoded_text(bytes(range(256)))) == 256
