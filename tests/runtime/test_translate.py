"""`xlnmt translate` and `Translator`, on the fixture model."""

import gzip
import io
import json
import select
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import polib
import pytest
from support import BIN, ENVIRONMENT

from fairseq_xlnmt import Translator
from fairseq_xlnmt.corpus.data_folder import DataFolder
from fairseq_xlnmt.errors import UserError
from fairseq_xlnmt.runtime import streams

SOURCE, TARGET = "一二三四", "satu dua tiga empat"
AWKWARD = [SOURCE, "", " \t", "五六七 %s 八", "九八七\r六五", "😀", "一二三。" * 200, "{name}"]


@pytest.fixture
def write(tmp_path):
    def write(text, name="input.txt", encoding="utf-8"):
        (tmp_path / name).write_bytes(text.encode(encoding))
        return tmp_path / name

    return write


def test_command_and_api_give_one_line_for_each_line(model, translator, command, write):
    lines = translator.translate(AWKWARD)
    assert [bool(line) for line in lines] == [bool(line.strip()) for line in AWKWARD]
    assert lines[0] == TARGET
    assert lines[3].count("%s") == 1
    assert command("translate", model, "-i", write("\n".join(AWKWARD))).split("\n") == [*lines, ""]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "gb18030"])
def test_a_file_may_be_saved_in_any_way(model, command, write, encoding):
    assert command("translate", model, "-i", write(f"{SOURCE}\r\n" * 9, encoding=encoding)) == f"{TARGET}\n" * 9


def test_a_pipe_gets_each_answer_at_once_in_utf8_whatever_the_locale(model):
    locale = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0", "PYTHONIOENCODING": "ascii"}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    with subprocess.Popen([BIN / "xlnmt", "translate", model, "--json"], env=ENVIRONMENT | locale, **pipes) as process:
        for source, target in [(SOURCE, TARGET), ("", "")]:
            process.stdin.write(f"{source}\n".encode())
            assert select.select([process.stdout], [], [], 120)[0]
            answer = json.loads(process.stdout.readline().decode())
            assert (answer["source"], answer["translation"]) == (source, target)
    assert process.returncode == 0


@pytest.mark.parametrize("size", [1, 2, 5, 1000])
def test_lines_survive_any_cutting_of_the_stream(monkeypatch, size):
    monkeypatch.setattr(streams, "CHUNK_SIZE", size)
    found = list(streams.arriving_chunks(io.BytesIO("\ufeff一\r\n\n二\r三\u2028\n四".encode()), "pipe"))
    assert [line for chunk in found for line in chunk] == ["一", "", "二\r三\u2028", "四"]
    assert size < 1000 or len(found[0]) == 3  # what has arrived is translated together


@pytest.mark.parametrize(
    ("data", "cause"),
    [(b"a\nb\xff\n", "line 2: not UTF-8"), ("a\n".encode("utf-16-le"), "UTF-16"), (b"a" * 5_000_000, "1,000,000")],
    ids=["damaged", "utf-16", "endless"],
)
def test_a_bad_stream_is_refused(data, cause):
    with pytest.raises(UserError, match=cause):
        list(streams.arriving_chunks(io.BytesIO(data), "pipe"))


def test_nbest_and_json_agree(model, command, write):
    source = write(f"{SOURCE}\n\n")
    rows = [row.split("\t") for row in command("translate", model, "-i", source, "--nbest", 3).splitlines()]
    first, blank = map(json.loads, command("translate", model, "-i", source, "--nbest", 3, "--json").splitlines())
    ranked = [first, *first["alternatives"]]
    assert rows == [["1", f"{row['score']:.4f}", row["translation"]] for row in ranked] + [["2", "0.0000", ""]]
    assert len({row["translation"] for row in ranked}) == 3
    assert 0 > ranked[0]["score"] > ranked[1]["score"] >= ranked[2]["score"]
    assert blank["translation"] == ""


def test_glossary_from_a_file_or_a_mapping(model, translator, command, write):
    (expected,) = translator.translate([SOURCE], glossary={"二三": "Istilah"})
    assert expected.count("Istilah") == 1
    glossary = write("Malay,Chinese\nIstilah,二三\nLain,九九\n", "terms.csv", "utf-8-sig")
    assert command("translate", model, "-i", write(SOURCE), "--glossary", glossary) == f"{expected}\n"


def test_no_protect_shows_the_model_everything(model, command, write):
    assert "%(n)d" not in command("translate", model, "-i", write("一二三 %(n)d"), "--no-protect")


