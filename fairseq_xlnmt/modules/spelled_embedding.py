"""Source embeddings that are tied to the target's although the two sides have different vocabularies."""

import torch
from fairseq.data import Dictionary
from torch import Tensor, nn
from torch.nn import functional

from fairseq_xlnmt.text.codec import WORD_START

MAX_PARTS = 3


def spell(piece: str, dictionary: Dictionary) -> list[int]:
    """The dictionary's pieces that spell the start of `piece`, longest first; none if a character is missing."""
    bare = piece.removeprefix(WORD_START)
    if len(bare) == 1 and not bare.isalnum() and bare in dictionary:
        return [dictionary.index(bare)]  # BERT takes every punctuation mark for the start of a word
    parts: list[int] = []
    while piece and len(parts) < MAX_PARTS:
        length = next((end for end in range(len(piece), 0, -1) if piece[:end] in dictionary), 0)
        if not length:
            return []
        parts.append(dictionary.index(piece[:length]))
        piece = piece[length:]
    return parts


class SpelledEmbedding(nn.Module):
    """A source piece's own vector, if training uses the piece, plus those of the target pieces that spell it.

    A shared vocabulary makes names and numbers easy to copy. This gives the same to a pretrained encoder's pieces.
    """

    own_rows: Tensor
    spellings: Tensor

    def __init__(self, source: Dictionary, target: Dictionary, target_embedding: nn.Embedding, num_own: int) -> None:
        super().__init__()
        self.embedding_dim, self.padding_idx = target_embedding.embedding_dim, source.pad()
        self.target_embedding = target_embedding
        self.own = nn.Embedding(num_own + 1, self.embedding_dim, padding_idx=0)
        nn.init.normal_(self.own.weight[1:], std=self.embedding_dim**-0.5)
        self.register_buffer("own_rows", torch.zeros(len(source), dtype=torch.long))  # 0 stands for none
        self.register_buffer("spellings", torch.full((len(source), MAX_PARTS), target.pad()))

    def learn_spellings(self, source: Dictionary, target: Dictionary) -> None:
        used = torch.tensor(source.count) > 0
        self.own_rows.copy_(used.cumsum(0) * used)
        spellings = (spell(piece, target) for piece in source.symbols)
        self.spellings.copy_(torch.tensor([parts + [target.pad()] * (MAX_PARTS - len(parts)) for parts in spellings]))

    def forward(self, tokens: Tensor) -> Tensor:
        """(batch, source) -> (batch, source, width)"""
        parts = self.spellings[tokens]  # (batch, source, parts)
        present = parts.ne(self.padding_idx).unsqueeze(-1).to(self.own.weight.dtype)
        spelled = (self.target_embedding(parts) * functional.normalize(present, dim=2, eps=1)).sum(dim=2)
        # A piece that has a spelling starts out as little more than that.
        return spelled + self.own(self.own_rows[tokens]) * (1 - 0.75 * present[:, :, 0])
