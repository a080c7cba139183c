"""Reading a Hugging Face encoder's tokenizer, and naming its pieces as ours are named."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fairseq_xlnmt.errors import UserError
from fairseq_xlnmt.text.codec import BYTES, WORD_START, escape

if TYPE_CHECKING:
    from tokenizers import Tokenizer


@dataclass
class PretrainedVocabulary:
    """How the source dictionary maps onto a pretrained encoder's own embedding table."""

    name: str  # a hub id, or the absolute path of a folder
    ids: list[int]  # fairseq id -> the encoder's id, or -1 for a piece that the encoder lacks
    prefix_ids: list[int]  # the encoder's ids of the special tokens that it expects before a sentence
    suffix_ids: list[int]  # and after it
    max_length: int  # positions that the encoder has, those special tokens included


def load_tokenizer(name: str) -> tuple[Any, Any]:
    """transformers' tokenizer and configuration for an encoder. No code that comes with it is run."""
    from transformers import AutoConfig, AutoTokenizer

    try:
        config = AutoConfig.from_pretrained(name, trust_remote_code=False)
        tokenizer = AutoTokenizer.from_pretrained(name, config=config, trust_remote_code=False)
    except Exception as error:  # the hub client, transformers and tokenizers share no narrower class
        cause = str(error).strip().partition("\n")[0][:200]
        raise UserError(
            f"cannot load the encoder {name!r} ({cause}); check the name and the network, "
            "or give a folder that holds the model and its tokenizer"
        ) from error
    # Given a folder without tokenizer files, transformers makes up a tokenizer of special tokens alone.
    if not hasattr(tokenizer, "backend_tokenizer") or len(tokenizer) <= len(tokenizer.all_special_ids):
        raise UserError(f"the encoder {name!r} has no usable tokenizer; choose one that comes with a tokenizer.json")
    return tokenizer, config


def read_encoder(name: str) -> tuple["Tokenizer", dict[str, int], PretrainedVocabulary]:
    """An encoder's tokenizer, its id for each of its pieces in our spelling, and a description with no `ids` yet."""
    wrapper, config = load_tokenizer(name)
    tokenizer = wrapper.backend_tokenizer
    tokenizer.no_padding()
    tokenizer.no_truncation()
    probe = tokenizer.encode("a")
    inside = [position for position, sequence in enumerate(probe.sequence_ids) if sequence is not None]
    positions = getattr(config, "max_position_embeddings", -1)  # XLNet, which has no limit, reports -1
    # RoBERTa's family numbers positions from just above the padding id.
    unused = config.pad_token_id + 1 if "roberta" in config.model_type or config.model_type == "camembert" else 0
    max_length = min(wrapper.model_max_length, positions - unused if positions > 0 else 1024)
    name = str(Path(name).resolve()) if Path(name).is_dir() else name  # training may start in another folder
    vocabulary = PretrainedVocabulary(name, [], probe.ids[: inside[0]], probe.ids[inside[-1] + 1 :], int(max_length))
    return tokenizer, _named_pieces(tokenizer, set(wrapper.all_special_ids)), vocabulary


def _named_pieces(tokenizer: "Tokenizer", special_ids: set[int]) -> dict[str, int]:
    settings = json.loads(tokenizer.to_str())
    continuation = settings["model"].get("continuing_subword_prefix")
    byte_level = "ByteLevel" in json.dumps(settings["pre_tokenizer"])
    pieces: dict[str, int] = {}
    for token, index in sorted(tokenizer.get_vocab().items(), key=lambda item: item[1]):
        if byte_level:
            symbol = _byte_level_symbol(token)
        elif continuation and token.startswith(continuation):
            symbol = escape(token.removeprefix(continuation))
        elif continuation:
            symbol = WORD_START + escape(token)
        else:
            symbol = WORD_START.join(map(escape, token.split(WORD_START)))
        if index not in special_ids and symbol.split() == [symbol]:
            pieces.setdefault(symbol, index)
    return pieces


# Byte-level BPE writes a printable byte as itself, and the others as the characters from U+0100 on.
_PRINTABLE = [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)]
_BYTE_OF = {chr(byte): byte for byte in _PRINTABLE} | {
    chr(0x100 + rank): byte for rank, byte in enumerate(sorted(set(range(0x100)) - set(_PRINTABLE)))
}


def _byte_level_symbol(token: str) -> str:
    raw = bytes(_BYTE_OF[character] for character in token) if _BYTE_OF.keys() >= set(token) else token.encode()
    try:
        return escape(raw.decode()).replace(" ", WORD_START)
    except UnicodeDecodeError:  # the piece holds part of a character
        return "".join(BYTES[byte] for byte in raw)
