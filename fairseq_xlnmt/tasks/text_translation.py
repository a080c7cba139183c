"""fairseq's translation task, from raw text to plain text. Our tasks build on it."""

import hashlib
import json
from argparse import Namespace
from collections import defaultdict, deque
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from fairseq.data import LanguagePairDataset, data_utils
from fairseq.dataclass import ChoiceEnum
from fairseq.optim.amp_optimizer import AMPOptimizer
from fairseq.tasks.translation import TranslationConfig, TranslationTask
from omegaconf import DictConfig
from torch import Tensor, nn

from fairseq_xlnmt.corpus.data_folder import DataFolder, Direction, is_data_folder
from fairseq_xlnmt.data.text_dictionary import TextDictionary, with_text
from fairseq_xlnmt.data.tight_batches import TightlyBatchedPairs
from fairseq_xlnmt.errors import UserError
from fairseq_xlnmt.modules.attention import use_lean_layers
from fairseq_xlnmt.modules.length_limit import limit_by_own_length
from fairseq_xlnmt.modules.precision import autocast
from fairseq_xlnmt.runtime.fairseq_engine import to_hypothesis
from fairseq_xlnmt.runtime.model_folder import DECODING_SETTINGS
from fairseq_xlnmt.runtime.search_options import SearchOptions
from fairseq_xlnmt.tasks import resuming
from fairseq_xlnmt.tasks.fine_tuning import StartingPoint
from fairseq_xlnmt.tasks.progress import Stage
from fairseq_xlnmt.tasks.trainer import StagedTrainer
from fairseq_xlnmt.tasks.validation import Validation
from fairseq_xlnmt.text.languages import bleu_tokenizer
from fairseq_xlnmt.text.pipeline import Pipeline
from fairseq_xlnmt.text.translation import Source, finish, prepare_source

PRECISIONS: Any = ChoiceEnum(["auto", "bfloat16", "float32"])
# Schedules need an end. Without --max-update they take that of GLAT's glancing schedule.
DEFAULT_RUN_UPDATES = 300_000


@dataclass
class TextTranslationConfig(TranslationConfig):
    left_pad_source: bool = field(default=False, metadata={"help": "pad the source on the left"})
    eval_bleu_args: str | None = field(
        default='{"beam": 1}', metadata={"help": 'the search for validation BLEU, such as {"beam": 5, "lenpen": 1}'}
    )
    no_eval_bleu: bool = field(default=False, metadata={"help": "validate by the loss alone"})
    precision: PRECISIONS = field(
        default="auto", metadata={"help": "of training's matrix products; auto takes bfloat16 where it is native"}
    )
    tight_batches: bool = field(default=False, metadata={"help": "batch pairs by the lengths of both sides"})
    default_beam: int = field(
        default=0, metadata={"help": "the beam that the model folder carries; 0 keeps the architecture's"}
    )
    from_model: str | None = field(default=None, metadata={"help": "start from this model folder's sizes and weights"})


