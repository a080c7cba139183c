"""The scripts in data-prep, against local files laid out as their sources lay them out."""

import runpy
import struct
import sys
import zipfile

import pytest
from support import ENVIRONMENT, ROOT, run

from fairseq_xlnmt.corpus.reading import read_pairs
from fairseq_xlnmt.files import read_lines, write_lines


def script(name, *args, env=None):
    return run(sys.executable, ROOT / "data-prep" / name, *args, env=env)


def test_opus(tmp_path):
    with zipfile.ZipFile(tmp_path / "TED2020_v1_moses_ms-zh_cn.txt.zip", "w") as archive:
        archive.writestr("TED2020.ms-zh_cn.ms", "Terima kasih\nSelamat pagi\n")
        archive.writestr("TED2020.ms-zh_cn.zh_cn", "谢谢\n早上\r好\n")
    script("opus.py", tmp_path / "out", "--corpora", "TED2020", "--downloads", tmp_path)
    assert read_pairs(tmp_path / "out/TED2020", ("zh", "ms")) == [("谢谢", "Terima kasih"), ("早上 好", "Selamat pagi")]


def test_opus_downloads_under_the_name_that_it_then_reads(tmp_path, monkeypatch):
    opustools = pytest.importorskip("opustools")
    url = "https://object.pouta.csc.fi/OPUS-QED/v2.0a/moses/ms-zh.txt.zip"

    def retrieve(_, filename, **__):
        with zipfile.ZipFile(filename, "w") as archive:
            archive.writestr("QED.ms-zh.ms", "Ya\n")
            archive.writestr("QED.ms-zh.zh", "是\n")

    counts = dict.fromkeys(("size", "documents", "alignment_pairs", "source_tokens", "target_tokens", "id"), 1)
    monkeypatch.setattr(opustools.OpusGet, "get_response", lambda *_: {"corpora": [{"url": url, **counts}]})
    monkeypatch.setattr("urllib.request.urlretrieve", retrieve)
    runpy.run_path(ROOT / "data-prep/opus.py")["fetch"]("QED", tmp_path, tmp_path / "downloads")
    assert read_pairs(tmp_path / "QED", ("zh", "ms")) == [("是", "Ya")]


def test_wmt(tmp_path):
    for name in ("wmt16/dev", "wmt16"):  # sacreBLEU's cache
        for field in ("src", "ref", "docid", "genre", "origlang"):
            write_lines(tmp_path / name / f"{name.replace('/', '_')}.en-ro.{field}", [f"{name} {field}"])
    stand_in = tmp_path / "mtdata"
    stand_in.write_text('#!/bin/sh\nmkdir -p "$6"\necho "$3" > "$6/train.eng"\necho "$8" > "$6/train.ron"\n')
    stand_in.chmod(0o755)
    env = {"SACREBLEU": str(tmp_path), "PATH": f"{tmp_path}:{ENVIRONMENT['PATH']}"}
    script("wmt.py", tmp_path / "out", "--languages", "ro", env=env)
    found = [read_pairs(tmp_path / "out" / f"{split}.en-ro", ("en", "ro")) for split in ("train", "valid", "test")]
    assert found == [
        [("eng-ron", "Statmt-europarl-7-ron-eng")],
        [("wmt16/dev src", "wmt16/dev ref")],
        [("wmt16 src", "wmt16 ref")],
    ]


def test_cwmt(tmp_path):
    def test_set(kind, *texts):
        documents = "".join(f'<DOC docid="a" site="{text}"><p><seg id="1">{text}</seg></p></DOC>' for text in texts)
        return ['<?xml version="1.0"?>', f'<{kind} srclang="mn" trglang="zh">{documents}</{kind}>']

    files = {
        "corpus/news.mo.txt": ["ᠮᠣᠷᠢ"],
        "corpus/news.ch.txt": ["马"],
        "corpus/daily.mo.txt": ["ᠨᠣᠮ"],
        "corpus/daily.ch.txt": ["书"],
        "corpus/说明.txt": ["蒙汉平行语料"],
        "开发集/src.xml": test_set("srcset", "ᠤᠰᠤ"),
        "开发集/ref.xml": test_set("refset", "水", "水儿"),
        "test/src.xml": test_set("srcset", "ᠭᠠᠯ"),
    }
    for name, lines in files.items():
        write_lines(tmp_path / "cwmt" / name, lines)
    done = script("cwmt.py", tmp_path / "cwmt", tmp_path / "out")
    assert read_pairs(tmp_path / "out/train", ("mn", "zh")) == [("ᠨᠣᠮ", "书"), ("ᠮᠣᠷᠢ", "马")]
    assert [read_lines(tmp_path / f"out/valid.{ending}") for ending in ("mn", "zh", "zh.1")] == [
        ["ᠤᠰᠤ"],
        ["水"],
        ["水儿"],
    ]
    assert "src.xml: no Chinese file" in done.stderr


def test_demo_corpus(tmp_path):
    def pak(strings):
        offset, index = 12 + 6 * (len(strings) + 1), b""
        for number, text in enumerate([*strings, ""]):
            index += struct.pack("<HI", number, offset)
            offset += len(text.encode())
        return struct.pack("<IB3xHH", 5, 1, len(strings), 0) + index + "".join(strings).encode()

    strings = {
        "打开(&O)": "&Buka",
        "请稍后再试一次": "Sila cuba <b>lagi</b> kemudian",
        "无法保存这个文件": "Fail ini tidak dapat disimpan",
        "无法保存那个文件": "Fail itu tidak dapat disimpan",
        "{N,plural, other{# 页}}": "{N,plural, other{# halaman}}",
        "Not translated": "Not translated",
    }
    with zipfile.ZipFile(tmp_path / "pyqt6_webengine_qt6-1.whl", "w") as wheel:
        wheel.writestr("locales/zh-CN.pak", pak(list(strings)))
        wheel.writestr("locales/ms.pak", pak(list(strings.values())))
    with zipfile.ZipFile(tmp_path / "django-1.whl", "w") as wheel:
        for language, text in {"zh_Hans": "密码", "ms": "Kata laluan"}.items():
            wheel.writestr(f"locale/{language}/LC_MESSAGES/django.po", f'msgid "Password"\nmsgstr "{text}"\n')
    script("demo_corpus.py", tmp_path / "out", "--wheels", tmp_path)
    assert read_pairs(tmp_path / "out/valid", ("zh", "ms")) == [("请稍后再试一次", "Sila cuba lagi kemudian")]
    assert read_lines(tmp_path / "out/train.ms") == ["Buka", *list(strings.values())[2:4], "Kata laluan"]
