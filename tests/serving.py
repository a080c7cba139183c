"""A server on loopback for tests, and a translator for it whose search is a word list, so that answers are known."""

import json
import re
import threading
import urllib.error
import urllib.request
from contextlib import contextmanager

from support import DIGITS, write_toy_corpus

from fairseq_xlnmt.files import read_lines, write_lines
from fairseq_xlnmt.runtime.model_folder import ModelFolder
from fairseq_xlnmt.runtime.server.app import create_app
from fairseq_xlnmt.runtime.server.hosting import build_server, listen, url_of
from fairseq_xlnmt.runtime.server.settings import ServerSettings
from fairseq_xlnmt.runtime.translator import Translator
from fairseq_xlnmt.text.pipeline import Pipeline
from fairseq_xlnmt.text.translation import Hypothesis
from fairseq_xlnmt.workflows.prepare import prepare

WORDS = {language: words.split() for language, words in DIGITS.items()}
WORDS["mong"] = ["ᠲᠡᠭ", "ᠨᠢᠭᠡ", "ᠬᠣᠶᠠᠷ", "ᠭᠤᠷᠪᠠ", "ᠳᠥᠷᠪᠡ", "ᠲᠠᠪᠤ", "ᠵᠢᠷᠭᠤᠭ\u180eᠠ", "ᠳᠣᠯᠤᠭ\u180eᠠ", "ᠨᠠᠢᠮᠠ", "ᠶᠢᠰᠦ"]


def replace_words(text, source, target):
    words = dict(zip(WORDS[source], WORDS[target], strict=True))
    return re.sub("|".join(words), lambda match: words[match[0]], text)


class WordListEngine:
    """Replaces the digits' names and copies the rest. The n-th alternative ends in n exclamation marks."""

    def __init__(self, pipeline):
        self.pipeline = pipeline
        self.batch_sizes = []
        self.searching, self.released = threading.Event(), threading.Event()
        self.released.set()

    def search(self, sources, direction, options):
        self.batch_sizes.append(len(sources))
        self.searching.set()
        assert self.released.wait(60)
        source_codec, target_codec = map(self.pipeline.codec, direction)
        texts = [replace_words(source_codec.decode(ids), *direction) for ids in sources]
        for text in texts:
            if "crash" in text:
                raise RuntimeError(f"cannot translate {text}")
        return [[Hypothesis(target_codec.encode(text + "!" * n), -n) for n in range(options.nbest)] for text in texts]

    @contextmanager
    def held(self):
        """Inside the block, a search starts but does not end."""
        self.searching.clear()
        self.released.clear()
        try:
            yield
        finally:
            self.released.set()


def word_list_translator(folder):
    """A real `Translator`, text pipeline and all, on a `WordListEngine`."""
    corpus = write_toy_corpus(folder / "corpus", ("en", "ms", "de"), train=200, held_out=5)
    for split in ("train", "valid", "test"):
        lines = read_lines(corpus / f"{split}.en")
        write_lines(corpus / f"{split}.mong", (replace_words(line, "en", "mong") for line in lines))
    directions = [("en", "ms"), ("de", "ms"), ("en", "mong"), ("mong", "en")]
    prepare(directions, [corpus / "train"], folder / "data", valid=[corpus / "valid"], test=[corpus / "test"])
    pipeline = Pipeline.load(folder / "data" / "pipeline")
    engine = WordListEngine(pipeline)
    config = {"task": {}, "model": {}, "decoding": {}, "files": {}}
    return Translator(ModelFolder(folder / "data", config, pipeline), engine, "words"), engine


@contextmanager
def serving(*translators, **options):
    """Serve from a thread on a free loopback port, and yield the URL."""
    settings = ServerSettings(port=0, **options)
    server = build_server(create_app(translators, settings), settings)
    with listen(settings) as listener:
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            yield url_of(listener)
        finally:
            server.should_exit = True
            thread.join()


def call(url, body=None, headers=None, **fields):
    """The status and JSON answer of a request with a raw body, or with fields as JSON, or with neither."""
    if fields:
        body, headers = json.dumps(fields).encode(), {"Content-Type": "application/json", **(headers or {})}
    try:
        response = urllib.request.urlopen(urllib.request.Request(url, body, headers or {}), timeout=60)
    except urllib.error.HTTPError as error:
        response = error
    with response:
        return response.status, json.load(response)
