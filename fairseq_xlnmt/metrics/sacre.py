"""BLEU and chrF. The tokenisers, the counting and the formulas are sacreBLEU's own."""

import numpy as np
from sacrebleu.metrics import BLEU, CHRF
from sacrebleu.metrics.base import Metric

from fairseq_xlnmt.metrics.measure import Measure, Texts, reference_count
from fairseq_xlnmt.text.languages import bleu_tokenizer


def bleu(systems: Texts, sentence_references: Texts, language: str) -> list[Measure]:
    return [_measure("bleu", "BLEU", BLEU(tokenize=bleu_tokenizer(language)), systems, sentence_references)]


def chrf(systems: Texts, sentence_references: Texts, language: str) -> list[Measure]:
    return [_measure("chrf", "chrF", CHRF(), systems, sentence_references)]


def _measure(key: str, label: str, metric: Metric, systems: Texts, sentence_references: Texts) -> Measure:
    # sacreBLEU's public route gives no per-sentence statistics, and holds the n-grams of every reference at once.
    rows = []
    for outputs, references in zip(zip(*systems, strict=True), sentence_references, strict=True):
        ngrams = metric._extract_reference_info([metric._preprocess_segment(line) for line in references])
        counted = {
            line: metric._compute_segment_statistics(metric._preprocess_segment(line), ngrams) for line in {*outputs}
        }
        rows.append([counted[line] for line in outputs])

    def formula(sums: np.ndarray) -> np.ndarray:
        scores = [
            metric._compute_score_from_stats(row).score for row in sums.reshape(-1, sums.shape[-1]).astype(int).tolist()
        ]
        return np.reshape(scores, sums.shape[:-1])

    signature = metric._SIGNATURE_TYPE({**vars(metric), "num_refs": reference_count(sentence_references)})
    return Measure(key, label, str(signature), np.array(rows).swapaxes(0, 1), formula)
