"""For every architecture, the engine gives fairseq's own output, whatever shares a sentence's batch."""

import onnx
import pytest

from fairseq_xlnmt.runtime.search_options import SearchOptions

LIMITS = {"max_len_a": 0.5, "max_len_b": 4}


@pytest.mark.parametrize(("beam", "lenpen"), [(1, 1.0), (4, 0.6)])
def test_float32_gives_fairseqs_hypotheses_scores_and_alignments(workshop, name, beam, lenpen):
    sources, options = workshop.sources(name), SearchOptions(beam, nbest=beam, lenpen=lenpen, **LIMITS)
    for direction in workshop.directions(name):
        expected = workshop.reference(name).search(sources, direction, options)
        found = workshop.engine(name, "float32").search(sources, direction, options)
        for ours, theirs in zip(found, expected, strict=True):
            assert [(each.ids, each.alignment) for each in ours] == [(each.ids, each.alignment) for each in theirs]
            assert [each.score for each in ours] == pytest.approx([each.score for each in theirs], abs=1e-4)


@pytest.mark.parametrize("beam", [1, 4])
def test_int8_is_the_same_to_the_last_bit_alone_and_in_a_batch(workshop, name, beam):
    engine, direction = workshop.engine(name, "int8"), workshop.directions(name)[0]
    sources, options = workshop.sources(name, [*range(1, 20), 31, 32] * 2), SearchOptions(beam, nbest=beam, **LIMITS)
    alone = [engine.search([source], direction, options)[0] for source in sources]
    assert engine.search(sources, direction, options) == alone


def test_int8_scores_stay_close_to_float32(workshop, name):
    arguments = workshop.sources(name), workshop.directions(name)[0], SearchOptions(4, **LIMITS)
    rounded, exact = (workshop.engine(name, precision).search(*arguments) for precision in ("int8", "float32"))
    # Untrained models are full of near ties, so some translations differ.
    same = [(ours, theirs) for (ours,), (theirs,) in zip(rounded, exact, strict=True) if ours.ids == theirs.ids]
    assert len(same) >= 3
    assert all(0 < abs(ours.score - theirs.score) < 0.02 * (1 - theirs.score) for ours, theirs in same)


@pytest.mark.parametrize("graph", ["encoder", "decoder"])
def test_no_product_with_a_weight_is_left_in_float32(workshop, name, graph):
    workshop.engine(name, "int8")
    graph = onnx.load(workshop.folder / f"{name}-int8" / "engine" / f"{graph}.onnx").graph
    varying = {tensor.name for tensor in graph.input}
    for node in graph.node:
        if node.op_type in ("MatMul", "Gemm", "Einsum") and b"i,d->id" not in node.SerializeToString():
            assert varying.issuperset(node.input), node.name
        if not varying.isdisjoint(node.input):
            varying.update(node.output)
