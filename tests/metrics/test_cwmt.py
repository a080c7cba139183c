import math
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sacrebleu.metrics import BLEU

from fairseq_xlnmt.metrics.scoring import score

OUTPUTS = ["我害怕从楼顶朝下看", "今天的天气真的非常好啊"]
A = ["我害怕从高楼楼顶朝下看", "今天天气非常好"]
B = ["我很害怕从高楼的楼顶往下看", "今天的天气真好啊"]
KEYS = ["bleu4", "bleu5", "bleu4_sbp", "bleu5_sbp", "nist6", "gtm", "mwer", "mper"]

quick = settings(max_examples=60, deadline=None, derandomize=True)
sentences = st.text("天气好", min_size=1, max_size=14)


def corpora(references):
    return st.lists(st.tuples(*[sentences] * (1 + references)), min_size=1, max_size=6).map(
        lambda rows: [list(text) for text in zip(*rows, strict=True)]
    )


def cwmt(outputs, *references):
    return {key: value["score"] for key, value in score(outputs, list(references), "zh", ["cwmt"]).items()}


@pytest.mark.parametrize(
    ("texts", "expected"),
    [
        ((OUTPUTS, A, B), [0.6786, 0.5557, 0.5989, 0.4904, 4.8586, 0.8354, 0.25, 0.25]),
        ((OUTPUTS, A), [0.4452, 0.3184, 0.3929, 0.2810, 3.2971, 0.8421, 0.3, 0.3]),
        ((A, A), [1, 1, 1, 1, 4.1977, 1, 0, 0]),
        (
            (["他在2017年买了3.5公斤Apple。"], ["他在2017年买了3.6公斤apple。"]),
            [0.7017, 0.5863, 0.7017, 0.5863, 3.1449, 0.9091, 0.0909, 0.0909],
        ),
    ],
)
def test_scores_are_those_that_the_cwmt_scorer_printed(texts, expected):
    assert cwmt(*texts) == pytest.approx(dict(zip(KEYS, expected, strict=True)), abs=5e-5)


@quick
@given(corpora(references=2))
def test_the_strict_penalty_only_bites_when_some_output_is_short(texts):
    scores = cwmt(*texts)
    assert scores["bleu5_sbp"] <= scores["bleu5"] + 1e-12
    if len(texts[0]) == 1 or all(len(output) >= min(map(len, others)) for output, *others in zip(*texts, strict=True)):
        assert scores["bleu5_sbp"] == pytest.approx(scores["bleu5"])


def test_spaces_between_chinese_characters_change_nothing():
    assert cwmt([" ".join(line) for line in OUTPUTS], ["\u3000".join(line) for line in A], B) == cwmt(OUTPUTS, A, B)


@quick
@given(corpora(references=1))
def test_with_one_reference_bleu_is_unsmoothed_sacrebleu(texts):
    for order in (4, 5):
        expected = BLEU(tokenize="zh", smooth_method="none", max_ngram_order=order).corpus_score(texts[0], texts[1:])
        assert 100 * cwmt(*texts)[f"bleu{order}"] == pytest.approx(expected.score)


def test_latin_text_is_split_by_the_13a_rules():
    outputs = ["It costs $3.50, or 4-5 euros (not more).", "a.. b &amp; c, d,e 1,000 f-g"]
    references = ["it costs $ 3.50 , or 4 euros ( no more ) .", "a . b & c , d , e 1,000 f - g"]
    expected = BLEU(lowercase=True, smooth_method="none").corpus_score(outputs, [references]).score
    assert 0 < expected == pytest.approx(100 * cwmt(outputs, references)["bleu4"])


@quick
@given(corpora(references=3))
def test_nist_agrees_with_counting_one_sentence_at_a_time(texts):
    def ngrams(line, order):
        return Counter(line[start : start + order] for start in range(len(line) - order + 1))

    outputs, *references = texts
    frequency = Counter({"": sum(len(line) for text in references for line in text)})
    total = 0
    for order in range(1, 7):
        frequency.update(sum((ngrams(line, order) for text in references for line in text), Counter()))
        information = 0
        for output, first, second, third in zip(*texts, strict=True):
            matches = ngrams(output, order) & (ngrams(first, order) | ngrams(second, order) | ngrams(third, order))
            information += sum(math.log2(frequency[gram[:-1]] / frequency[gram]) for gram in matches.elements())
        total += information / max(1, sum(ngrams(line, order).total() for line in outputs))
    brevity = min(1, 3 * sum(map(len, outputs)) / frequency[""])
    assert cwmt(*texts)["nist6"] == pytest.approx(total * 0.5 ** (math.log(brevity, 1.5) ** 2))


def test_a_blank_further_reference_is_no_reference():
    assert cwmt(OUTPUTS, A, [A[0], " "])["bleu5_sbp"] == cwmt(OUTPUTS, A)["bleu5_sbp"]
    assert cwmt(OUTPUTS, A, ["", ""]) == cwmt(OUTPUTS, A)
    assert score(OUTPUTS, [A, [B[0], ""]], "zh", ["cwmt"])["gtm"]["signature"].startswith("nrefs:var|")


def test_blank_outputs_get_the_worst_scores():
    assert cwmt(["", ""], A) == dict.fromkeys(KEYS, 0) | {"mwer": 1, "mper": 1}
