import json
import re

import numpy as np
import pytest
from support import write_toy_corpus

from fairseq_xlnmt.cli import main
from fairseq_xlnmt.files import read_lines, write_lines
from fairseq_xlnmt.metrics.analysis import bleu_by_length
from fairseq_xlnmt.metrics.inputs import Inputs
from fairseq_xlnmt.metrics.scoring import measure, score

MARKUP = '<img src=x onerror="alert(1)"></dd><script>alert(2)</script> {{ 7 * 7 }} &amp;'
NAME = "<svg><script>alert(3)</script>$x^$ 系统"
TINY = """
    --encoder-layers 0 --decoder-layers 1 --encoder-embed-dim 32 --decoder-embed-dim 32 --decoder-ffn-embed-dim 64
    --decoder-attention-heads 2 --pretrained-layers 2 --dropout 0 --lr 0.01 --warmup-updates 5 --batch-size 50
    --max-update 16 --frozen-updates 8 --validate-interval 1 --save-interval 1 --precision float32
"""


def xlnmt(command, *arguments):
    assert main([*command.split(), *arguments]) == 0


@pytest.fixture
def texts(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    references = read_lines(write_toy_corpus(tmp_path, train=200, held_out=20) / "test.ms")
    write_lines(tmp_path / "good", references)
    write_lines(tmp_path / "bad", [line.replace("satu", "ᠨᠢᠭᠡ") for line in references[:-1]] + [MARKUP])
    return tmp_path


def sections(page):
    return re.findall(r'<section class="card" id="(\w+)"', page.read_text(encoding="utf-8"))


def test_each_length_group_has_the_bleu_of_its_own_sentences():
    references = [" ".join(f"w{index}" for index in range(length)) for length in range(1, 41)]
    outputs = [line.replace("w3 ", "") for line in references]
    groups, scores = bleu_by_length(measure(Inputs([outputs], [references]), "ms")[0])
    assert groups == ["1–8", "9–16", "17–24", "25–32", "33–40"]
    parts = [slice(start, start + 8) for start in range(0, 40, 8)]
    assert scores[0].tolist() == [score(outputs[part], [references[part]], "ms")["bleu"]["score"] for part in parts]


def test_users_text_stays_text_in_a_browser(texts, page, capsys):
    xlnmt("compare bad", f"{NAME}=good", *["--ref", "test.ms", "--lang", "ms", "--json", "--html", "report.html"])
    bleu = json.loads(capsys.readouterr().out)["systems"][0]["bleu"]["score"]
    assert sections(texts / "report.html") == ["scores", "lengths", "examples"]
    page.goto((texts / "report.html").as_uri())
    assert page.locator("#scores tbody th").all_inner_texts() == ["bad", NAME]
    assert page.locator("#scores td").first.inner_text().split()[:2] == [f"{bleu:.2f}", "±"]
    assert page.locator("#scores .better").first.inner_text().startswith(f"+{100 - bleu:.2f}*")
    assert MARKUP in page.locator("#examples dl").first.locator("dd").all_inner_texts()
    assert page.locator("script, img").count() == 0
    mongolian = page.locator("mark", has_text="ᠨᠢᠭᠡ").first
    assert mongolian.evaluate("mark => getComputedStyle(mark).writingMode") == "vertical-lr"


def test_charts_follow_a_dark_page(texts, page):
    xlnmt("compare bad --ref test.ms --lang ms --metrics cwmt --html report.html")
    page.goto((texts / "report.html").as_uri())
    brightness = {}
    for scheme in ("light", "dark"):
        page.emulate_media(color_scheme=scheme)
        colour = page.locator("#lengths text").first.evaluate("text => getComputedStyle(text).fill")
        brightness[scheme] = np.mean([int(channel) for channel in re.findall(r"\d+", colour)])
    assert brightness["light"] < 128 < brightness["dark"]


def test_a_real_run_adds_its_curves_layer_weights_and_attention(texts, page):
    xlnmt("pretrain train.zh --out encoder --layers 2 --width 32 --updates 1")
    xlnmt("prepare --src zh --tgt ms --train train --valid valid --test test --encoder encoder --out data")
    xlnmt(f"train data --preset xlnet-transformer --out run {TINY}")
    command = "compare bad good --ref test.ms --lang ms --html report.html --run run"
    xlnmt(command)
    assert sections(texts / "report.html") == ["scores", "lengths", "curves", "examples"]
    xlnmt(f"{command} --source test.zh")
    assert sections(texts / "report.html") == ["scores", "lengths", "layers", "curves", "attention", "examples"]

    page.goto((texts / "report.html").as_uri())
    assert page.locator("#curves [id^=unfreezing]").count() == 2
    table = page.locator("table.attention").first
    source = "".join(table.locator("thead th").all_inner_texts())
    assert source.removesuffix("</s>") in read_lines(texts / "test.zh")
    weights = table.locator("tbody tr").first.locator("td").evaluate_all("cells => cells.map(cell => +cell.title)")
    assert len(weights) == table.locator("thead span").count()
    assert sum(weights) == pytest.approx(1, abs=0.05)
