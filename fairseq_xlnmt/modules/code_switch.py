"""Code-switch back-translation (Song et al. 2022): the model rewrites part of a target into other languages."""

from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from fairseq_xlnmt.modules.glancing import choose_randomly, share_of
from fairseq_xlnmt.modules.one_pass_decoder import HIDDEN

MASKED_SHARES = (0.1, 0.2, 0.3, 0.4, 0.5)


class Layout(NamedTuple):
    """Where a batch of targets lies in the decoder's slots. Both are (batch, slots)."""

    tokens: Tensor  # what each slot should hold
    owners: Tensor  # the target token that it spells, counted from 1; 0 for BOS, EOS, blanks and padding


class Switched(NamedTuple):
    """Code-switched targets. All are (batch, target)."""

    tokens: Tensor
    tags: Tensor
    rewritten: Tensor  # True where the token is the model's and the tag is new


def switch_schedule(progress: float, num_other_languages: int) -> tuple[float, int]:
    """The share of tokens to rewrite and the number of languages to mix, for `progress` from 0 to 1."""

    def step(num_steps: int) -> int:
        return min(int(progress * num_steps), num_steps - 1)

    return MASKED_SHARES[step(len(MASKED_SHARES))], 1 + step(num_other_languages)


@torch.no_grad()
def code_switch(model: Any, sample: dict[str, Any], layout: Layout, progress: float, output_only: bool) -> Switched:
    """Rewrite the targets of a batch of one direction. With `output_only`, new tags enter after the last layer only."""
    source, target = sample["net_input"], sample["target"]
    pair = (source["src_lang"][0], source["tgt_lang"][0])
    languages = torch.arange(model.args.num_languages, device=target.device)
    others = languages[languages.ne(pair[0]) & languages.ne(pair[1])]
    share, num_mixed = switch_schedule(progress, len(others))

    words = target.ne(model.pad) & target.ne(model.eos)
    rewritten = choose_randomly(words, share_of(words.sum(dim=1), share))
    mixed = others[torch.rand(len(target), len(others), device=target.device).argsort(dim=1)]  # an order per sentence
    tags = torch.where(rewritten, mixed.gather(1, torch.randint_like(target, num_mixed)), pair[1])

    hidden = F.pad(rewritten, (1, 0)).gather(1, layout.owners)
    slot_tags = F.pad(tags, (1, 0), value=int(pair[1])).gather(1, layout.owners)
    was_training = model.training
    model.eval()
    encoder_out = model.encoder(source["src_tokens"], None, source["src_lang"], source["tgt_lang"])
    canvas = layout.tokens.masked_fill(hidden, HIDDEN)
    states = model.decoder.extract_features(canvas, encoder_out, None if output_only else slot_tags, slot_tags)
    model.train(was_training)
    # CTC may spell one token over several slots; the first speaks for them all.
    first = hidden & layout.owners.ne(F.pad(layout.owners, (1, -1)))
    new_words, _, _ = model.best_words(model.decoder.output_projection(states[first]))
    return Switched(target.masked_scatter(rewritten, new_words), tags, rewritten)
