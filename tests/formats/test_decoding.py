import pytest

from tockwork.parsing.decoding import declared_charset, decode, decode_leniently, is_charset


@pytest.mark.parametrize(
    ("label", "content", "text"),
    [
        ("latin1", b"caf\xe9 \x80", "café €"),
        ("ISO-8859-1", b"\x93hi\x94", "“hi”"),
        ("latin-1", b"caf\xe9", "café"),
        ("windows-874", "สวัสดี".encode("cp874"), "สวัสดี"),
        ("iso-8859-8-i", "שלום".encode("iso8859-8"), "שלום"),
        ("windows-31j", "①髙橋".encode("cp932"), "①髙橋"),
        ("gb2312", "朱镕基 €𠀀".encode("gb18030"), "朱镕基 €𠀀"),
        ("ks_c_5601-1987", "똠방".encode("cp949"), "똠방"),
        ("utf8", "\ufeffé".encode(), "é"),
        ("utf-16", "\ufeffé".encode("utf-16-be"), "é"),
        ("latin1", "\ufeffé".encode(), "é"),
    ],
)
def test_a_label_means_what_it_does_in_a_browser(label, content, text):
    assert decode(content, label) == text
    assert decode_leniently(content, f'text/plain; Charset="{label}"; format=flowed') == text


def test_windows_1252_reads_every_byte():
    assert len(set(decode(bytes(range(256)), "windows-1252"))) == 256


@pytest.mark.parametrize(
    "label", ["unheard-of", "punycode", "idna", "rot13", "zlib", "unicode_escape", "\udcff", ""]
)
def test_what_is_no_charset_is_told_apart_and_never_used(label):
    assert not is_charset(label)
    with pytest.raises(LookupError, match="unknown charset"):
        decode(b"x", label)
    assert decode_leniently(b"\\x41-\xff", f"text/plain; charset={label}") == "\\x41-\ufffd"


def test_only_the_charset_parameter_declares_a_charset():
    assert declared_charset("text/csv;charset=Unheard-Of ; header=present") == "Unheard-Of"
    assert declared_charset("text/csv; x-charset=latin1") is None
