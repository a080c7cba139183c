"""Train the phrase-based baseline on a data folder, with the segmentation that the networks get."""

import importlib.util
import random
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from tqdm import tqdm

from fairseq_xlnmt.corpus.data_folder import DataFolder
from fairseq_xlnmt.corpus.lines import read_text_lines
from fairseq_xlnmt.errors import UserError
from fairseq_xlnmt.files import replacing_folder, write_json
from fairseq_xlnmt.metrics.measure import Measure, references_by_sentence
from fairseq_xlnmt.metrics.sacre import bleu
from fairseq_xlnmt.smt.alignment import MAX_TOKENS, training_pairs
from fairseq_xlnmt.smt.decoder import FEATURES, PhraseDecoder
from fairseq_xlnmt.smt.system import CONFIG, FORMAT_VERSION
from fairseq_xlnmt.smt.tables import write_language_model, write_translation_model
from fairseq_xlnmt.text.pipeline import Pipeline
from fairseq_xlnmt.text.translation import prepare_source


@dataclass(frozen=True)
class SmtOptions:
    lm_order: int = 3
    max_jump: int = 2  # source tokens that the decoder may skip
    max_pairs: int | None = None
    tune_rounds: int = 2
    tune_sentences: int = 300

    def check(self) -> None:
        limits = {"lm_order": (1, 9), "max_jump": (0, 20), "tune_rounds": (0, 50)}
        for name, value in asdict(self).items():
            least, most = limits.get(name, (1, 10**9))
            if value is not None and not least <= value <= most:
                raise UserError(f"--{name.replace('_', '-')} must be from {least} to {most:,}, not {value}")


def train_smt(
    data_path: Path, out: Path, options: SmtOptions | None = None, lm_texts: Sequence[Path] = ()
) -> dict[str, Any]:
    """Write a system to `out` and return its settings. `lm_texts` is more target text for the language model."""
    options = options or SmtOptions()
    options.check()
    if importlib.util.find_spec("scipy") is None:
        raise UserError("tuning the phrase-based baseline needs SciPy; run: pip install 'fairseq_xlnmt[smt]'")
    data = DataFolder.open(data_path)
    if len(data.directions) > 1:
        raise UserError(f"{data_path} has several directions and this system learns one; prepare with --src and --tgt")
    pipeline = Pipeline.load(data.pipeline_path)
    language = data.directions[0][1]
    codec = pipeline.codec(language)
    with replacing_folder(out, CONFIG) as draft, tqdm(total=4, unit="step", disable=None) as progress:
        pairs = training_pairs(data, options.max_pairs)
        if not pairs:
            raise UserError(f"{data_path} has no pair of at most {MAX_TOKENS} tokens a side; split it into sentences")
        progress.update()
        extra = (prepare_source(line, codec) for path in lm_texts for line in read_text_lines(path, [language]))
        sentences = [target for _, target in pairs] + [codec.pieces(line.masked.text) for line in extra if line.ids]
        write_language_model(sentences, options.lm_order, draft)
        progress.update()
        write_translation_model(pairs, draft)
        progress.update()
        weights, score = _tune(PhraseDecoder(draft, options.max_jump), data, pipeline, options)
        progress.update()
        pipeline.save(draft / "pipeline", portable=True)
        results = {"pairs": len(pairs), "tuning_bleu": score, "weights": dict(zip(FEATURES, weights, strict=True))}
        config = {"format": "xlnmt-smt", "format_version": FORMAT_VERSION, **asdict(options), **results}
        write_json(draft / CONFIG, config)
    return config


def _tune(decoder: PhraseDecoder, data: DataFolder, pipeline: Pipeline, options: SmtOptions) -> tuple[list, float]:
    from fairseq_xlnmt.smt.tuning import tune

    direction = data.directions[0]
    source_codec, target_codec = map(pipeline.codec, direction)
    prepared = [prepare_source(line, source_codec) for line in data.sources("valid", direction)]
    rows = zip(prepared, references_by_sentence(data.references("valid", direction)), strict=True)
    usable = [(source, references) for source, references in rows if 0 < len(source.ids) <= MAX_TOKENS]
    if not usable:
        raise UserError(f"{data.path} has no validation sentence of at most {MAX_TOKENS} tokens to tune on; add some")
    sources, references = zip(*random.Random(1).sample(usable, min(len(usable), options.tune_sentences)), strict=True)

    def measure(ranks: list[list[list[str]]]) -> Measure:
        texts = [
            [
                line.masked.restore(target_codec.decode_pieces(tokens))
                for line, tokens in zip(sources, rank, strict=True)
            ]
            for rank in ranks
        ]
        return bleu(texts, references, direction[1])[0]

    return tune(decoder, [source_codec.pieces(source.masked.text) for source in sources], measure, options.tune_rounds)
