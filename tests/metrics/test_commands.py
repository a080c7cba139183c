import json
import random
import re

import pytest
from sacrebleu.metrics import BLEU, CHRF
from sacrebleu.significance import PairedTest
from support import DIGITS, run

from fairseq_xlnmt.cli import main
from fairseq_xlnmt.files import read_lines, write_lines
from fairseq_xlnmt.metrics.scoring import score


def noisy_text(language, error_rate, seed, size=150):
    words, space = DIGITS[language].split(), "" if language == "zh" else " "
    content, noise = random.Random(0), random.Random(seed)
    sentences = [content.choices(words, k=content.randint(4, 16)) for _ in range(size)]
    return [
        space.join(noise.choice(["", *words]) if noise.random() < error_rate else word for word in sentence)
        for sentence in sentences
    ]


@pytest.fixture
def xlnmt(tmp_path, monkeypatch, capsys):
    """Run a command in a folder of three systems and two references, and return what it printed."""
    monkeypatch.chdir(tmp_path)
    for seed, (name, rate) in enumerate({"ref": 0, "ref2": 0.1, "base": 0.3, "alike": 0.3, "better": 0.15}.items()):
        write_lines(tmp_path / name, noisy_text("ms", rate, seed))

    def call(command, *arguments, refused=False):
        status = main([*command.split(), *arguments])
        printed = capsys.readouterr()
        assert status == refused, printed.err
        if refused:
            assert (printed.out, printed.err.count("\n")) == ("", 1)
        return printed.err if refused else printed.out

    return call


@pytest.mark.parametrize(("language", "tokenizer"), [("zh", "zh"), ("ms", "13a"), ("mn", "13a")])
def test_scores_and_signatures_are_sacrebleus(language, tokenizer):
    outputs, *references = (noisy_text(language, rate, seed) for seed, rate in enumerate([0.3, 0, 0.1]))
    found = score(outputs, references, language)
    for key, metric in {"bleu": BLEU(tokenize=tokenizer), "chrf": CHRF()}.items():
        expected = metric.corpus_score(outputs, references).score
        assert found.pop(key) == {"score": expected, "signature": str(metric.get_signature())}
    assert not found


def test_score_prints_each_metric_with_its_signature(xlnmt):
    command = "score base --ref ref ref2 --lang ms-MY --metrics bleu cwmt"
    scores = json.loads(xlnmt(command, "--json"))
    assert {"bleu", "bleu5", "bleu5_sbp", "nist6", "gtm", "mwer", "mper"} < set(scores)
    for line, result in zip(xlnmt(command).splitlines(), scores.values(), strict=True):
        _, value, signature = line.split()
        assert (float(value), signature) == (pytest.approx(result["score"], abs=0.005), result["signature"])


def test_the_share_of_placeholders_kept(xlnmt, tmp_path):
    write_lines(tmp_path / "ref", ["Buka %s di {name}", "Tutup %d", "Lihat <b>"])
    write_lines(tmp_path / "source", ["在{name}打开%s", "关闭", "看"])
    write_lines(tmp_path / "base", ["Buka %s di { nama", "Tutup", "Lihat"])
    command = "score base --ref ref --lang ms --json"
    assert json.loads(xlnmt(command))["placeholders"]["score"] == 25
    assert json.loads(xlnmt(command, "--source", "source"))["placeholders"]["score"] == 50


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "gb18030"])
def test_a_file_saved_on_windows_scores_the_same(xlnmt, tmp_path, encoding):
    lines = noisy_text("zh", 0, 0)
    write_lines(tmp_path / "base", lines)
    (tmp_path / "ref").write_text("\n".join(lines) + "\n\n\n", encoding=encoding, newline="\r\n")
    assert json.loads(xlnmt("score base --ref ref --lang zh --json"))["chrf"]["score"] == 100


@pytest.mark.parametrize("command", ["score", "compare better"])
@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda lines: lines[1:], "base has 149 lines but ref has 150"),
        (lambda lines: [*lines, "satu"], "ref has 150 lines but base has 151"),
        (lambda lines: [], "base is empty"),
        (lambda lines: [" "] * len(lines), "base is empty"),
        (lambda lines: [line.replace("satu", "sa@@ tu") for line in lines], "subword mark @@"),
        (lambda lines: [line.replace("satu", "sa ##tu") for line in lines], "subword mark ##"),
        (lambda lines: [line.replace(" ", " ▁") for line in lines], "subword mark ▁"),
    ],
)
def test_misleading_input_gets_a_message_and_no_score(xlnmt, tmp_path, command, spoil, message):
    write_lines(tmp_path / "base", spoil(read_lines(tmp_path / "base")))
    assert message in xlnmt(f"{command} base --ref ref --lang ms", refused=True)


