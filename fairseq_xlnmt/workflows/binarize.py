"""Writing a data folder from cleaned text and a pipeline. It takes neither torch nor fairseq."""

import struct
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import batched, chain, compress, islice
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from fairseq_xlnmt.corpus.columns import Row
from fairseq_xlnmt.corpus.data_folder import (
    FORMAT,
    FORMAT_VERSION,
    Direction,
    direction_name,
    file_stem,
    is_data_folder,
)
from fairseq_xlnmt.corpus.selection import Limits
from fairseq_xlnmt.errors import UserError
from fairseq_xlnmt.files import replacing_folder, write_json, write_lines
from fairseq_xlnmt.text.pipeline import EOS, UNK, Codec, Pipeline, tag_backtranslated
from fairseq_xlnmt.text.placeholders import TrainingMasker, mask

_BATCH_ROWS = 5000


class _Binary:
    """One side of a split in fairseq's `mmap` format: the ids end to end in .bin, and an index in .idx."""

    def __init__(self, stem: Path, codec: Codec) -> None:
        self._stem = stem
        self._type: np.dtype[Any] = np.dtype("<u2" if len(codec.symbols) < 65500 else "<u4")
        self._type_code = {2: 8, 4: 9}[self._type.itemsize]  # fairseq's numbers for these types
        self._sizes: list[np.ndarray] = [np.zeros(0, "<i4")]
        self.counts = np.zeros(len(codec.symbols), np.int64)
        Path(f"{stem}.bin").touch()

    def add(self, sentences: list[list[int]]) -> None:
        lengths = np.fromiter(map(len, sentences), "<i4", len(sentences))
        ids = np.insert(np.fromiter(chain.from_iterable(sentences), self._type), np.cumsum(lengths), EOS)
        with Path(f"{self._stem}.bin").open("ab") as file:
            file.write(ids.tobytes())
        self._sizes.append(lengths + 1)
        self.counts += np.bincount(ids, minlength=len(self.counts))

    def finish(self) -> None:
        sizes = np.concatenate(self._sizes)
        offsets = (np.cumsum(sizes, dtype="<i8") - sizes) * self._type.itemsize
        header = b"MMIDIDX\x00\x00" + struct.pack("<QBQ", 1, self._type_code, len(sizes))
        Path(f"{self._stem}.idx").write_bytes(header + sizes.tobytes() + offsets.tobytes())


@dataclass
class _Written:
    counts: list[np.ndarray]  # of each id, in the source and in the target
    pairs: Counter[str]  # real, synthetic, too_long


def check_destination(out: Path) -> None:
    """Refuse to write over anything but a data folder or an empty one."""
    if out.exists() and not is_data_folder(out) and (out.is_file() or any(out.iterdir())):
        raise UserError(f"{out} exists and is not a data folder; choose a new or empty folder")


def write_data_folder(
    out: Path,
    pipeline: Pipeline,
    texts: Mapping[tuple[str, Direction], Iterable[Row]],
    report: Mapping[str, Any] | None = None,
    *,
    synthetic: Mapping[Direction, Iterable[Row]] | None = None,
    max_tokens: int = Limits.max_tokens,
) -> dict[str, Any]:
    """Write a whole data folder, or leave `out` as it was. Returns `report` with the counts added.

    `texts` has rows of normalised lines for each split and direction. `synthetic` rows are tagged
    as back-translated and end the training split. A pair over `max_tokens` is dropped and counted.
    """
    check_destination(out)
    result: dict[str, Any] = {"splits": {}, "synthetic": {}, "dropped": {}, "tokens": {}, **(report or {})}
    counts = {language: np.zeros(len(pipeline.codec(language).symbols), np.int64) for language in pipeline.languages}
    with replacing_folder(out, "config.json") as folder:
        (folder / "text").mkdir()
        for (split, direction), rows in texts.items():
            name = direction_name(direction)
            parts = {"real": rows, "synthetic": (synthetic or {}).get(direction, ()) if split == "train" else ()}
            written = _write_split(folder, split, direction, parts, pipeline, max_tokens)
            if not (kept := written.pairs["real"] + written.pairs["synthetic"]):
                raise UserError(f"every {name} {split} pair is over {max_tokens} tokens; split the text into sentences")
            result["splits"].setdefault(split, {})[name] = kept
            dropped = result["dropped"].setdefault(split, {})
            dropped[name] = dict(Counter(dropped.get(name)) + Counter(too_long=written.pairs["too_long"]))
            result["tokens"].setdefault(split, {})[name] = {
                language: {"total": int(side.sum()) - kept, "unknown": int(side[UNK])}
                for language, side in zip(direction, written.counts, strict=True)
            }
            if split == "train":
                result["synthetic"][name] = written.pairs["synthetic"]
                for language, side in zip(direction, written.counts, strict=True):
                    counts[language] += side
        for language in pipeline.languages:
            codec = pipeline.codec(language)
            entries = list(zip(codec.symbols, counts[language], strict=True))[UNK + 1 :]  # fairseq adds its four itself
            write_lines(folder / f"dict.{language}.txt", (f"{symbol} {count}" for symbol, count in entries))
        result["vocabulary"] = {language: len(pipeline.codec(language).symbols) for language in pipeline.languages}
        pipeline.save(folder / "pipeline")
        write_json(folder / "report.json", result)
        directions = list(dict.fromkeys(direction for _, direction in texts))
        write_json(
            folder / "config.json", {"format": FORMAT, "format_version": FORMAT_VERSION, "directions": directions}
        )
    return result