class TextTranslationTask(TranslationTask):
    """Without a text pipeline, as in a folder made by fairseq-preprocess, text goes in and out as fairseq's own."""

    cfg: TextTranslationConfig
    trainer_class = StagedTrainer
    trainer: StagedTrainer
    run_updates = DEFAULT_RUN_UPDATES

    def __init__(self, cfg: TextTranslationConfig, src_dict: Any, tgt_dict: Any, pipeline: Pipeline | None) -> None:
        super().__init__(cfg, src_dict, tgt_dict)
        self.pipeline = pipeline
        self.direction: Direction = cfg.source_lang, cfg.target_lang
        self.validation = Validation(self)
        # Raw lines that wait for their translation, by their tokens: fairseq-interactive passes nothing else along.
        self._pending: dict[tuple[int, ...], deque[Source]] = defaultdict(deque)
        self._split = ""

    @classmethod
    def setup_task(cls, cfg: TextTranslationConfig, **kwargs: Any) -> "TextTranslationTask":
        cfg.eval_bleu = False  # fairseq's own scores text rebuilt from token ids
        folder = Path(cfg.data)
        if not (folder / "pipeline").is_dir():
            if not any(Path(cfg.data.split(":")[0]).glob("dict.*.txt")):
                raise UserError(f"{folder} is not a data folder; make one with `xlnmt prepare` or fairseq-preprocess")
            stock = TranslationTask.setup_task(cfg)
            return cls(cfg, stock.src_dict, stock.tgt_dict, None)
        if is_data_folder(folder):
            DataFolder.open(folder)  # refuses a newer format
        pipeline = Pipeline.load(folder / "pipeline")
        cfg.source_lang, cfg.target_lang = cls.choose_direction(cfg, pipeline)
        dictionaries = []
        for language in (cfg.source_lang, cfg.target_lang):
            dictionaries.append(TextDictionary.load(str(folder / f"dict.{language}.txt")))
            dictionaries[-1].codec = pipeline.codec(language)
        return cls(cfg, dictionaries[0], dictionaries[1], pipeline)

    @classmethod
    def choose_direction(cls, cfg: TextTranslationConfig, pipeline: Pipeline) -> Direction:
        if len(pipeline.directions) > 1 and not (cfg.source_lang or cfg.target_lang):
            known = ", ".join(map("-".join, pipeline.directions))
            raise UserError(f"{cfg.data} holds {known}; choose one with -s and -t, or use a multilingual preset")
        pipeline.directions = [pipeline.direction(cfg.source_lang, cfg.target_lang)]  # the model knows no other
        return pipeline.directions[0]

    @property
    def directions(self) -> list[Direction]:
        """Those that the model learns."""
        return [self.direction]

    @cached_property
    def data_folder(self) -> DataFolder:
        return DataFolder.open(self.cfg.data)

    def load_dataset(self, split: str, epoch: int = 1, combine: bool = False, **kwargs: Any) -> None:
        super().load_dataset(split, epoch, combine, **kwargs)
        self.datasets[split] = self.batched(self.datasets[split])
        self._split = split

    def batched(self, pairs: LanguagePairDataset) -> LanguagePairDataset:
        if self.cfg.tight_batches and pairs.tgt is not None:
            pairs.__class__ = TightlyBatchedPairs
        return pairs

    def build_model(self, cfg: Any, from_checkpoint: bool = False) -> nn.Module:
        start = StartingPoint.adopt(cfg, self.cfg.from_model) if self.cfg.from_model and not from_checkpoint else None
        if isinstance(cfg, Namespace):
            self._check_vocabulary(cfg)
        model = super().build_model(cfg, from_checkpoint)
        use_lean_layers(model)
        if start:
            start.load_into(model)
        return model

    def _check_vocabulary(self, args: Namespace) -> None:
        """Vocabularies of equal size would load without complaint, and translate into nonsense."""
        symbols = json.dumps([self.src_dict.symbols, self.tgt_dict.symbols])
        digest = hashlib.sha256(symbols.encode()).hexdigest()
        if vars(args).setdefault("vocabulary_digest", digest) != digest:
            raise UserError(
                f"{self.cfg.data} does not have the vocabulary that this model was trained with; "
                "use the model's own data folder, or run `xlnmt prepare` with --vocabulary-from MODEL"
            )

    # Training

    def stages(self, model: nn.Module, run: DictConfig) -> list[Stage]:
        return [Stage(patience=run.checkpoint.patience)]

    def progress(self, num_updates: float) -> float:
        """The share of the run that has passed."""
        return min(1.0, num_updates / self.run_updates)

    def enter_stage(self, stage: Stage) -> None:
        """Called before the stage's optimiser is built."""

    def group_parameters(self, optimizer: Any) -> None:
        """Called after it is built."""

    def corpus_digest(self) -> str:
        return resuming.digest(Path(self.cfg.data).glob("*.bin"))

    def train_step(
        self, sample: Any, model: Any, criterion: Any, optimizer: Any, update_num: int, ignore_grad: bool = False
    ) -> tuple[Tensor, int, dict[str, Any]]:
        model.train()
        model.set_num_updates(update_num)
        with self.autocast(model, optimizer):
            loss, sample_size, logging_output = criterion(model, sample)
        optimizer.backward(loss * 0 if ignore_grad else loss)
        return loss, sample_size, logging_output

    def optimizer_step(self, optimizer: Any, model: nn.Module, update_num: int) -> None:
        # SOAP multiplies matrices too. Not in float16, where unscaled gradients would vanish.
        with self.autocast(model, None):
            optimizer.step()

    def autocast(self, model: nn.Module, optimizer: Any) -> Any:
        weight = next(model.parameters())
        if isinstance(optimizer, AMPOptimizer):
            return torch.autocast(weight.device.type, torch.float16)
        return autocast(weight.device, str(self.cfg.precision) if weight.dtype == torch.float32 else "float32")

    def begin_validation(self, subset: str) -> None:
        self.validation.begin(subset)

    def reduce_metrics(self, logging_outputs: list[dict[str, Any]], criterion: Any) -> None:
        super().reduce_metrics(logging_outputs, criterion)
        self.validation.log_scores()

    def post_validate(self, model: nn.Module, stats: dict[str, Any], aggregator: Any) -> None:
        self.validation.end(stats)

    # Decoding

    def decoding_defaults(self, model: nn.Module) -> dict[str, Any]:
        """The search settings that a model folder carries."""
        defaults = SearchOptions()
        settings = {name: getattr(defaults, name) for name in DECODING_SETTINGS}
        settings |= getattr(model, "decoding_defaults", {})
        return settings | {"beam": getattr(self.cfg, "default_beam", 0) or settings["beam"]}

    @classmethod
    def command_line_defaults(cls, saved: dict[str, Any], given: Namespace) -> dict[str, Any]:
        """Defaults for fairseq-generate and fairseq-interactive, from a checkpoint's configuration."""
        task, limits = saved["task"], SearchOptions()
        defaults = {name: task[name] for name in ("source_lang", "target_lang", "left_pad_source")}
        defaults |= {"max_len_a": limits.max_len_a, "max_len_b": limits.max_len_b}
        defaults["num_workers"] = 0  # a worker would spend seconds importing torch, to pad a few batches
        target = given.target_lang or task["target_lang"] or "und"
        return defaults | {"scoring": "sacrebleu", "sacrebleu_tokenizer": bleu_tokenizer(target)}

    def build_generator(self, models: list[nn.Module], args: Any, **kwargs: Any) -> Any:
        generator = super().build_generator(models, args, **kwargs)
        limit_by_own_length(generator)
        return generator

    def language_inputs(self, direction: Direction, src_tokens: Tensor) -> dict[str, Tensor]:
        """What the encoder needs beside the tokens to translate in this direction."""
        return {}

    def generate(self, generator: Any, models: list[nn.Module], sources: list[list[int]], direction: Direction) -> Any:
        """fairseq's hypotheses for a batch of source ids without EOS."""
        rows = [torch.tensor([*source, self.src_dict.eos()]) for source in sources]
        tokens = data_utils.collate_tokens(rows, self.src_dict.pad(), left_pad=self.cfg.left_pad_source)
        tokens = tokens.to(next(models[0].parameters()).device)
        net_input = {"src_tokens": tokens, "src_lengths": tokens.ne(self.src_dict.pad()).sum(dim=1)}
        return generator.generate(models, {"net_input": net_input | self.language_inputs(direction, tokens)})

    def build_dataset_for_inference(self, src_tokens: Any, src_lengths: Any, constraints: Any = None) -> Any:
        options = {"tgt_dict": self.tgt_dict, "left_pad_source": self.cfg.left_pad_source, "constraints": constraints}
        return LanguagePairDataset(src_tokens, src_lengths, self.src_dict, shuffle=False, **options)

    def get_interactive_tokens_and_lengths(self, lines: list[str], encode_fn: Any) -> tuple[list[Tensor], list[int]]:
        if self.pipeline is None:
            return super().get_interactive_tokens_and_lengths(lines, encode_fn)
        tokens = []
        for line in lines:
            source = prepare_source(line, self.src_dict.codec)
            self._pending[tuple(source.ids)].append(source)
            tokens.append(torch.tensor([*source.ids, self.src_dict.eos()]))
        return tokens, [len(row) for row in tokens]

    def inference_step(
        self, generator: Any, models: list[nn.Module], sample: Any, prefix_tokens: Any = None, constraints: Any = None
    ) -> Any:
        tokens = sample["net_input"]["src_tokens"]
        sample["net_input"] |= self.language_inputs(self.direction, tokens)
        found = super().inference_step(generator, models, sample, prefix_tokens, constraints)
        if self.pipeline is not None:
            codec = self.tgt_dict.codec
            for source, hypotheses in zip(self._raw_sources(sample), found, strict=True):
                for best in hypotheses:
                    hypothesis = to_hypothesis(best, len(source.ids), codec.has_unknowns)
                    best["tokens"] = with_text(best["tokens"], finish(source, hypothesis, codec, self.replacements))
        return found

    def _raw_sources(self, sample: Any) -> list[Source]:
        if "id" in sample:
            return [prepare_source(self._split_lines[index], self.src_dict.codec) for index in sample["id"].tolist()]
        rows = (row[row != self.src_dict.pad()].tolist() for row in sample["net_input"]["src_tokens"])
        return [self._pending[tuple(row[:-1])].popleft() for row in rows]

    @cached_property
    def _split_lines(self) -> list[str]:
        return self.data_folder.sources(self._split, self.direction)

    @cached_property
    def replacements(self) -> dict[str, str] | None:
        """What an unknown target word becomes, by the source word that it attends to."""
        from fairseq_xlnmt.smt.dictionary import learn_dictionary

        needed = self.pipeline is not None and self.tgt_dict.codec.has_unknowns and len(self.directions) == 1
        return learn_dictionary(self.data_folder) if needed else None
