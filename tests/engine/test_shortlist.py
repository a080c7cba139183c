"""What export learns from the data: the shortlist and the fixed scales."""

import random
from itertools import product

import numpy as np
import onnx
import pytest

from fairseq_xlnmt.files import read_lines, write_lines
from fairseq_xlnmt.runtime.onnx_engine import OnnxEngine
from fairseq_xlnmt.runtime.onnx_engine.export import export_engine
from fairseq_xlnmt.runtime.onnx_engine.export.shortlists import learn_shortlist
from fairseq_xlnmt.runtime.search_options import SearchOptions
from fairseq_xlnmt.text.codec import BYTES, RESERVED
from fairseq_xlnmt.text.learning import PipelineOptions
from fairseq_xlnmt.text.pipeline import Pipeline
from fairseq_xlnmt.workflows.prepare import prepare

DIRECTION = ("en", "de")
# A word translates to itself in capitals.
WORDS = ["".join(letters) for letters in product("abcdefghijklmnopqr", repeat=3)]
SIZES = "--encoder-embed-dim 32 --decoder-embed-dim 32 " + " ".join(
    f"--{side}-layers 1 --{side}-ffn-embed-dim 32 --{side}-attention-heads 2" for side in ("encoder", "decoder")
)
FLAGS = {
    "transformer": f"--arch transformer {SIZES}",
    "rnnsearch": "--arch rnnsearch --embed-dim 16 --hidden-dim 16 --maxout-dim 16 --initialization scaled",
    "glat": f"--task multilingual --arch glat {SIZES} --max-target-positions 12",
    "ctc": f"--task multilingual --arch glat --ctc {SIZES}",
}


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder, generator = tmp_path_factory.mktemp("capitals"), random.Random(1)
    lines = [" ".join(generator.sample(WORDS, generator.randint(3, 6))) for _ in range(6000)]
    write_lines(folder / "train.en", lines)
    write_lines(folder / "train.de", map(str.upper, lines))
    prepare([DIRECTION], [folder / "train"], folder / "data", options=PipelineOptions(segmentation="word"))
    return folder / "data"


@pytest.fixture(scope="module")
def sources(data):
    codec, generator = Pipeline.load(data / "pipeline").codec("en"), random.Random(2)
    return [codec.encode(" ".join(generator.sample(WORDS, length))) for length in [*range(1, 12)] * 2]


@pytest.fixture(scope="module", params=FLAGS)
def folders(request, workshop, data, tmp_path_factory):
    """One model exported with the data, and in float32."""
    folder, built = tmp_path_factory.mktemp("engines"), workshop.build(data, FLAGS[request.param])
    built[1].decoder.output_projection.weight.data[2] *= 3  # so that sentences end at different steps
    if (bias := built[1].decoder.output_projection.bias) is not None:
        bias.data.normal_()
    export_engine(*built, folder / "learned", data)
    export_engine(*built, folder / "float32", precision="float32")
    return folder / "learned", folder / "float32"


def test_a_token_calls_for_its_translation_its_spelling_and_little_else(data):
    source, target = (Pipeline.load(data / "pipeline").codec(language) for language in DIRECTION)
    source_symbols, target_symbols = (
        [*source.symbols, "▁Köln", BYTES[200]],
        [*target.symbols, *BYTES, "▁K", "öl", "Köln", "▁Kiel"],
    )
    tables = learn_shortlist(data, [DIRECTION], source_symbols, target_symbols)

    def allowed(symbol):
        start, end = tables["de.starts"][source_symbols.index(symbol) :][:2]
        return {target_symbols[word] for word in [*np.flatnonzero(tables["de.always"]), *tables["de.words"][start:end]]}

    for symbol in source.symbols[len(RESERVED) :: 20]:
        assert symbol.upper() in allowed(symbol)
        assert len(allowed(symbol)) < len(target_symbols) / 2
    assert allowed("▁Köln") >= {*RESERVED, "▁K", "öl", "Köln"}
    assert BYTES[200] in allowed(BYTES[200])
    assert "▁Kiel" not in allowed("▁Köln")


@pytest.mark.parametrize("beam", [1, 3])
def test_a_sentence_uses_its_own_shortlist_whatever_shares_its_batch(folders, sources, beam):
    engine, options = OnnxEngine(folders[0], threads=1), SearchOptions(beam, max_len_a=1, max_len_b=2)
    for source, (together,) in zip(sources, engine.search(sources, DIRECTION, options), strict=True):
        ((alone,),) = engine.search([source], DIRECTION, options)
        assert (together.ids, together.score) == (alone.ids, pytest.approx(alone.score, abs=1e-5))
        assert engine.shortlist.allowed([source], "de")[0, together.ids].all()


def test_a_sentence_of_rare_tokens_may_use_every_word_of_training(folders, data):
    shortlist, pipeline = OnnxEngine(folders[0]).shortlist, Pipeline.load(data / "pipeline")
    usual, unusual = (pipeline.codec("en").encode(" ".join(WORDS[:length])) for length in (3, 20))
    narrow, wide = shortlist.allowed([usual, unusual], "de")
    assert narrow.sum() < len(narrow) / 2
    assert wide[
        [index for ids in pipeline.codec("de").encode_batch(read_lines(data / "text/train.en-de.de")) for index in ids]
    ].all()


def test_with_every_word_allowed_it_is_the_same_model_at_fixed_scales(folders, sources):
    learned, exact = map(OnnxEngine, folders)
    learned.shortlist.tables["de.always"][:] = learned.shortlist.tables["de.seen"][:] = True
    arguments = sources, DIRECTION, SearchOptions(3, max_len_a=0, max_len_b=3)
    pairs = zip(learned.search(*arguments), exact.search(*arguments), strict=True)
    same = [(ours.score, theirs.score) for (ours,), (theirs,) in pairs if ours.ids == theirs.ids]
    assert len(same) >= len(sources) // 3
    assert [ours for ours, _ in same] == pytest.approx([theirs for _, theirs in same], rel=0.02, abs=0.02)
    assert any(tensor.name.endswith(".fixed") for tensor in onnx.load(folders[0] / "decoder.onnx").graph.initializer)
