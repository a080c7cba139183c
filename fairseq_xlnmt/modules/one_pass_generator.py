"""One-pass decoding behind the interface of fairseq's generators, with a length beam and optional reranking."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from fairseq.data.data_utils import collate_tokens
from torch import Tensor

from fairseq_xlnmt.errors import UserError
from fairseq_xlnmt.modules.language_tags import TaggedEncoder
from fairseq_xlnmt.modules.one_pass_decoder import OnePassDecoder
from fairseq_xlnmt.modules.one_pass_search import Candidate, candidate_lengths, rank, read_ctc_slots, read_slots

# Logits are computed for this many slots at a time, so that their memory does not grow with batch and beam.
SLOTS_AT_ONCE = 512


def is_one_pass(model: Any) -> bool:
    return isinstance(model.decoder, OnePassDecoder)


class OnePassGenerator:
    """`models` are a one-pass model and, optionally, an autoregressive one whose scores then rank the candidates."""

    def __init__(self, models: Sequence[Any], beam: int = 1, max_len_a: float = 2, max_len_b: int = 10) -> None:
        if [is_one_pass(model) for model in models] not in ([True], [True, False]):
            raise UserError("give one GLAT model, optionally followed by one autoregressive model that reranks")
        if beam < 1:
            raise UserError(f"the length beam must be at least 1, not {beam}")
        self.model, self.reranker = models[0], models[1] if len(models) > 1 else None
        self.beam, self.max_len_a, self.max_len_b = beam, max_len_a, max_len_b
        self.longest = min(model.max_decoder_positions() for model in models) - 1
        self.pad, self.eos = self.model.pad, self.model.eos

    @torch.no_grad()
    def generate(
        self, models: Any, sample: dict[str, Any], prefix_tokens: Any = None, constraints: Any = None
    ) -> list[list[dict[str, Any]]]:
        if prefix_tokens is not None or constraints is not None:
            raise UserError("a one-pass model cannot follow --prefix-size or --constraints; drop the flag")
        source = {name: sample["net_input"][name] for name in ("src_tokens", "src_lengths", "src_lang", "tgt_lang")}
        found = self._search(source)
        if self.reranker is not None:
            found = self._rerank(self.reranker, source, found)
        return [[self._as_hypothesis(candidate) for candidate in candidates] for candidates in found]

    def _search(self, source: dict[str, Tensor]) -> list[list[Candidate]]:
        source_lengths = source["src_lengths"].cpu().numpy()  # with EOS
        limits = np.minimum(self.max_len_a * source_lengths + self.max_len_b, self.longest).astype(int)
        limits[source_lengths == 1] = 0
        encoder_out = self.model.encoder(**source)
        num_slots = self.model.predict_slots(encoder_out)
        if self.model.ctc:
            rows = self._fill(encoder_out, num_slots)
            return [rank(read_ctc_slots(*row, self.beam, limit)) for row, limit in zip(rows, limits, strict=True)]
        lengths = candidate_lengths(num_slots.cpu().numpy(), self.beam, limits)
        if self.beam > 1:
            owners = torch.arange(len(lengths), device=num_slots.device).repeat_interleave(self.beam)
            encoder_out = self.model.encoder.reorder_encoder_out(encoder_out, owners)
        rows = self._fill(encoder_out, torch.from_numpy(lengths).flatten().to(num_slots))
        candidates = [read_slots(words, scores) for words, scores, _ in rows]
        return [rank(candidates[start : start + self.beam]) for start in range(0, len(candidates), self.beam)]

    def _fill(self, encoder_out: Any, num_slots: Tensor) -> list[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """The model's `best_words` for each canvas, without padding."""
        canvas = self.model.empty_canvas(num_slots)
        states = self.model.decoder.extract_features(canvas, encoder_out)[canvas.ne(self.pad)]  # slots x width
        project = self.model.decoder.output_projection
        parts = [self.model.best_words(project(part)) for part in states.split(SLOTS_AT_ONCE)]
        starts = num_slots.cumsum(dim=0)[:-1].tolist()
        columns = [np.split(torch.cat(column).cpu().numpy(), starts) for column in zip(*parts, strict=True)]
        return list(zip(*columns, strict=True))

    def _rerank(self, reranker: Any, source: dict[str, Tensor], found: list[list[Candidate]]) -> list[list[Candidate]]:
        encoder, tokens = reranker.encoder, source["src_tokens"]
        encoder_out = (
            encoder(**source) if isinstance(encoder, TaggedEncoder) else encoder(tokens, source["src_lengths"])
        )
        flat = [(owner, candidate) for owner, candidates in enumerate(found) for candidate in candidates]
        size = max(self.beam, SLOTS_AT_ONCE // tokens.size(1))
        rescored: list[list[Candidate]] = [[] for _ in found]
        for start in range(0, len(flat), size):
            owners, candidates = zip(*flat[start : start + size], strict=True)
            sentences = list(map(self._tokens, candidates))
            previous = collate_tokens(sentences, self.pad, self.eos, move_eos_to_beginning=True).to(tokens)
            logits = reranker.decoder(previous, encoder.reorder_encoder_out(encoder_out, tokens.new_tensor(owners)))[0]
            for owner, candidate, sentence, row in zip(owners, candidates, sentences, logits, strict=True):
                scores = row.float().log_softmax(dim=-1)[torch.arange(len(sentence)), sentence].cpu().numpy()
                rescored[owner].append(Candidate(candidate.ids, scores, float(scores.mean())))
        return [rank(candidates) for candidates in rescored]

    def _tokens(self, candidate: Candidate) -> Tensor:
        return torch.from_numpy(np.append(candidate.ids, self.eos))

    def _as_hypothesis(self, candidate: Candidate) -> dict[str, Any]:
        return {
            "tokens": self._tokens(candidate),
            "score": candidate.score,
            "positional_scores": torch.from_numpy(candidate.token_scores),
            "attention": None,
            "alignment": None,
            "steps": 1,
        }
