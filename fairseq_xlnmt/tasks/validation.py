"""Validation BLEU, by the very route that `xlnmt translate` takes, and the run's history."""

import json
import logging
from argparse import Namespace
from dataclasses import asdict
from functools import partial
from statistics import mean
from typing import Any

import torch
from fairseq import metrics

from fairseq_xlnmt.corpus.data_folder import Direction, direction_name
from fairseq_xlnmt.errors import UserError
from fairseq_xlnmt.files import write_lines
from fairseq_xlnmt.metrics.measure import references_by_sentence
from fairseq_xlnmt.metrics.sacre import bleu
from fairseq_xlnmt.runtime.fairseq_engine import FairseqEngine
from fairseq_xlnmt.runtime.search_options import SearchOptions
from fairseq_xlnmt.text.translation import translate_lines

logger = logging.getLogger(__name__)

NUM_SAMPLES = 3
BATCH_SIZE = 128


class Validation:
    """One subset's validation at a time: `begin` translates it, and fairseq then computes its loss."""

    def __init__(self, task: Any) -> None:
        self.task = task
        self.subset = ""
        self.scores: dict[str, float] = {}
        self.samples: list[dict[str, str]] = []

    def begin(self, subset: str) -> None:
        self.subset, self.scores, self.samples = subset, {}, []
        if self.task.cfg.no_eval_bleu:
            return
        model = self.task.trainer.get_model().eval()
        options = self._search_options(model)
        translate = self._translate_text if self.task.pipeline else self._translate_tokens
        for direction in self.task.directions:
            sources, outputs, references = translate(model, direction, options)
            (measure,) = bleu([outputs], references_by_sentence(references), direction[1])
            self.scores[direction_name(direction)] = measure.scores().item()
            rows = list(zip(sources, outputs, references[0], strict=True))[
                : max(1, NUM_SAMPLES // len(self.task.directions))
            ]
            self.samples += [dict(zip(("source", "translation", "reference"), row, strict=True)) for row in rows]

    def log_scores(self) -> None:
        if self.scores:
            metrics.log_scalar("bleu", mean(self.scores.values()), weight=0, round=2)
        if len(self.scores) > 1:
            for name, score in self.scores.items():
                metrics.log_scalar(f"bleu_{name}", score, weight=0, round=2)

    def end(self, stats: dict[str, Any]) -> None:
        trainer, (scores, self.scores) = self.task.trainer, (self.scores, {})
        if self.subset != trainer.cfg.dataset.valid_subset.split(",")[0]:
            return
        trainer.record_validation(stats[trainer.cfg.checkpoint.best_checkpoint_metric])
        entry = {
            "update": trainer.get_num_updates(),
            "epoch": trainer.epoch,
            "stage": trainer.progress.stage + 1,
            "seconds": round(float(trainer.cumulative_training_time()), 1),
            "loss": float(stats["loss"]),
            "bleu": stats.get("bleu"),
            "bleu_by_direction": {name: round(score, 2) for name, score in scores.items()},
            "samples": self.samples,
        }
        trainer.progress.history.append(entry)
        if trainer.is_data_parallel_master:
            lines = (json.dumps(row, ensure_ascii=False) for row in trainer.progress.history)
            write_lines(trainer.folder / "history.jsonl", lines)
            logger.info(json.dumps(entry, ensure_ascii=False), extra={"validation": entry})

    def _search_options(self, model: Any) -> SearchOptions:
        given = self.task.cfg.eval_bleu_args
        try:
            return SearchOptions(
                **{**self.task.decoding_defaults(model), "batch_size": BATCH_SIZE, **json.loads(given)}
            )
        except (TypeError, ValueError) as error:
            raise UserError(f'--eval-bleu-args {given} is wrong ({error}); write it as {{"beam": 5}}') from error

    def _translate_text(
        self, model: Any, direction: Direction, options: SearchOptions
    ) -> tuple[list[str], list[str], list[list[str]]]:
        task = self.task
        sources = task.data_folder.sources(self.subset, direction)
        search = partial(FairseqEngine(task, [model]).search, direction=direction, options=options)
        found = translate_lines(self._share(sources), task.pipeline, direction, search, replacements=task.replacements)
        outputs = self._gather([translations[0].text for translations in found])
        return sources, outputs, task.data_folder.references(self.subset, direction)

    def _translate_tokens(
        self, model: Any, direction: Direction, options: SearchOptions
    ) -> tuple[list[str], list[str], list[list[str]]]:
        """A folder made by fairseq-preprocess has no raw text, so its subwords are joined again."""
        task, dataset = self.task, self.task.dataset(self.subset)
        is_sentencepiece = any(symbol.startswith("▁") for symbol in task.tgt_dict.symbols)
        marks = task.cfg.eval_bleu_remove_bpe or ("sentencepiece" if is_sentencepiece else "subword_nmt")
        generator = task.build_generator([model], Namespace(**asdict(options)))
        sources = [dataset.src[index] for index in range(len(dataset))]
        mine, outputs = [source[:-1].tolist() for source in self._share(sources)], []
        for start in range(0, len(mine), options.batch_size):
            found = task.generate(generator, [model], mine[start : start + options.batch_size], direction)
            outputs += [task.tgt_dict.string(hypotheses[0]["tokens"], marks) for hypotheses in found]
        references = [task.tgt_dict.string(dataset.tgt[index], marks, escape_unk=True) for index in range(len(dataset))]
        return [task.src_dict.string(source, marks) for source in sources], self._gather(outputs), [references]

    def _share(self, items: list[Any]) -> list[Any]:
        """This worker's part of the work."""
        rank, workers = self.task.trainer.data_parallel_rank, self.task.trainer.data_parallel_world_size
        return items[len(items) * rank // workers : len(items) * (rank + 1) // workers]

    def _gather(self, mine: list[str]) -> list[str]:
        trainer = self.task.trainer
        shares = [mine] * trainer.data_parallel_world_size
        if len(shares) > 1:
            torch.distributed.all_gather_object(shares, mine, trainer.data_parallel_process_group)
        return [line for share in shares for line in share]
