"""The default vocabulary: SentencePiece BPE that changes no character and has no unknown one."""

import io
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Self

from fairseq_xlnmt.errors import UserError
from fairseq_xlnmt.text.codec import BACKTRANSLATED, BOS, BYTES, EOS, MASKS, PAD, RESERVED, SPECIALS, UNK, Codec, escape
from fairseq_xlnmt.text.languages import normalize

_MODEL_FILE = "sentencepiece.model"


def fitted_size(lines_per_language: float, num_languages: int) -> int:
    """4,000 pieces a language from 20,000 to 100,000 lines, and growing as the square root outside that range."""
    scale = min(lines_per_language / 20_000, max(1, lines_per_language / 100_000)) ** 0.5
    # Languages share more pieces the more there are.
    return min(32_000, round(4000 * scale * min(num_languages, 1 + num_languages / 2)))


def affordable_merges(num_characters: int) -> int:
    """A small text cannot teach a model many pieces: 60 merges for 30,000 characters, and 4,000 for a million."""
    return max(50, round((num_characters / 1000) ** 1.2))


class SentencePieceCodec(Codec):
    kind = "sentencepiece"

    def __init__(self, model: bytes) -> None:
        import sentencepiece

        self._model = model
        self._processor = sentencepiece.SentencePieceProcessor(model_proto=model)
        self.symbols = self._processor.id_to_piece(list(range(len(self._processor))))

    @classmethod
    def learn(cls, lines: Sequence[str], size: int, *, exact: bool = False) -> Self:
        """Learn `size` pieces: unless it is `exact`, more beside a large alphabet and fewer for a small text."""
        import sentencepiece

        lines = [escape(line) for line in lines]
        least = len(RESERVED) + len(BYTES) + len(set().union(*lines, " "))
        if exact and size < least:
            raise UserError(f"a vocabulary of {size} cannot hold this corpus's characters; ask for {least} or more")
        if not exact:
            size = least + min(max(size - least, size // 2), affordable_merges(sum(map(len, lines))))
        model = io.BytesIO()
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter(lines),
            model_writer=model,
            model_type="bpe",
            vocab_size=size,
            hard_vocab_limit=False,
            normalization_rule_name="identity",
            byte_fallback=True,
            # The rarest characters are left to the byte pieces, which would otherwise never be trained.
            character_coverage=0.9999,
            bos_id=BOS,
            pad_id=PAD,
            eos_id=EOS,
            unk_id=UNK,
            control_symbols=[SPECIALS[BACKTRANSLATED]],
            user_defined_symbols=MASKS,
            max_sentence_length=1 << 16,
            num_threads=1,
            minloglevel=2,
        )
        return cls(model.getvalue())

    def encode(self, line: str) -> list[int]:
        return self._processor.encode(escape(normalize(line)))

    def encode_batch(self, lines: Iterable[str]) -> list[list[int]]:
        return self._processor.encode([escape(normalize(line)) for line in lines], num_threads=1)

    def save(self, folder: Path) -> None:
        (folder / _MODEL_FILE).write_bytes(self._model)

    @classmethod
    def load(cls, folder: Path) -> Self:
        return cls((folder / _MODEL_FILE).read_bytes())
