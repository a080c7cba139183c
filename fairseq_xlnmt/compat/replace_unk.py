"""Make ``--replace-unk [DICT]`` work in fairseq-generate and fairseq-interactive.

fairseq takes the bare flag for a file named "@@ ", refuses binarised data, and then looks for an alignment that its
search never made. So the flag is kept from it, and the task's hypotheses arrive with their unknown words replaced.
"""

import functools
from collections import defaultdict, deque
from pathlib import Path
from typing import Any

from fairseq import options, tasks, utils
from fairseq.data import data_utils
from fairseq.tokenizer import tokenize_line

BARE_FLAG = "@@ "


def apply() -> None:
    stock = options.parse_args_and_arch

    @functools.wraps(stock)
    def parse_args_and_arch(*arguments: Any, **keywords: Any) -> Any:
        args = stock(*arguments, **keywords)
        if (given := getattr(args, "replace_unk", None)) is not None:
            from fairseq_xlnmt.smt.dictionary import read_dictionary

            args.replace_unk = None
            _equip_next_task(None if given in (BARE_FLAG, "") else read_dictionary(Path(given)))
        return args

    options.parse_args_and_arch = parse_args_and_arch


def _equip_next_task(dictionary: dict[str, str] | None) -> None:
    stock = tasks.setup_task

    def setup_task(*arguments: Any, **keywords: Any) -> Any:
        tasks.setup_task = stock
        task = stock(*arguments, **keywords)
        if getattr(task, "pipeline", None) is None:
            _TokenReplacer(task, dictionary or {})
        elif dictionary is not None:  # with a text pipeline, replacement is on anyway, by a learnt dictionary
            task.replacements = dictionary
        return task

    tasks.setup_task = setup_task


class _TokenReplacer:
    """Hooks into a task that reads and writes tokens, as on a folder from fairseq-preprocess."""

    def __init__(self, task: Any, dictionary: dict[str, str]) -> None:
        self.task, self.dictionary = task, dictionary
        # What was typed, by its ids: fairseq-interactive passes nothing else along.
        self.typed: dict[tuple[int, ...], deque[list[str]]] = defaultdict(deque)
        self.stock_encode, task.get_interactive_tokens_and_lengths = (
            task.get_interactive_tokens_and_lengths,
            self.encode,
        )
        self.stock_search, task.inference_step = task.inference_step, self.search

    def encode(self, lines: list[str], encode_fn: Any) -> Any:
        rows, lengths = self.stock_encode(lines, encode_fn)
        for line, row in zip(lines, rows, strict=True):
            self.typed[tuple(row.tolist())].append(tokenize_line(encode_fn(line)))
        return rows, lengths

    def search(self, generator: Any, models: Any, sample: Any, *arguments: Any, **keywords: Any) -> Any:
        for model in models:
            model.decoder.need_attn = True  # fairseq's LSTM and fconv report attention only when asked
        found = self.stock_search(generator, models, sample, *arguments, **keywords)
        vocabulary = self.task.target_dictionary
        rows = sample["net_input"]["src_tokens"]
        for row, words, hypotheses in zip(rows, self._source_words(sample), found, strict=True):
            for hypothesis in hypotheses:
                if words and hypothesis["attention"].numel():
                    attended = hypothesis["attention"][row != vocabulary.pad()][: len(words)].argmax(dim=0).tolist()
                    for position in hypothesis["tokens"].eq(vocabulary.unk()).nonzero()[:, 0].tolist():
                        word = words[attended[position]]
                        hypothesis["tokens"][position] = vocabulary.add_symbol(self.dictionary.get(word, word))
        if sample.get("target") is not None and (references := self._raw_lines(sample, "tgt")):
            # The references' rare words are spelt out too, or no replacement could score.
            spelt = [vocabulary.encode_line(line, add_if_not_exist=True).long() for line in references]
            sample["target"] = data_utils.collate_tokens(spelt, vocabulary.pad())
        return found

    def _source_words(self, sample: Any) -> list[list[str]]:
        vocabulary = self.task.source_dictionary
        rows = [utils.strip_pad(row, vocabulary.pad()).tolist() for row in sample["net_input"]["src_tokens"]]
        if "id" not in sample:
            return [self.typed[tuple(row)].popleft() for row in rows]
        # Binarising has lost the source's own unknown words; --dataset-impl raw keeps them.
        return [tokenize_line(line) for line in self._raw_lines(sample, "src") or map(vocabulary.string, rows)]

    def _raw_lines(self, sample: Any, side: str) -> list[str]:
        (dataset,) = self.task.datasets.values()
        text = getattr(getattr(dataset, side, None), "get_original_text", None)
        return [text(index) for index in sample["id"].tolist()] if text else []
