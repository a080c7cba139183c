"""Building a `PretrainedEncoder`: from its published weights for a new run, from its saved settings otherwise."""

import json
from argparse import Namespace
from typing import Any

import torch
from fairseq.data import Dictionary

from fairseq_xlnmt.errors import UserError
from fairseq_xlnmt.modules.pretrained_encoder import AdjustedEmbedding, PretrainedEncoder
from fairseq_xlnmt.text.pretrained import load_tokenizer


def build_pretrained_encoder(args: Namespace, task: Any) -> PretrainedEncoder:
    """A new run writes all that is needed to rebuild the encoder onto `args`, which fairseq saves."""
    dictionary = task.source_dictionary
    if getattr(args, "pretrained_config", None):
        return _assemble(args, _network_from_config(args.pretrained_config), len(dictionary))

    name, ids, prefix_ids, suffix_ids = _vocabulary(args.pretrained_encoder, task)
    network = _load_network(name, args.pretrained_layers, args.untrained_encoder)
    published = network.get_input_embeddings().weight.detach()
    rows = torch.tensor(ids + prefix_ids + suffix_ids)
    if rows.max() >= len(published):
        raise UserError(f"{name} is not the encoder that this data was prepared for; run `xlnmt prepare` with it")
    # Pieces that we added start as different draws from the spread of the published ones.
    table = published[rows]
    table[rows < 0] = published.mean(0) + published.std(0) * torch.randn(int((rows < 0).sum()), published.size(1))
    used = torch.cat([torch.tensor(dictionary.count) > 0, torch.ones(len(prefix_ids + suffix_ids), dtype=torch.bool)])

    config = network.config.to_dict()
    args.pretrained_config = json.dumps({key: value for key, value in config.items() if not key.startswith("_")})
    args.pretrained_prefix_length, args.pretrained_suffix_length = len(prefix_ids), len(suffix_ids)
    args.pretrained_used_pieces = int(used.sum())
    encoder = _assemble(args, network, len(dictionary))
    encoder.embedding.table.weight.copy_(table)
    encoder.embedding.correction_rows.copy_(used.cumsum(0) * used)
    return encoder


def _assemble(args: Namespace, network: Any, num_pieces: int) -> PretrainedEncoder:
    num_prefix, num_suffix = args.pretrained_prefix_length, args.pretrained_suffix_length
    width = network.get_input_embeddings().embedding_dim
    embedding = AdjustedEmbedding(num_pieces + num_prefix + num_suffix, args.pretrained_used_pieces, width)
    network.set_input_embeddings(torch.nn.Embedding(1, width))  # never used: we pass vectors
    if getattr(network, "pooler", None) is not None:
        network.pooler = None
    if not torch.cuda.is_available():
        network.set_attn_implementation("eager")  # see LeanAttention
    return PretrainedEncoder(network, embedding, num_prefix, num_suffix)


def _vocabulary(name: str | None, task: Any) -> tuple[str, list[int], list[int], list[int]]:
    """The encoder's name, its id for each of fairseq's (-1 if none), and its ids before and after a sentence."""
    if task.pipeline is None and name:
        return name, *_match_dictionary(name, task.source_dictionary)
    known = task.pipeline and task.pipeline.encoder
    if not known:
        fix = "run `xlnmt prepare` with --encoder NAME"
        if task.pipeline is None:
            fix += ", or give --pretrained-encoder NAME if the source was split with that encoder's tokenizer"
        raise UserError(f"this architecture needs a pretrained encoder, and {task.cfg.data} has none; {fix}")
    return name or known.name, known.ids, known.prefix_ids, known.suffix_ids


def _match_dictionary(name: str, dictionary: Dictionary) -> tuple[list[int], list[int], list[int]]:
    """For a folder made by fairseq-preprocess, whose symbols have to be the tokenizer's own pieces."""
    tokenizer, _ = load_tokenizer(name)
    known = tokenizer.get_vocab()
    ids = [-1] * dictionary.nspecial + [known.get(symbol, -1) for symbol in dictionary.symbols[dictionary.nspecial :]]
    if sum(count for count, id in zip(dictionary.count, ids, strict=True) if id < 0) > sum(dictionary.count) / 10:
        raise UserError(f"the source was not split with the tokenizer of {name}; run `xlnmt prepare --encoder {name}`")
    wrapped = tokenizer("a", return_special_tokens_mask=True)
    special = wrapped["special_tokens_mask"]
    return ids, wrapped["input_ids"][: special.index(0)], wrapped["input_ids"][len(special) - special[::-1].index(0) :]


def _load_network(name: str, num_layers: int, untrained: bool) -> Any:
    import transformers

    transformers.logging.set_verbosity_error()  # it would list every weight of the layers that we leave out
    transformers.logging.disable_progress_bar()
    try:
        config = transformers.AutoConfig.from_pretrained(name, trust_remote_code=False)
        if num_layers > 0:
            config.num_hidden_layers = min(num_layers, config.num_hidden_layers)
        options = {"dtype": torch.float32, "trust_remote_code": False}
        if untrained:
            return _model_class(config).from_config(config, **options)
        network, report = _model_class(config).from_pretrained(name, config=config, output_loading_info=True, **options)
    except Exception as error:  # the hub client, transformers and safetensors share no narrower class
        cause = str(error).strip().partition("\n")[0][:200]
        raise UserError(
            f"cannot load the encoder {name} ({cause}); give its folder with --pretrained-encoder"
        ) from error
    if missing := sorted(key for key in report["missing_keys"] if not key.startswith("pooler.")):
        raise UserError(f"the encoder {name} lacks {len(missing)} weights, such as {missing[0]}; name a complete one")
    return network


def _network_from_config(saved: str) -> Any:
    from transformers import AutoConfig
    from transformers.initialization import no_init_weights
    from transformers.models.auto import modeling_auto

    settings = json.loads(saved)
    # Some of transformers' image models fetch a backbone as they are built.
    kinds = ("TEXT_ENCODING", "MASKED_LM", "SEQUENCE_CLASSIFICATION")
    if not any(settings["model_type"] in getattr(modeling_auto, f"MODEL_FOR_{kind}_MAPPING_NAMES") for kind in kinds):
        raise UserError(f"this model has a {settings['model_type']!r} encoder; only known text models load")
    config = AutoConfig.for_model(**settings)
    with no_init_weights():  # they are about to be loaded
        return _model_class(config).from_config(config, dtype=torch.float32, trust_remote_code=False)


def _model_class(config: Any) -> Any:
    import transformers

    has_decoder = config.model_type in ("t5", "mt5", "umt5")
    return transformers.AutoModelForTextEncoding if has_decoder else transformers.AutoModel
