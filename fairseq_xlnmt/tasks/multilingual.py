"""One model for all the directions of a data folder, chosen by language tags."""

import math
from argparse import Namespace
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from fairseq.data import Dictionary
from fairseq.tasks import register_task
from fairseq.tasks.translation import load_langpair_dataset
from omegaconf import DictConfig
from torch import Tensor, nn

from fairseq_xlnmt.corpus.data_folder import Direction, direction_name
from fairseq_xlnmt.data.multilingual_dataset import MultilingualDataset, SampledMultilingualDataset, tag_inputs
from fairseq_xlnmt.errors import UserError
from fairseq_xlnmt.modules.language_tags import TaggedEncoder
from fairseq_xlnmt.modules.one_pass_generator import OnePassGenerator, is_one_pass
from fairseq_xlnmt.tasks.progress import Stage
from fairseq_xlnmt.tasks.text_translation import TextTranslationConfig, TextTranslationTask
from fairseq_xlnmt.text.pipeline import Pipeline

_STEPWISE_ONLY = ("sampling", "score_reference", "print_alignment", "no_repeat_ngram_size", "lm_path")


@dataclass
class MultilingualConfig(TextTranslationConfig):
    sampling_temperature: str = field(
        default="3.33",
        metadata={
            "help": "draw each batch's direction in proportion to size ** (1 / this); inf is uniform, "
            "and a list such as inf,3.33 divides the run into equal parts"
        },
    )


