"""The alignment dictionary and the phrase-based baseline."""

import numpy as np
import pytest
from support import DIGITS, refusal, xlnmt

from fairseq_xlnmt.corpus.data_folder import DataFolder
from fairseq_xlnmt.errors import UserError
from fairseq_xlnmt.files import read_json, read_lines, write_lines
from fairseq_xlnmt.smt.decoder import FIRST_WEIGHTS, PhraseDecoder
from fairseq_xlnmt.smt.dictionary import most_aligned, read_dictionary, write_dictionary
from fairseq_xlnmt.smt.tables import write_language_model, write_translation_model
from fairseq_xlnmt.text.pipeline import UNK
from fairseq_xlnmt.text.translation import Hypothesis, replace_unknowns
from fairseq_xlnmt.workflows.smt import SmtOptions, train_smt


def test_an_entry_is_the_commonest_link_and_ties_go_by_code_point():
    pairs = [(["a", "b"], ["z", "y"]), (["a", "b"], ["z", "x"]), (["a", "c"], ["w", "{1}"])]
    assert most_aligned(pairs, [np.eye(2, dtype=bool)] * 3) == {"a": "z", "b": "x"}


def test_the_dictionary_has_words_beyond_the_vocabulary(data, tmp_path):
    write_dictionary(DataFolder.open(data), tmp_path / "dictionary")
    pairs = zip(DIGITS["mn"].split(), DIGITS["ms"].split(), strict=True)
    assert read_dictionary(tmp_path / "dictionary") == {f"▁{source}": f"▁{target}" for source, target in pairs}


def test_a_dictionary_as_people_save_it(tmp_path):
    path = tmp_path / "dictionary"
    path.write_bytes("\ufeffᠭᠡᠷ\u202fᠲᠦ\t家\r\n\r\nном  书 0.9\r\n".encode())
    assert read_dictionary(path) == {"ᠭᠡᠷ\u202fᠲᠦ": "家", "ном": "书"}
    write_lines(path, ["ном 书", "ус"])
    with pytest.raises(UserError, match="line 2"):
        read_dictionary(path)


def test_replacement_touches_only_unknowns_and_keeps_the_count():
    hypothesis = Hypothesis([30, UNK, 31, UNK], 0.0, alignment=[0, 1, 1, 0])
    assert replace_unknowns(["p", "<unk>", "q", "<unk>"], hypothesis, ["▁a", "b"], {"b": "B"}) == ["p", "B", "q", "▁a"]


def test_trains_and_translates_through_the_command(corpus, data, tmp_path):
    xlnmt("smt", "train", data, "--out", tmp_path / "smt", "--lm-order", 5, "--max-pairs", 300, "--tune-rounds", 1)
    assert read_json(tmp_path / "smt" / "smt.json")["pairs"] == 300
    assert max(len(row.split()) - 2 for row in read_lines(tmp_path / "smt" / "ngrams")) == 5
    sources, references = read_lines(corpus / "test.mn"), read_lines(corpus / "test.ms")
    done = xlnmt("smt", "translate", tmp_path / "smt", stdin="\n".join([*sources, "", "нэг Улаанбаатар хоёр %s"]))
    *outputs, blank, unknown = done.stdout.splitlines()
    assert sum(map(str.__eq__, outputs, references)) > 0.9 * len(references)
    assert blank == ""
    assert sorted(unknown.split()) == ["%s", "dua", "satu", "Улаанбаатар"]


def test_more_target_text_reaches_the_language_model(data, tmp_path):
    write_lines(tmp_path / "more", ["sepuluh satu"] * 2)
    train_smt(data, tmp_path / "smt", SmtOptions(max_pairs=20, tune_rounds=0), [tmp_path / "more"])
    assert "_▁sepuluh _▁satu 1 1" in read_lines(tmp_path / "smt" / "ngrams")


def test_tokens_that_look_like_thots_markup_are_ordinary_words(tmp_path):
    tokens = ["|||", "NULL", "({", "})", "<s>", "<unk>", "%7C", "<phr_pair_annot>", "#"]
    pairs = [([token], [token + "!"]) for token in tokens] * 3
    write_translation_model(pairs, tmp_path)
    write_language_model([target for _, target in pairs], 3, tmp_path)
    found = PhraseDecoder(tmp_path, max_jump=0).search([[token] for token in tokens], FIRST_WEIGHTS)
    assert [best.tokens for (best,) in found] == [[token + "!"] for token in tokens]


def test_mistakes_get_one_line(data, tmp_path):
    assert "--lm-order must be from 1 to 9" in refusal("smt", "train", data, "--out", tmp_path, "--lm-order", 0)
    assert "xlnmt smt train" in refusal("smt", "translate", data, stdin="")
    assert "choose a new or empty folder" in refusal("smt", "train", data, "--out", data)
