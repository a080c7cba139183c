"""What the endpoints do, apart from HTTP."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator, Sequence
from itertools import islice
from typing import Any

from fairseq_xlnmt.runtime.server.batcher import Batcher
from fairseq_xlnmt.runtime.server.catalogue import Catalogue
from fairseq_xlnmt.runtime.server.formats import FORMATS, Html, PlainText
from fairseq_xlnmt.runtime.server.protocol import DetectRequest, TranslateRequest

# A long request takes turns with the others, this much at a time.
_TURN_LINES = 256
_TURN_CHARACTERS = 20_000
# Below this confidence, one text of a list is taken to be in the language of the whole list.
_SURE = 99.9

_Search = tuple[tuple[str, str], int]  # a direction, and how many translations of each line


class Service:
    def __init__(self, catalogue: Catalogue, options: dict[str, Any]) -> None:
        for translator in catalogue.translators.values():
            translator.search_options(**options)  # refuses bad ones now, not at every request
        self._catalogue, self._options = catalogue, options
        self._batcher = Batcher(self._translate_batch, 2 * _TURN_LINES)

    def _translate_batch(self, search: _Search, lines: list[str]) -> list[list[str]]:
        direction, nbest = search
        nbest = min(nbest, self._options.get("beam") or nbest)
        found = self._catalogue.translators[direction].alternatives(lines, *direction, nbest=nbest, **self._options)
        return [[translation.text for translation in translations] for translations in found]

    def detect(self, request: DetectRequest) -> list[dict[str, Any]]:
        best, *others = self._catalogue.detect(" ".join(request.texts), self._catalogue.languages)
        return [_detection(*found) for found in [best, *(other for other in others if other[1] >= 1)]]

    async def translate(self, request: TranslateRequest, check_wanted: Callable[[], Awaitable[None]]) -> dict[str, Any]:
        """`check_wanted` raises if the client has gone, and is called between turns."""
        directions = self._catalogue.directions(request.source, request.target)
        nbest = 1 + max(request.alternatives, 0) if request.format == "text" else 1

        def prepare() -> tuple[list[PlainText | Html], list[tuple[str, float]]]:
            documents = [FORMATS[request.format](text) for text in request.texts]
            return documents, self._sources([" ".join(document.lines) for document in documents], list(directions))

        is_light = request.format == "text" and len(directions) == 1
        documents, sources = prepare() if is_light else await asyncio.to_thread(prepare)
        lines: dict[str, list[str]] = {language: [] for language in directions}
        for document, (language, _) in zip(documents, sources, strict=True):
            lines[language] += document.lines
        translated = {
            language: iter(await self._in_turns((directions[language], nbest), lines[language], check_wanted))
            for language in directions
        }
        versions = [
            _versions(document, list(islice(translated[language], len(document.lines))), nbest)
            for document, (language, _) in zip(documents, sources, strict=True)
        ]

        answer: dict[str, list[Any]] = {"translatedText": [texts[0] for texts in versions]}
        if request.source == "auto":
            answer["detectedLanguage"] = [_detection(*source) for source in sources]
        if request.alternatives > 0:
            answer["alternatives"] = [texts[1:] for texts in versions]
        return answer if isinstance(request.q, list) else {name: values[0] for name, values in answer.items()}

    def _sources(self, texts: list[str], candidates: list[str]) -> list[tuple[str, float]]:
        if len(candidates) == 1:
            return [(candidates[0], 100.0)] * len(texts)
        overall = self._catalogue.detect(" ".join(texts), candidates)[0]
        own = (self._catalogue.detect(text, candidates)[0] for text in texts)
        return [found if found[1] >= _SURE else overall for found in own]

    async def _in_turns(
        self, search: _Search, lines: list[str], check_wanted: Callable[[], Awaitable[None]]
    ) -> list[list[str]]:
        results: list[list[str]] = []
        for turn in _turns(lines):
            if results:
                await check_wanted()
            results += await self._batcher.submit(search, turn)
        return results


def _turns(lines: list[str]) -> Iterator[list[str]]:
    start = size = 0
    for end, line in enumerate(lines, 1):
        size += len(line)
        if end == len(lines) or end - start == _TURN_LINES or size >= _TURN_CHARACTERS:
            yield lines[start:end]
            start, size = end, 0


def _versions(document: PlainText | Html, candidates: Sequence[list[str]], nbest: int) -> list[str]:
    """The document with the best translation of every line, then with the second best, and so on, without repeats."""
    ranks = ([texts[min(rank, len(texts) - 1)] for texts in candidates] for rank in range(nbest))
    return list(dict.fromkeys(map(document.assemble, ranks)))


def _detection(language: str, confidence: float) -> dict[str, Any]:
    return {"confidence": confidence, "language": language}