@register_task("multilingual", dataclass=MultilingualConfig)
class MultilingualTask(TextTranslationTask):
    """Training takes every direction. Decoding takes the one that -s and -t name."""

    cfg: MultilingualConfig
    direction_is_given = False

    @classmethod
    def setup_task(cls, cfg: MultilingualConfig, **kwargs: Any) -> "MultilingualTask":
        given = bool(cfg.source_lang or cfg.target_lang)
        if cfg.left_pad_source or cfg.left_pad_target:
            raise UserError("--task multilingual pads on the right; drop --left-pad-source and --left-pad-target")
        task: Any = super().setup_task(cfg, **kwargs)
        task.direction_is_given = given
        return task

    @classmethod
    def choose_direction(cls, cfg: TextTranslationConfig, pipeline: Pipeline) -> Direction:
        if cfg.source_lang or cfg.target_lang:
            return _one_direction(pipeline, cfg.source_lang, cfg.target_lang)
        return pipeline.directions[0]  # it only picks the dictionaries, which all directions share

    @property
    def directions(self) -> list[Direction]:
        return self.pipeline.directions if self.pipeline else [self.direction]

    @property
    def languages(self) -> list[str]:
        """A language's position is its tag."""
        return self.pipeline.languages if self.pipeline else sorted(self.direction)

    def tags(self, direction: Direction) -> tuple[int, int]:
        return self.languages.index(direction[0]), self.languages.index(direction[1])

    def language_inputs(self, direction: Direction, src_tokens: Tensor) -> dict[str, Tensor]:
        return tag_inputs(src_tokens, self.tags(direction))

    def piece_counts(self) -> Tensor:
        """How often each language's training text has each target piece (languages, vocabulary)."""
        if len(self.directions) == 1:
            return torch.tensor([self.tgt_dict.count] * len(self.languages))
        paths = (Path(self.cfg.data, f"dict.{language}.txt") for language in self.languages)
        return torch.tensor([Dictionary.load(str(path)).count for path in paths])

    def build_model(self, cfg: Any, from_checkpoint: bool = False) -> nn.Module:
        # The same vocabulary with other languages would give the tags other meanings.
        if isinstance(cfg, Namespace) and vars(cfg).setdefault("tagged_languages", self.languages) != self.languages:
            raise UserError(
                f"this model was trained on {', '.join(cfg.tagged_languages)}, and {self.cfg.data} has "
                f"{', '.join(self.languages)}; use a data folder with the model's languages"
            )
        return super().build_model(cfg, from_checkpoint)

    # Training

    def stages(self, model: Any, run: DictConfig) -> list[Stage]:
        if not isinstance(model.encoder, TaggedEncoder):
            raise UserError(
                "--task multilingual needs language tags; use --arch tagged_transformer, glat or switch_glat"
            )
        if is_one_pass(model) != (run.criterion._name == "glancing"):
            raise UserError("--arch glat and switch_glat train with --criterion glancing, and no other model does")
        if self.direction_is_given and len(self.directions) > 1:
            raise UserError(
                f"--task multilingual trains every direction of {self.cfg.data}; "
                "drop -s and -t, or prepare a folder with that direction alone"
            )
        if getattr(run.criterion, "csbt_weight", 0) and not run.optimization.max_update:
            raise UserError("code-switch back-translation starts at a share of the run; give --max-update")
        self.temperatures = _parse_temperatures(self.cfg.sampling_temperature)
        return super().stages(model, run)

    def temperature(self, num_updates: float) -> float:
        parts = len(self.temperatures)
        return self.temperatures[min(int(self.progress(num_updates) * parts), parts - 1)]

    def load_dataset(self, split: str, epoch: int = 1, combine: bool = False, **kwargs: Any) -> None:
        if len(self.directions) == 1 or self.direction_is_given:
            super().load_dataset(split, epoch, combine, **kwargs)
            return
        trainer = getattr(self, "trainer", None)
        is_training = trainer is not None and split == trainer.cfg.dataset.train_subset
        datasets = [self.batched(self._load_direction(split, direction)) for direction in self.directions]
        kind = SampledMultilingualDataset if is_training else MultilingualDataset
        self.datasets[split] = kind(datasets, list(map(self.tags, self.directions)))

    def _load_direction(self, split: str, direction: Direction) -> Any:
        names = ("dataset_impl", "upsample_primary", "left_pad_source", "left_pad_target", "truncate_source")
        options = {name: getattr(self.cfg, name) for name in (*names, "max_source_positions", "max_target_positions")}
        source, target = direction
        return load_langpair_dataset(
            self.cfg.data, split, source, self.src_dict, target, self.tgt_dict, False, **options
        )

    def get_batch_iterator(self, dataset: Any, *args: Any, **kwargs: Any) -> Any:
        if not isinstance(dataset, SampledMultilingualDataset):
            return super().get_batch_iterator(dataset, *args, **kwargs)
        batches_per_update = kwargs["num_shards"] * self.trainer.cfg.optimization.update_freq[0]
        dataset.seed = kwargs["seed"]
        dataset.temperature_at = lambda batches_seen: self.temperature(batches_seen / batches_per_update)
        # A new seed for each epoch also deals the sentences into new batches.
        iterator = super().get_batch_iterator(dataset, *args, **kwargs | {"seed": kwargs["seed"] + kwargs["epoch"]})
        iterator.disable_shuffling = True  # the order is random already, and follows the temperature's schedule
        return iterator

    def train_step(self, sample: Any, *args: Any, **kwargs: Any) -> Any:
        return super().train_step(self._tagged(sample), *args, **kwargs)

    def valid_step(self, sample: Any, *args: Any, **kwargs: Any) -> Any:
        return super().valid_step(self._tagged(sample), *args, **kwargs)

    def _tagged(self, sample: Any) -> Any:
        """A single direction is an ordinary fairseq dataset, whose batches have no tags yet."""
        net_input = sample["net_input"]
        return sample | {"net_input": self.language_inputs(self.direction, net_input["src_tokens"]) | net_input}

    # Decoding

    @classmethod
    def command_line_defaults(cls, saved: dict[str, Any], given: Namespace) -> dict[str, Any]:
        """As a bilingual task's, except that the checkpoint chooses no direction, and GLAT tries one length."""
        defaults = super().command_line_defaults(saved, given)
        one_pass = {"beam": 1} if saved["criterion"]["_name"] == "glancing" else {}
        return defaults | {"source_lang": None, "target_lang": None} | one_pass

    def build_generator(self, models: list[nn.Module], args: Any, **kwargs: Any) -> Any:
        on_command_line = hasattr(args, "iter_decode_with_beam")  # our engines name the direction with each batch
        if on_command_line and self.pipeline and not self.direction_is_given:
            _one_direction(self.pipeline, None, None)
        if not any(map(is_one_pass, models)):
            return super().build_generator(models, args, **kwargs)
        if on_command_line and (name := next((name for name in _STEPWISE_ONLY if getattr(args, name)), None)):
            raise UserError(f"a one-pass model cannot follow --{name.replace('_', '-')}; drop the flag")
        beam = max(args.beam, args.iter_decode_with_beam) if on_command_line else args.beam
        return OnePassGenerator(models, beam, args.max_len_a, args.max_len_b)


def _one_direction(pipeline: Pipeline, source: str | None, target: str | None) -> Direction:
    try:
        return pipeline.direction(source, target)
    except UserError as error:
        problem = f"there is no direction {source}-{target}" if source and target else "the direction is not settled"
        known = ", ".join(map(direction_name, pipeline.directions))
        raise UserError(f"{problem}; choose one of {known} with -s and -t") from error


def _parse_temperatures(text: str) -> list[float]:
    try:
        temperatures = [float(part) for part in str(text).split(",")]
    except ValueError:
        temperatures = [math.nan]
    if not all(temperature > 0 for temperature in temperatures):
        raise UserError(f"--sampling-temperature takes positive numbers, such as 3.33 or inf,3.33, not {text!r}")
    return temperatures
