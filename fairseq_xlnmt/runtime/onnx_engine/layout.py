"""What the `engine` folder of a model holds, and how its graphs name their tensors."""

from dataclasses import asdict, dataclass
from pathlib import Path

from fairseq_xlnmt.errors import UserError
from fairseq_xlnmt.files import read_json, write_json

FOLDER = "engine"
FORMAT_VERSION = 2
MANIFEST = "engine.json"
ENCODER = "encoder.onnx"
TABLE = "table.npy"  # a large embedding table, which the encoder takes as its input "table"
DECODER = "decoder.onnx"
GREEDY, BEAM = LOOPS = "greedy.onnx", "beam.onnx"  # a small decoder again, inside each kind of loop
REORDER = "reorder.onnx"  # picks rows of the decoder's state
COLUMNS = "columns.onnx"  # picks a shortlist's part of the output layer
SHORTLIST = "shortlist.safetensors"

# What the encoder hands to the decoder is batch-first, and the start of its name says how the search treats it.
SHARED = "shared."  # constant, with one row for each sentence, which all its hypotheses read
MEMORY = "memory."  # constant, with one row for each hypothesis
STATE = "state."  # one row for each hypothesis; a step returns its next value as NEXT + name
NEXT = "next."
FIRST, LAST = "first.", "last."  # a loop takes the state as FIRST + name, and returns it as LAST + name

REPAIR = "export the model again, or translate with the fairseq engine"


@dataclass(frozen=True)
class Manifest:
    search: str  # "stepwise", or for a one-pass decoder "lengths" or "ctc"
    precision: str
    languages: list[str]  # a language's index is its tag; empty for a model without tags
    max_source: int  # tokens, with EOS
    max_target: int  # tokens, without EOS
    vocabulary_size: int
    shortlist: bool

    def write(self, folder: Path) -> None:
        write_json(folder / MANIFEST, {"format_version": FORMAT_VERSION, **asdict(self)})

    @classmethod
    def read(cls, folder: Path) -> "Manifest":
        values = read_json(folder / MANIFEST)
        try:
            if values.pop("format_version") > FORMAT_VERSION:
                raise UserError(f"{folder} was written by a later release; upgrade fairseq_xlnmt, or {REPAIR}")
            return cls(**values)
        except (AttributeError, KeyError, TypeError) as error:
            raise UserError(f"{folder / MANIFEST} is damaged ({error}); {REPAIR}") from error