def test_output_may_be_the_input_and_a_failure_changes_nothing(model, translator, command, write, monkeypatch):
    path = write(f"{SOURCE}\n" * 3)
    command("translate", model, "-i", path, "-o", path)
    assert path.read_text() == f"{TARGET}\n" * 3

    answers = iter([translator.alternatives([SOURCE])] * 2)
    monkeypatch.setattr(streams, "CHUNK_LINES", 1)
    monkeypatch.setattr(Translator, "alternatives", lambda *args, **options: next(answers, None) or sys.exit())
    with pytest.raises(SystemExit):
        translator.translate_file(path, path)
    assert path.read_text() == f"{TARGET}\n" * 3
    assert list(path.parent.iterdir()) == [path]


def test_documents_through_command_and_api(model, translator, command, write, tmp_path):
    path = write(f'#, c-format\nmsgid " {SOURCE}\\n"\nmsgstr ""\n\nmsgid "五六七 %d"\nmsgstr ""\n', "ms.po")
    packed = tmp_path / "ms.po.gz"
    packed.write_bytes(gzip.compress(path.read_bytes()))
    translator.translate_file(path, path)
    first, second = polib.pofile(path)
    assert (first.msgstr, first.flags) == (f" {TARGET}\n", ["fuzzy", "c-format"])
    assert second.msgstr.count("%d") == 1
    assert command("translate", model, "-i", packed) == path.read_text(encoding="utf-8")

    unit = f'<trans-unit id="1"><source><g id="1">{SOURCE}</g><x id="2"/></source></trans-unit>'
    path = write(
        f'<xliff><file source-language="zh-CN" target-language="fr"><body>{unit}</body></file></xliff>', "a.xlf"
    )
    assert "zh-CN -> fr" in command("translate", model, "-i", path, refused=True)
    target = command("translate", model, "-i", path, "--tgt", "ms").partition("<target")[2]
    assert [target.count(part) for part in ('<g id="1">', "</g>", '<x id="2"/>')] == [1] * 3
    (as_a_line,) = translator.translate([f'<g id="1">{SOURCE}</g><x id="2"/>'])
    assert "tiga" in as_a_line
    assert f">{as_a_line}</target>" in target


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--beam", 0], "beam must be"),
        (["--nbest", 6, "--beam", 2], "at least 6"),
        (["--batch-size", -1], "batch size"),
        (["--threads", 0], "threads"),
        (["--lenpen", "nan"], "lenpen"),
        (["--tgt", "de"], "zh-ms"),
        (["--glossary", "absent.tsv"], "absent.tsv"),
        (["-i", "absent.txt"], "absent.txt"),
        (["-o", "out.gz"], "compressed"),
        (["--format", "po", "--json"], "--json"),
    ],
)
def test_mistakes_get_one_line(model, command, write, flags, cause):
    assert cause in command("translate", model, "-i", write(SOURCE), *flags, refused=True)


def test_an_overlong_line_is_refused_before_any_output(model, command, write, tmp_path):
    path = write(f"{SOURCE}\n{'一' * 1_000_001}\n")
    assert "line 2" in command("translate", model, "-i", path, "-o", tmp_path / "out", refused=True)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(("lines", "cause"), [(SOURCE, r"pass \[line\]"), (None, "NoneType"), (["", None], "item 1")])
def test_the_api_refuses_what_is_not_a_list_of_strings(translator, lines, cause):
    with pytest.raises(TypeError, match=cause):
        translator.translate(lines)


def test_the_api_takes_any_iterable(translator):
    assert translator.translate(line for line in [SOURCE]) == [TARGET]
    assert translator.translate([]) == []


@pytest.mark.parametrize("engine", ["onnx", "fairseq"])
def test_threads_and_batches_do_not_change_the_answer(model, data, engine):
    translator = Translator.load(model, engine, threads=1)
    lines = DataFolder.open(data).sources("valid", ("zh", "ms"))
    with ThreadPoolExecutor(8) as pool:
        one_by_one = [text for (text,) in pool.map(translator.translate, ([line] for line in lines))]
    assert one_by_one == translator.translate(lines) == translator.translate(lines, batch_size=3)


def test_the_default_engine_needs_no_torch(model):
    script = (
        "import shutil, sys; from fairseq_xlnmt import Translator; shutil.which = lambda _: None;"  # no GPU driver
        f"print(Translator.load(sys.argv[1]).translate([{SOURCE!a}]), 'torch' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", script, model], text=True) == f"{[TARGET]} False\n"
