import os

import pytest

from fairseq_xlnmt.corpus.lines import read_text_lines
from fairseq_xlnmt.errors import UserError

FRENCH = "Où est la bibliothèque ? À côté de l'hôtel, près du café."


@pytest.mark.parametrize(
    ("data", "lines"),
    [
        (b"", []),
        (b"a\n\nb", ["a", "", "b"]),
        (b"a\rb\r\nc\r\n", ["a\rb", "c"]),
        (b"a\rb\r", ["a", "b"]),
        ("a\u2028b\x85c\x0c\n".encode(), ["a\u2028b\x85c\x0c"]),
        ("\ufeffa\n\ufeffb\n".encode(), ["a", "b"]),
        ("\ufffd\ue234\x01\x00§\n".encode(), ["\ufffd\ue234\x01\x00§"]),
    ],
)
def test_only_real_line_ends_end_a_line(tmp_path, data, lines):
    (tmp_path / "text").write_bytes(data)
    assert list(read_text_lines(tmp_path / "text")) == lines


@pytest.mark.parametrize(
    ("language", "encoding", "line"),
    [
        ("fr", "cp1252", FRENCH),
        ("ms", "cp1252", "Suhunya 30°C, kata “ibu”."),
        ("cs", "cp1250", "Příliš žluťoučký kůň úpěl ďábelské ódy."),
        ("mn", "cp1251", "Сайн байна уу, та хаана амьдардаг вэ?"),
        ("mn", "gb18030", "ᠮᠣᠩᠭᠣᠯ ᠬᠡᠯᠡ\u202fᠶᠢᠨ ᠪᠢᠴᠢᠭ"),
        ("zh", "gb18030", "显示证书"),
        ("zh", "big5", "我們明天早上在學校門口見面，請不要遲到。"),
    ],
)
def test_code_pages_even_after_a_megabyte_of_ascii(tmp_path, language, encoding, line):
    lines = ["plain text"] * 110_000 + [line]
    (tmp_path / "text").write_bytes("\r\n".join(lines).encode(encoding))
    assert list(read_text_lines(tmp_path / "text", [language])) == lines


def test_damaged_utf8_is_not_taken_for_a_code_page(tmp_path):
    (tmp_path / "text").write_bytes(f"{FRENCH}\n".encode() * 2 + b"caf\xff\n")
    with pytest.raises(UserError, match="text, line 3"):
        list(read_text_lines(tmp_path / "text", ["fr"]))


def test_a_pipe_is_read(tmp_path):
    reader, writer = os.pipe()
    os.write(writer, "一\n二\n".encode("utf-16"))
    os.close(writer)
    assert list(read_text_lines(tmp_path / f"/dev/fd/{reader}")) == ["一", "二"]
    os.close(reader)