def _write_split(
    folder: Path,
    split: str,
    direction: Direction,
    parts: Mapping[str, Iterable[Row]],
    pipeline: Pipeline,
    max_tokens: int,
) -> _Written:
    stems = [file_stem(split, direction, language) for language in direction]
    codecs = [pipeline.codec(language) for language in direction]
    binaries = [_Binary(folder / stem, codec) for stem, codec in zip(stems, codecs, strict=True)]
    max_source = max_tokens
    if encoder := pipeline.encoder:  # its positions also hold its special tokens and our EOS
        max_source = min(max_tokens, encoder.max_length - len(encoder.prefix_ids) - len(encoder.suffix_ids) - 1)
    # Held-out targets stay as they are: they are references, which translations meet unmasked.
    masker = TrainingMasker() if split == "train" else lambda source, target: (mask(source), target)
    pairs: Counter[str] = Counter()
    with tqdm(desc=f"binarising {split}", unit=" pairs", leave=False, disable=None) as progress:
        for kind, rows in parts.items():
            for batch, sources, targets in _encode(rows, masker, *codecs):
                if kind == "synthetic":
                    sources = list(map(tag_backtranslated, sources))
                fits = [len(s) <= max_source and len(t) <= max_tokens for s, t in zip(sources, targets, strict=True)]
                for binary, sentences in zip(binaries, (sources, targets), strict=True):
                    binary.add(list(compress(sentences, fits)))
                for column, lines in enumerate(zip(*batch, strict=True)):
                    name = stems[column] if column < 2 else f"{stems[1]}.{column - 1}"
                    with (folder / "text" / name).open("ab") as file:
                        file.write("\n".join([*compress(lines, fits), ""]).encode())
                pairs.update({kind: sum(fits), "too_long": len(fits) - sum(fits)})
                progress.update(len(batch))
    for binary in binaries:
        binary.finish()
    return _Written([binary.counts for binary in binaries], pairs)


def _encode(
    rows: Iterable[Row], masker: Callable[[str, str], tuple[str, str]], source_codec: Codec, target_codec: Codec
) -> Iterator[tuple[Sequence[Row], list[list[int]], list[list[int]]]]:
    """Batches of rows with their ids. SentencePiece releases the GIL, so it encodes one while we mask the next."""
    with ThreadPoolExecutor(1) as source_thread, ThreadPoolExecutor(1) as target_thread:

        def start(batch: Sequence[Row]) -> Callable[[], tuple[Sequence[Row], list[list[int]], list[list[int]]]]:
            sources, targets = zip(*(masker(row[0], row[1]) for row in batch), strict=True)
            source_ids = source_thread.submit(source_codec.encode_batch, sources)
            target_ids = target_thread.submit(target_codec.encode_batch, targets)
            return lambda: (batch, source_ids.result(), target_ids.result())

        started = deque(map(start, islice(remaining := batched(rows, _BATCH_ROWS), 2)))
        while started:
            yield started.popleft()()
            started.extend(map(start, islice(remaining, 1)))
