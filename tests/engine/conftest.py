"""Small untrained models of every architecture, built by the real tasks, each with both engines."""

import functools
import random

import pytest
import torch
from support import write_toy_corpus

import fairseq_xlnmt

fairseq_xlnmt.register()

from fairseq import options, tasks  # noqa: E402

from fairseq_xlnmt.runtime.fairseq_engine import FairseqEngine  # noqa: E402
from fairseq_xlnmt.runtime.onnx_engine import OnnxEngine  # noqa: E402
from fairseq_xlnmt.runtime.onnx_engine.export import export_engine  # noqa: E402
from fairseq_xlnmt.text.learning import PipelineOptions  # noqa: E402
from fairseq_xlnmt.workflows.prepare import prepare  # noqa: E402

SIZES = " ".join(
    f"--{side}-layers 2 --{side}-embed-dim 32 --{side}-ffn-embed-dim 48 --{side}-attention-heads 2"
    for side in ("encoder", "decoder")
)
SMALL = "--embed-dim 24 --hidden-dim 32"
# name: (data, flags)
MODELS = {
    "transformer": ("plain", f"--arch transformer {SIZES} --encoder-normalize-before --decoder-normalize-before"),
    "post-norm words": ("words", f"--arch transformer {SIZES} --decoder-learned-pos --activation-fn gelu"),
    "bert": ("bert", f"--arch xlnet_transformer {SIZES}"),
    "xlm-roberta": ("xlm-roberta", f"--arch xlnet_transformer {SIZES} --encoder-layers 0 --cross-attention single"),
    "xlnet": ("xlnet", f"--arch xlnet_transformer {SIZES} --encoder-layers 0"),
    "bert-fused": ("bert", f"--arch bert_fused_transformer {SIZES}"),
    "rnnsearch": ("words", f"--arch rnnsearch {SMALL} --maxout-dim 16 --initialization scaled"),
    "fused gru": ("plain", f"--arch rnnsearch {SMALL} --maxout-dim 16 --initialization scaled --gru fused"),
    "convs2s": ("words", f"--arch convs2s {SMALL}"),
    "multilingual": ("three", f"--task multilingual --arch tagged_transformer {SIZES}"),
    "glat": ("plain", f"--task multilingual --arch glat {SIZES} --max-target-positions 40"),
    "ctc switch-glat": ("three", f"--task multilingual --arch switch_glat --ctc --local-attention {SIZES}"),
}


def write_encoder(folder, family):
    """A Hugging Face encoder with random weights, whose tokenizer knows the Chinese digits."""
    import tokenizers
    import transformers

    pieces = ["[UNK]", "[PAD]", "[CLS]", "[SEP]", *"零一二三四五六七八九"]
    tokenizer = tokenizers.Tokenizer(tokenizers.models.WordPiece({piece: i for i, piece in enumerate(pieces)}))
    tokenizer.normalizer = tokenizers.normalizers.BertNormalizer()
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.BertPreTokenizer()
    template = "$A [SEP] [CLS]" if family == "xlnet" else "[CLS] $A [SEP]"
    tokenizer.post_processor = tokenizers.processors.TemplateProcessing(
        template, special_tokens=[("[CLS]", 2), ("[SEP]", 3)]
    )
    transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer, unk_token="[UNK]").save_pretrained(folder)
    sizes = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 24}
    if family == "xlnet":
        sizes = {"d_model": 16, "n_layer": 2, "n_head": 2, "d_inner": 24}
    config = transformers.AutoConfig.for_model(family, vocab_size=len(pieces), initializer_range=0.3, **sizes)
    transformers.AutoModel.from_config(config).save_pretrained(folder)
    return str(folder)


class Workshop:
    """Builds each thing once."""

    def __init__(self, folder):
        self.folder = folder
        self.data, self.model, self.engine = map(functools.cache, (self._data, self._model, self._engine))

    def _data(self, kind):
        corpus = write_toy_corpus(self.folder / "corpus", ("zh", "ms", "en"), train=200)
        settings = {"segmentation": "word"} if kind == "words" else {}
        if kind in ("bert", "xlm-roberta", "xlnet"):
            settings = {"encoder": write_encoder(self.folder / kind, kind)}
        directions = {"three": [("zh", "ms"), ("ms", "en")], "words": [("en", "ms")]}.get(kind, [("zh", "ms")])
        prepare(directions, [corpus / "train"], self.folder / f"data-{kind}", options=PipelineOptions(**settings))
        return self.folder / f"data-{kind}"

    def build(self, data, flags):
        torch.manual_seed(1)
        line = [str(data), "--task", "progressive_unfreeze", *flags.split()]
        args = options.parse_args_and_arch(options.get_training_parser(), line)
        task = tasks.setup_task(args)
        return task, task.build_model(args).eval()

    def _model(self, name):
        kind, flags = MODELS[name]
        task, model = self.build(self.data(kind), flags)
        with torch.no_grad():
            for parameter in model.parameters():  # biases and norms too, so that losing one shows
                parameter += 0.1 * torch.randn_like(parameter)
            # Padding and EOS are often the best word, so that sentences end at every step and at their limits.
            output = model.decoder.output_projection
            output.weight[1:3] *= 2.5
        return task, model

    def reference(self, name):
        task, model = self.model(name)
        return FairseqEngine(task, [model])

    def _engine(self, name, precision):
        home = self.folder / f"{name}-{precision}"
        export_engine(*self.model(name), home / "engine", precision=precision)
        return OnnxEngine(home / "engine", threads=1)

    def sources(self, name, lengths=(1, 2, 3, 3, 3, 5, 7, 8, 8, 12, 15, 16, 21)):
        size, generator = len(self.model(name)[0].source_dictionary), random.Random(1)
        sources = [[generator.randrange(4, size) for _ in range(length)] for length in lengths]
        return generator.sample(sources, len(sources))

    def directions(self, name):
        return self.model(name)[0].pipeline.directions


@pytest.fixture(scope="package")
def workshop(tmp_path_factory):
    return Workshop(tmp_path_factory.mktemp("engine"))


@pytest.fixture(params=MODELS)
def name(request):
    return request.param
