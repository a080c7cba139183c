"""How well a multilingual model's embedding table aligns its languages."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import safetensors.numpy

from fairseq_xlnmt.corpus.data_folder import DataFolder, Direction, direction_name, is_data_folder
from fairseq_xlnmt.corpus.reading import read_pairs
from fairseq_xlnmt.errors import UserError
from fairseq_xlnmt.metrics.retrieval import retrieval_accuracy
from fairseq_xlnmt.runtime.model_folder import WEIGHTS, ModelFolder
from fairseq_xlnmt.text.languages import same_language

Lists = dict[Direction, list[tuple[str, str]]]

_TABLE = "encoder.embed_tokens.weight"
_LANGUAGE_PAIR = r"([A-Za-z_]+)-([A-Za-z_]+)"


@dataclass(frozen=True)
class ProbeResult:
    probe: str
    direction: str
    accuracy: float  # percent
    queries: int


class Probe:
    """A word or a sentence is the element-wise maximum of its pieces' vectors, whatever its language."""

    def __init__(self, model: str | Path) -> None:
        folder = ModelFolder.open(model)
        self.pipeline = folder.pipeline
        self.codec = self.pipeline.codec(self.pipeline.languages[0])
        table = safetensors.numpy.load_file(folder.checked(WEIGHTS)).get(_TABLE)
        shared = all(self.pipeline.codec(language) is self.codec for language in self.pipeline.languages)
        if table is None or not shared or not folder.config["model"].get("share_all_embeddings"):
            raise UserError(
                f"{folder.path} has no embedding table that all its languages share; "
                "probe a model that was trained with --share-all-embeddings"
            )
        self.table = table.astype(np.float32)

    def embed(self, texts: list[str]) -> np.ndarray:
        return np.stack([self.table[ids].max(axis=0) for ids in self.codec.encode_batch(texts)])

    def score(self, name: str, lists: Lists, cosine: bool = True) -> list[ProbeResult]:
        """Top-1 accuracy for each list, in both directions."""
        return [
            ProbeResult(name, direction_name(direction), *retrieval_accuracy(pairs, self.embed, cosine))
            for (left, right), forward in lists.items()
            for direction, pairs in (((left, right), forward), ((right, left), [(b, a) for a, b in forward]))
        ]

    def read(self, arguments: Sequence[str]) -> Lists:
        """Aligned lists by language pair. See `_find` for what an argument may be."""
        lists: Lists = {}
        for argument in arguments:
            found = list(self._find(argument))
            if not found:
                known = ", ".join(self.pipeline.languages)
                raise UserError(
                    f"{argument} has no list for two of the model's languages ({known}); name one L1-L2.tsv"
                )
            for direction, pairs in found:
                if not pairs:
                    raise UserError(f"{argument} has no {direction_name(direction)} pairs; check its columns")
                if direction[::-1] in lists:
                    lists[direction[1], direction[0]] += [(b, a) for a, b in pairs]
                else:
                    lists.setdefault(direction, []).extend(pairs)
        return lists

    def _find(self, argument: str) -> Iterator[tuple[Direction, list[tuple[str, str]]]]:
        """`L1-L2=CORPUS`, a data folder's test set, files named `L1-L2.*`, a folder of those, or a corpus prefix."""
        path = Path(argument)
        trained = list({frozenset(pair): pair for pair in reversed(self.pipeline.directions)}.values())[::-1]
        if (named := re.fullmatch(f"{_LANGUAGE_PAIR}=(.+)", argument)) and not path.exists():
            if direction := self._known(named[1], named[2]):
                yield direction, read_pairs(named[3], direction)
        elif is_data_folder(path):
            data = DataFolder.open(path)
            for pair in data.directions:
                if direction := self._known(*pair):
                    yield (
                        direction,
                        list(zip(data.sources("test", pair), data.references("test", pair)[0], strict=True)),
                    )
        elif path.is_dir() or (path.is_file() and re.match(rf"{_LANGUAGE_PAIR}\.", path.name)):
            for file in sorted(path.iterdir()) if path.is_dir() else [path]:
                if (named := re.match(rf"{_LANGUAGE_PAIR}\.", file.name)) and (
                    direction := self._known(*named.groups())
                ):
                    yield direction, read_pairs(str(file), direction)
        elif path.is_file() and len(trained) > 1:
            raise UserError(f"the languages of {path} are unclear; give it as {direction_name(trained[0])}={path}")
        else:
            for direction in trained:
                yield direction, read_pairs(argument, direction)

    def _known(self, *tags: str) -> Direction | None:
        """The model's own names for two languages, if it has both."""
        languages = self.pipeline.languages
        left, right = (next((known for known in languages if same_language(known, tag)), None) for tag in tags)
        return (left, right) if left and right and left != right else None
