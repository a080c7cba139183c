"""A fairseq dictionary that prints plain text, so that fairseq's own commands do."""

from typing import Any

from fairseq.data import Dictionary
from torch import Tensor

from fairseq_xlnmt.text.pipeline import Codec


class TextDictionary(Dictionary):
    codec: Codec

    def string(self, tensor: Tensor, *args: Any, **kwargs: Any) -> str:
        if tensor.dim() == 2:
            return "\n".join(map(self.string, tensor))
        text = getattr(tensor, "text", None)
        return self.codec.decode(tensor.tolist()) if text is None else text


def with_text(tokens: Tensor, text: str) -> Tensor:
    """Tokens that print as `text`: a finished translation holds placeholders and words that its tokens do not.

    fairseq converts tokens to int32 on the CPU before it prints them, which returns this very tensor.
    """
    tokens = tokens.int().cpu()
    tokens.text = text  # type: ignore[attr-defined]
    return tokens
