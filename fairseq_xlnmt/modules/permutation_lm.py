"""What permutation language modelling needs from transformers: an XLNet, its tokenizer, and batches."""

import io
from collections.abc import Sequence
from itertools import chain
from typing import Any

import numpy as np
import sentencepiece
import tokenizers
import torch
import transformers
from torch import Tensor

from fairseq_xlnmt.errors import UserError
from fairseq_xlnmt.text.codec import WORD_START, escape, unescape
from fairseq_xlnmt.text.sentencepiece_codec import fitted_size

BLOCK_TOKENS = 64
_SPECIAL_TOKENS = {
    "unk_token": "<unk>",
    "bos_token": "<s>",
    "eos_token": "</s>",
    "cls_token": "<cls>",
    "sep_token": "<sep>",
    "pad_token": "<pad>",
    "mask_token": "<mask>",
}

transformers.logging.set_verbosity_error()
transformers.logging.disable_progress_bar()


def learn_tokenizer(lines: Sequence[str], size: int | None) -> Any:
    """A unigram tokenizer with XLNet's special tokens.

    It is not an `XLNetTokenizer`, since that class strips variation selectors and accents and splits at U+202F.
    """
    sample = [escape(line) for line in lines[:: 1 + len(lines) // 400_000]]
    least = len(_SPECIAL_TOKENS) + len(set().union(*sample, " "))
    if size and size < least:
        raise UserError(f"a vocabulary of {size} cannot hold this text's characters; ask for {least} or more")
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(sample),
        model_writer=model,
        vocab_size=size or least + max(200, fitted_size(len(lines), 1)),
        hard_vocab_limit=False,
        normalization_rule_name="identity",
        character_coverage=1.0,
        control_symbols=list(_SPECIAL_TOKENS.values())[3:],
        max_sentence_length=1 << 16,
        num_threads=1,
        minloglevel=2,
    )
    learnt = sentencepiece.SentencePieceProcessor(model_proto=model.getvalue())
    scores = {unescape(learnt.id_to_piece(index)): learnt.get_score(index) for index in range(len(learnt))}
    backend = tokenizers.Tokenizer(tokenizers.models.Unigram([item for item in scores.items() if item[0]], unk_id=0))
    backend.normalizer = tokenizers.normalizers.NFC()
    backend.pre_tokenizer = tokenizers.pre_tokenizers.Metaspace(WORD_START)
    backend.decoder = tokenizers.decoders.Metaspace(WORD_START)
    backend.post_processor = tokenizers.processors.TemplateProcessing(
        single="$A <sep> <cls>:2",
        pair="$A <sep> $B:1 <sep>:1 <cls>:2",
        special_tokens=[(token, backend.token_to_id(token)) for token in ("<sep>", "<cls>")],
    )
    return transformers.PreTrainedTokenizerFast(tokenizer_object=backend, **_SPECIAL_TOKENS)


def new_xlnet(tokenizer: Any, layers: int, width: int, heads: int) -> Any:
    config = transformers.XLNetConfig(
        vocab_size=len(tokenizer),
        d_model=width,
        n_layer=layers,
        n_head=heads,
        d_inner=4 * width,
        pad_token_id=tokenizer.pad_token_id,
        use_mems_eval=False,
    )
    return transformers.XLNetLMHeadModel(config)


def load_xlnet(name: str) -> Any:
    model_type = transformers.AutoConfig.from_pretrained(name, trust_remote_code=False).model_type
    if model_type != "xlnet":
        raise UserError(f"{name} is a {model_type} model, and only an XLNet can be continued; drop --from")
    try:
        return transformers.XLNetLMHeadModel.from_pretrained(name, dtype=torch.float32)
    except Exception as error:  # the hub client, safetensors and torch share no narrower class
        raise UserError(f"cannot load the weights of {name} ({str(error)[:200]}); give a complete folder") from error


def pack_blocks(lines: Sequence[str], tokenizer: Any) -> np.ndarray:
    """The lines end to end, each with its closing special tokens, cut into (blocks, BLOCK_TOKENS)."""
    chunks = (list(lines[start : start + 5000]) for start in range(0, len(lines), 5000))
    encoded = (ids for chunk in chunks for ids in tokenizer(chunk, split_special_tokens=True)["input_ids"])
    stream = np.fromiter(chain.from_iterable(encoded), np.int32)
    return stream[: len(stream) - len(stream) % BLOCK_TOKENS].reshape(-1, BLOCK_TOKENS)


def permutation_batch(blocks: np.ndarray, tokenizer: Any) -> dict[str, Tensor]:
    """The arguments of `XLNetLMHeadModel`, for predicting a sixth of the tokens in a random order."""
    tokens = torch.from_numpy(blocks).long()  # (batch, length)
    collator = transformers.DataCollatorForPermutationLanguageModeling(tokenizer)
    batch = collator(list(tokens))
    predicted = batch["labels"] >= 0
    # The collator hides predicted tokens behind <mask>, but in XLNet a prediction sees those before it in the order.
    # With the real tokens back, special tokens must not see them either: everyone sees those, so answers would leak.
    hidden = batch["perm_mask"].bool() | (~predicted[:, :, None] & predicted[:, None, :])  # True: row cannot see column
    # The collator asks for logits at every position; the predicted ones alone are a fraction of the work.
    positions = predicted.argsort(dim=1, descending=True, stable=True)[:, : max(1, int(predicted.sum(dim=1).max()))]
    return {
        "input_ids": tokens,
        "perm_mask": hidden.float(),
        "target_mapping": torch.nn.functional.one_hot(positions, tokens.size(1)).float(),  # (batch, predicted, length)
        "labels": batch["labels"].gather(1, positions),
    }