def test_marks_that_the_references_have_too_are_text(xlnmt, tmp_path):
    write_lines(tmp_path / "ref", ["Sertai ##python sekarang", "Taip a@@ di sini", "Tiada tanda"])
    write_lines(tmp_path / "base", ["Sertai ##python kini", "Taip b@@ di sini", "Tiada ##tanda"])
    assert "BLEU" in xlnmt("score base --ref ref --lang ms")


def test_tokenised_references_draw_a_warning(xlnmt, tmp_path, caplog):
    xlnmt("score base --ref ref --lang ms")
    assert not caplog.text
    write_lines(tmp_path / "ref", [f"{line} ." for line in read_lines(tmp_path / "ref")])
    xlnmt("score base --ref ref --lang ms")
    assert "ref looks tokenised" in caplog.text


def test_the_bootstrap_agrees_with_sacrebleus(xlnmt, tmp_path):
    found = json.loads(xlnmt("compare base alike better --ref ref ref2 --lang ms --json"))["systems"]
    systems = [(name, read_lines(tmp_path / name)) for name in ("base", "alike", "better")]
    references = [read_lines(tmp_path / name) for name in ("ref", "ref2")]
    _, expected = PairedTest(systems, {"BLEU": BLEU(), "chrF2": CHRF()}, references, "bs", 1000)()
    for key, name in {"bleu": "BLEU", "chrf": "chrF2"}.items():
        for system, result in zip(found, expected[name], strict=True):
            assert system[key]["score"] == result.score
            assert system[key]["p_value"] == result.p_value
            assert (system[key]["high"] - system[key]["low"]) / 2 == pytest.approx(result.ci, abs=1e-4)


def test_every_metric_tells_a_better_system_from_chance_and_from_a_copy(xlnmt):
    printed = xlnmt("compare base alike better copy=base --ref ref --lang ms --metrics bleu chrf cwmt --json")
    comparison = json.loads(printed)
    base, alike, better, copy = comparison["systems"]
    assert len(comparison["signatures"]) == 10
    for key in comparison["signatures"]:
        assert base[key]["low"] < base[key]["score"] < base[key]["high"]
        assert better[key]["p_value"] < 0.01 < alike[key]["p_value"] < copy[key]["p_value"] == 1


def test_tables_mark_the_best_and_the_significant_and_keep_names_as_text(xlnmt):
    command = r"compare base [a|b]_50%&\x<i>=better --ref ref --lang ms --metrics cwmt --format"
    assert xlnmt(command, "text").count("* p = 0.001") == 8
    row = xlnmt(command, "markdown").splitlines()[3]
    assert row.startswith(r"| \[a\|b\]\_50%\&\\x\<i\> ")
    assert len(re.findall(r"\*\*[\d.]+\*\* ± [\d.]+\\\*", row)) == 8
    row = xlnmt(command, "latex").splitlines()[5]
    assert row.startswith(r" {[}a$|$b{]}\_50\%\&\textbackslash{}x$<$i$>$ ")
    assert row.count(r"\textbf") == row.count("$^{*}$") == 8


def test_systems_are_named_by_what_tells_their_paths_apart(xlnmt, tmp_path):
    for folder in ("lr=1", "lr=2"):
        write_lines(tmp_path / "runs" / folder / "test.ms", read_lines(tmp_path / "base"))
    printed = xlnmt("compare runs/lr=1/test.ms runs/lr=2/test.ms lr=base lr=alike --ref ref --lang ms --json")
    assert [system["name"] for system in json.loads(printed)["systems"]] == ["lr=1", "lr=2", "lr", "lr (4)"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--lang malay", "unknown language"),
        ("--lang ms --samples 5", "--samples"),
        ("--lang ms --html alike", "ends in .html"),
        ("--lang ms --run run", "add --html"),
        ("--lang ms --html page.html --run nowhere", "nowhere"),
        ("--lang ms --source missing", "missing"),
    ],
)
def test_mistaken_options(xlnmt, options, message):
    assert message in xlnmt(f"compare base --ref ref {options}", refused=True)


@pytest.mark.parametrize("command", ["score", "compare"])
def test_the_commands_read_a_pipe_and_need_no_torch(xlnmt, command):
    arguments = [command, "/dev/stdin", "--ref", "ref", "--lang", "ms"]
    done = run("xlnmt", *arguments, stdin="\n".join(noisy_text("ms", 0, 0)), env={"PYTHONPROFILEIMPORTTIME": "1"})
    assert "100.00" in done.stdout
    modules = {line.split()[-1] for line in done.stderr.splitlines()}
    assert "sacrebleu" in modules
    assert not modules & {"torch", "fairseq", "matplotlib"}
