"""The settings of `pretrain`, apart from it so that they can be checked before torch is imported."""

from dataclasses import dataclass

from fairseq_xlnmt.errors import UserError

HEAD_WIDTH = 32


@dataclass(frozen=True)
class PretrainOptions:
    start: str | None = None  # an XLNet to continue, by hub id or folder
    language: str | None = None  # only helps to recognise legacy encodings
    layers: int | None = None  # 4
    width: int | None = None  # 256
    vocabulary_size: int | None = None  # fitted to the text
    updates: int | None = None  # 30 passes over the text, within 300 to 20,000 updates
    batch_size: int = 32  # blocks of 64 tokens
    lr: float | None = None  # the peak rate: 1e-3, or 5e-5 when continuing
    seed: int = 1

    def check(self) -> None:
        for name in ("layers", "width", "vocabulary_size", "updates", "batch_size", "lr", "seed"):
            flag, value = f"--{name.replace('_', '-')}", getattr(self, name)
            if value is not None and not value > 0:
                raise UserError(f"{flag} must be above 0, not {value}")
            if value and self.start and name in ("layers", "width", "vocabulary_size"):
                raise UserError(f"{flag} cannot change an existing encoder; drop it or --from")
        if self.width and self.width % HEAD_WIDTH:
            raise UserError(f"--width must be a multiple of {HEAD_WIDTH}, the width of an attention head")
