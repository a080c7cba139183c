"""fairseq's trainer, in stages, and safe to kill and resume."""

import copy
import logging
import os
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch
from fairseq import checkpoint_utils
from fairseq.trainer import Trainer
from omegaconf import DictConfig, OmegaConf

from fairseq_xlnmt.compat.atomic_copies import cannot_save
from fairseq_xlnmt.compat.trainer_class import stop_early_when
from fairseq_xlnmt.errors import UserError
from fairseq_xlnmt.modules.allocation import tune_allocation
from fairseq_xlnmt.tasks import resuming
from fairseq_xlnmt.tasks.progress import Progress, Stage

logger = logging.getLogger(__name__)
progress_logger = logging.getLogger(f"{__name__}.progress")


def _settle_best_metric(checkpoint: DictConfig, has_bleu: bool) -> None:
    """fairseq would keep the lowest BLEU as the best, unless told otherwise."""
    if checkpoint.best_checkpoint_metric.startswith("bleu"):
        checkpoint.maximize_best_checkpoint_metric = has_bleu
        if not has_bleu:
            checkpoint.best_checkpoint_metric = "loss"


class StagedTrainer(Trainer):
    """Runs the stages that `task.stages` lists. Each new one starts from the best weights with a new optimiser."""

    cfg: DictConfig
    _num_updates: int

    def __init__(self, cfg: DictConfig, task: Any, *args: Any, **kwargs: Any) -> None:
        super().__init__(cfg, task, *args, **kwargs)
        self.folder = Path(cfg.checkpoint.save_dir)
        if self.is_data_parallel_master:
            resuming.lock_run(self.folder)
            for leftover in self.folder.glob(".*.partial"):
                leftover.unlink()
        if not self.cuda:
            tune_allocation()
        vars(checkpoint_utils.save_checkpoint).pop("best", None)  # left by an earlier run in this process
        self.epoch = 0
        self._usual_intervals = cfg.checkpoint.save_interval_updates, cfg.dataset.validate_interval_updates
        self.stages: list[Stage] = task.stages(self.get_model(), cfg)
        self.progress = Progress(corpus_digest=task.corpus_digest())
        _settle_best_metric(cfg.checkpoint, has_bleu=not task.cfg.no_eval_bleu)
        if len(task.directions) == 1:  # the task worked them out on a copy of the configuration
            cfg.task.source_lang, cfg.task.target_lang = task.direction
        task.trainer = self
        task.run_updates = cfg.optimization.max_update or task.run_updates
        task.enter_stage(self.stage)
        stop_early_when(self._out_of_patience)

    @property
    def stage(self) -> Stage:
        return self.stages[self.progress.stage]

    @property
    def in_last_stage(self) -> bool:
        return self.progress.stage == len(self.stages) - 1

    def _out_of_patience(self) -> bool:
        return self.in_last_stage and self.progress.out_of_patience(self.stage)

    def begin_epoch(self, epoch: int) -> None:
        self.epoch = epoch
        super().begin_epoch(epoch)

    def train_step(self, samples: list[Any], raise_oom: bool = False) -> Any:
        self._set_intervals(*self._usual_intervals)
        # Here rather than at the validation, so that every checkpoint holds the weights that earned its score.
        if not self.in_last_stage and (self.progress.out_of_patience(self.stage) or self._out_of_updates()):
            self._start_next_stage()
        try:
            output = super().train_step(samples, raise_oom)
        except FloatingPointError as error:
            raise UserError(
                f"the loss diverged at update {self.get_num_updates()}; the checkpoints in {self.folder} are intact: "
                "train in a new folder with a lower --lr or more --warmup-updates"
            ) from error
        if self._out_of_updates():  # have fairseq validate and save now, lest the stage's last updates be lost
            self._set_intervals(self.get_num_updates(), self.get_num_updates())
        self._report_progress()
        return output

    def _report_progress(self) -> None:
        update, stage = self.get_num_updates(), self.stage
        name = {None: "training", 0: "encoder frozen"}.get(stage.thawed_layers, f"thawed layers: {stage.thawed_layers}")
        progress = {
            "update": update,
            "max_update": self.cfg.optimization.max_update,
            "stage": name
            if len(self.stages) == 1
            else f"stage {self.progress.stage + 1} of {len(self.stages)} ({name})",
            "best_bleu": max((row["bleu"] for row in self.progress.history if row["bleu"] is not None), default=None),
        }
        # Below the log file's level: `xlnmt train` listens for it.
        progress_logger.debug("update %d", update, extra={"progress": progress})

    def _set_intervals(self, saving: int, validating: int) -> None:
        self.cfg.checkpoint.save_interval_updates, self.cfg.dataset.validate_interval_updates = saving, validating

    def _out_of_updates(self) -> bool:
        return self.progress.out_of_updates(self.stage, self.get_num_updates())

    def record_validation(self, score: float) -> None:
        self._set_intervals(*self._usual_intervals)
        improved = self.progress.record(score, self.cfg.checkpoint.maximize_best_checkpoint_metric)
        if improved and not self.in_last_stage:
            self._keep_best_weights()

    def _keep_best_weights(self) -> None:
        named = self.get_model().named_parameters()
        self.progress.best_weights = {name: p.detach().to("cpu", copy=True) for name, p in named if p.requires_grad}

    def _start_next_stage(self) -> None:
        progress = self.progress
        with torch.no_grad():
            for name, weights in progress.best_weights.items():
                self.get_model().get_parameter(name).copy_(weights)
        had_best, progress.best_weights = bool(progress.best_weights), {}
        progress.stage += 1
        progress.stage_start, progress.validations_since_best = self.get_num_updates(), 0
        logger.info(f"stage {progress.stage + 1} starts at update {progress.stage_start} from the best weights so far")
        self.task.enter_stage(self.stage)
        if had_best and not self.in_last_stage:
            self._keep_best_weights()
        self.reinitialize()

    def _build_optimizer(self) -> None:
        """Build the stage's optimiser, and a schedule that sees the stage as a whole run."""
        whole_run, start = self.cfg, self.progress.stage_start
        ends = [self.stage.max_updates, whole_run.optimization.max_update and whole_run.optimization.max_update - start]
        changes = {"lr": self.stage.lr and [self.stage.lr], "max_update": min(filter(None, ends), default=0)}
        self.cfg = copy.deepcopy(whole_run)
        for group in (self.cfg.optimization, self.cfg.optimizer, self.cfg.lr_scheduler):
            for name, value in changes.items():
                if value and name in (group if OmegaConf.is_config(group) else vars(group)):
                    setattr(group, name, value)
        try:
            super()._build_optimizer()
        finally:
            self.cfg = whole_run
        self.task.group_parameters(self._optimizer)

    def lr_step_update(self) -> float:
        updates = self._num_updates
        self._num_updates = max(0, updates - self.progress.stage_start)
        try:
            return super().lr_step_update()
        finally:
            self._num_updates = updates

    def get_valid_iterator(self, subset: str, disable_iterator_cache: bool = False) -> Any:
        self.task.begin_validation(subset)
        return super().get_valid_iterator(subset, disable_iterator_cache)

    def state_dict(self) -> dict[str, Any]:
        state = super().state_dict()
        state["extra_state"]["progress"] = asdict(self.progress)
        return state

    def save_checkpoint(self, filename: str, extra_state: dict[str, Any]) -> None:
        last, previous = self.folder / "checkpoint_last.pt", self.folder / resuming.PREVIOUS
        if self.is_data_parallel_master and last.exists():
            previous.unlink(missing_ok=True)
            try:
                os.link(last, previous)  # `last` is about to be replaced, never overwritten
            except OSError as error:
                logger.warning(f"cannot keep {previous}: {error.strerror}")
        try:
            super().save_checkpoint(filename, extra_state)
        except (OSError, RuntimeError) as error:
            Path(f"{filename}.tmp").unlink(missing_ok=True)
            raise cannot_save(filename, error) from error

    def load_checkpoint(self, filename: str, reset_optimizer: bool = False, *args: Any, **kwargs: Any) -> Any:
        resumes = Path(filename).is_file() and not reset_optimizer
        if resumes:
            self._restore_progress(resuming.read_checkpoint(Path(filename)))
        extra_state = super().load_checkpoint(filename, reset_optimizer, *args, **kwargs)
        # fairseq would make one more update before it looked.
        if resumes and (self._out_of_patience() or 0 < self.cfg.optimization.max_update <= self.get_num_updates()):
            logger.info("this run has already finished; raise --max-update or --patience to go on")
            raise SystemExit(0)
        return extra_state

    def _restore_progress(self, checkpoint: dict[str, Any]) -> None:
        resuming.refuse_changed_settings(checkpoint["cfg"], self.cfg, self.folder)
        saved = Progress(**copy.deepcopy(checkpoint["extra_state"]["progress"]))
        if saved.corpus_digest != self.progress.corpus_digest:
            raise UserError(
                f"the corpus in {self.task.cfg.data} is not the one that {self.folder} was started on; "
                "train in a new folder, with --from MODEL to build on this run's model"
            )
        self.progress = saved
        self.task.enter_stage(self.stage)
        self.reinitialize()
