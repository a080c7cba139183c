"""Pretraining a small XLNet on monolingual text (Yang et al. 2019), into a folder that `prepare --encoder` takes."""

import hashlib
import math
import os
import shutil
import time
from collections.abc import Callable, Sequence
from dataclasses import asdict
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch
from tqdm import tqdm

from fairseq_xlnmt.corpus.lines import read_text_lines
from fairseq_xlnmt.errors import UserError
from fairseq_xlnmt.files import read_json, replacing_file, replacing_folder, write_json
from fairseq_xlnmt.modules.permutation_lm import (
    BLOCK_TOKENS,
    learn_tokenizer,
    load_xlnet,
    new_xlnet,
    pack_blocks,
    permutation_batch,
)
from fairseq_xlnmt.modules.precision import autocast
from fairseq_xlnmt.text.languages import normalize
from fairseq_xlnmt.text.mongolian import count_menksoft
from fairseq_xlnmt.text.pretrained import load_tokenizer
from fairseq_xlnmt.workflows.pretrain_options import HEAD_WIDTH, PretrainOptions

RECORD = "pretraining.json"
STATE = "pretraining-state.pt"
SECONDS_BETWEEN_SAVES = 120
MIN_BLOCKS, MAX_HELD_OUT_BLOCKS = 10, 256


def pretrain(
    texts: Sequence[Path], out: Path, options: PretrainOptions, report: Callable[[str], None] = tqdm.write
) -> dict[str, Any]:
    """Train, or go on where the same call stopped. `out` holds the weights with the best held-out loss so far."""
    options.check()
    lines = _read(texts, options.language)
    digest = hashlib.sha256("\n".join(lines).encode()).hexdigest()
    settings = {**asdict(options), "start": options.start and Path(options.start).name, "text": digest}
    if not (out / RECORD).exists():
        _start(lines, out, options, settings)
    record = read_json(out / RECORD)
    if changed := [name for name, value in settings.items() if record["settings"].get(name) != value]:
        raise UserError(
            f"{out} was started with a different {changed[0].replace('_', ' ')} setting; repeat the first command "
            f"to resume it, or go on from its weights with --from {out} and a new --out"
        )
    if not record["finished"]:
        _Run(lines, out, options, record, report).train()
    return record


def _read(texts: Sequence[Path], language: str | None) -> list[str]:
    lines: list[str] = []
    for path in texts:
        own = [line for line in map(normalize, read_text_lines(path, [language] if language else [])) if line]
        count_menksoft(own, path)
        lines += own
    if not lines:
        raise UserError(f"there is no text in {', '.join(map(str, texts))}; give files with one sentence a line")
    # A line that is both held out and trained on would make memorising look like learning.
    return list(dict.fromkeys(lines))


def _start(lines: Sequence[str], out: Path, options: PretrainOptions, settings: dict[str, Any]) -> None:
    with replacing_folder(out, RECORD) as draft:
        torch.manual_seed(options.seed)
        if options.start:
            tokenizer, model = load_tokenizer(options.start)[0], load_xlnet(options.start)
        else:
            tokenizer = learn_tokenizer(lines, options.vocabulary_size)
            width = options.width or 256
            model = new_xlnet(tokenizer, options.layers or 4, width, width // HEAD_WIDTH)
        # Blocks of a sample that is large enough for both checks.
        blocks = pack_blocks(lines[:: 1 + len(lines) // 10_000], tokenizer)
        if len(blocks) < MIN_BLOCKS:
            raise UserError(f"the text has under {MIN_BLOCKS * BLOCK_TOKENS} tokens, too few to learn from; give more")
        if options.start and (unknown := (blocks == tokenizer.unk_token_id).mean()) > 0.05:
            raise UserError(f"{unknown:.0%} of this text is unknown to {options.start}; drop --from to start afresh")
        tokenizer.save_pretrained(draft)
        _save_model(model, draft)
        write_json(draft / RECORD, {"settings": settings, "finished": False, "best": None, "history": []})


def _save_model(model: Any, folder: Path) -> None:
    model.save_pretrained(folder)
    for weights in folder.glob("*.safetensors"):  # safetensors makes them readable by their owner alone
        shutil.copymode(folder / "config.json", weights)


class _Run:
    def __init__(
        self, lines: Sequence[str], out: Path, options: PretrainOptions, record: dict, report: Callable[[str], None]
    ) -> None:
        self.out, self.options, self.record, self.report = out, options, record, report
        self.device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
        self.tokenizer, self.model = load_tokenizer(str(out))[0], load_xlnet(str(out)).to(self.device)
        blocks = np.random.default_rng(options.seed).permutation(pack_blocks(lines, self.tokenizer))
        self.held_out, self.blocks = np.split(blocks, [min(MAX_HELD_OUT_BLOCKS, 1 + len(blocks) // 20)])
        self.batches_per_pass = math.ceil(len(self.blocks) / options.batch_size)
        self.updates = options.updates or min(20_000, max(300, 30 * self.batches_per_pass))
        self.optimizer = torch.optim.AdamW(self.model.parameters(), betas=(0.9, 0.98), weight_decay=0.01, fused=True)

    def train(self) -> None:
        done, saved_at = self._resume(), time.monotonic()
        for update in tqdm(range(done + 1, self.updates + 1), initial=done, total=self.updates, disable=None):
            self._step(update)
            validating = update % max(1, min(500, self.updates // 10)) == 0 or update == self.updates
            if validating:
                self._validate(update)
            if validating or time.monotonic() - saved_at > SECONDS_BETWEEN_SAVES:
                self._save_state(update)
                saved_at = time.monotonic()
        self.record["finished"] = True
        write_json(self.out / RECORD, self.record)
        (self.out / STATE).unlink()

    def _step(self, update: int) -> None:
        # Data, masks and dropout depend on the update's number alone, so a resumed run equals an unbroken one.
        torch.manual_seed(self.options.seed * 1_000_003 + update)
        finished_passes, position = divmod(update - 1, self.batches_per_pass)
        order = np.random.default_rng([self.options.seed, finished_passes]).permutation(len(self.blocks))
        warmup = max(1, self.updates // 10)
        peak = self.options.lr or (5e-5 if self.options.start else 1e-3)
        self.optimizer.param_groups[0]["lr"] = peak * min(update / warmup, 1 - (update - warmup) / self.updates)
        self.model.train()
        loss = self._loss(self.blocks[order[position :: self.batches_per_pass]])
        if not loss.isfinite():
            raise UserError(f"the loss diverged at update {update}; {self.out} keeps the best weights; lower --lr")
        self.optimizer.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(self.model.parameters(), 1.0)
        self.optimizer.step()

    def _loss(self, blocks: np.ndarray) -> torch.Tensor:
        batch = {name: value.to(self.device) for name, value in permutation_batch(blocks, self.tokenizer).items()}
        labels = batch.pop("labels")
        with autocast(self.device):
            logits = self.model(**batch, use_mems=False).logits  # (batch, predicted, vocabulary)
        total = torch.nn.functional.cross_entropy(logits.flatten(0, 1).float(), labels.flatten(), reduction="sum")
        return total / (labels >= 0).sum().clamp(min=1)  # a tiny batch may have nothing to predict

    @torch.no_grad()
    def _validate(self, update: int) -> None:
        torch.manual_seed(0)  # the same tokens are predicted every time
        self.model.eval()
        batches = np.array_split(self.held_out, math.ceil(len(self.held_out) / self.options.batch_size))
        result = {"update": update, "loss": sum(self._loss(batch).item() for batch in batches) / len(batches)}
        self.record["history"].append(result)
        self.report(f"update {update} of {self.updates}: held-out loss {result['loss']:.3f}")
        if self.record["best"] is None or result["loss"] < self.record["best"]["loss"]:
            self.record["best"] = result
            with TemporaryDirectory(dir=self.out, prefix=".") as draft:
                _save_model(self.model, Path(draft))
                for file in Path(draft).iterdir():
                    os.replace(file, self.out / file.name)

    def _save_state(self, update: int) -> None:
        state = {"model": self.model.state_dict(), "optimizer": self.optimizer.state_dict(), "record": self.record}
        with replacing_file(self.out / STATE) as draft, draft.open("wb") as file:
            torch.save({**state, "update": update}, file)

    def _resume(self) -> int:
        if not (self.out / STATE).exists():
            self._save_state(0)  # the weights in the folder are about to change
            return 0
        try:
            state = torch.load(self.out / STATE, self.device, weights_only=True)
        except Exception as error:  # a cut-off archive raises any of several classes
            raise UserError(f"{self.out / STATE} is damaged; go on with --from {self.out} and a new --out") from error
        self.model.load_state_dict(state["model"])
        self.optimizer.load_state_dict(state["optimizer"])
        self.record.update(state["record"])
        self.report(f"resuming after update {state['update']}")
        return state["update"]
