"""A two-dimensional map of words that translate each other, coloured by language."""

from collections import Counter, defaultdict
from pathlib import Path

import matplotlib
import numpy as np
from matplotlib.figure import Figure

from fairseq_xlnmt.files import replacing_file
from fairseq_xlnmt.metrics.retrieval import unit_length
from fairseq_xlnmt.workflows.probe import Lists, Probe

NUM_MEANINGS = 14
_MARKERS = "os^Dv<>p"


def choose_meanings(probe: Probe, dictionaries: Lists) -> list[dict[str, str]]:
    """Words by language for a few meanings. The choice looks at spelling only, never at how near the vectors are."""
    pivot = Counter(language for direction in dictionaries for language in direction).most_common(1)[0][0]
    translations: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for direction, pairs in dictionaries.items():
        if pivot in direction:
            side = direction.index(pivot)
            for pair in pairs:
                translations[pair[side]][direction[1 - side]].append(pair[1 - side])

    def num_pieces(word: str) -> int:
        return len(probe.codec.encode(word))

    def usefulness(word: str) -> tuple[int, int, int]:
        # In many languages; one piece in each, so common in training; and with few senses.
        others = translations[word].values()
        pieces = num_pieces(word) + sum(min(map(num_pieces, words)) for words in others)
        return -len(others), pieces, sum(map(len, others))

    # A word spelt alike in two languages has one vector, and would show nothing.
    distinct = [word for word, others in translations.items() if all(word not in words for words in others.values())]
    return [
        {pivot: word} | {language: min(words, key=num_pieces) for language, words in translations[word].items()}
        for word in sorted(distinct or translations, key=usefulness)[:NUM_MEANINGS]
    ]


def plot_words(probe: Probe, dictionaries: Lists, path: Path) -> None:
    """Draw the first two principal components, with a line from each word to the middle of its translations."""
    meanings = choose_meanings(probe, dictionaries)
    rows = [(number, language, word) for number, words in enumerate(meanings) for language, word in words.items()]
    numbers, languages, words = map(np.array, zip(*rows, strict=True))
    vectors = unit_length(probe.embed(words.tolist()))
    vectors -= vectors.mean(axis=0)
    points = vectors @ np.linalg.svd(vectors, full_matrices=False).Vh[:2].T

    figure = Figure(figsize=(8, 6.5), layout="constrained")
    axes = figure.subplots()
    for point, number, word in zip(points, numbers, words, strict=True):
        axes.plot(*np.stack([point, points[numbers == number].mean(axis=0)]).T, color="0.75", linewidth=0.8, zorder=0)
        axes.annotate(word, point, xytext=(4, 3), textcoords="offset points", fontsize=8, parse_math=False)
    for index, language in enumerate(dict.fromkeys(languages)):
        x, y = points[languages == language].T
        axes.scatter(x, y, s=28, marker=_MARKERS[index % len(_MARKERS)], label=language)
    axes.set(xticks=[], yticks=[], xlabel="First principal component", ylabel="Second principal component")
    axes.legend(title="Language")
    # Text stays text in an SVG, so the viewer's fonts draw the scripts that matplotlib's lack.
    with replacing_file(path) as draft, matplotlib.rc_context({"svg.fonttype": "none"}):
        figure.savefig(draft, format=path.suffix[1:].lower(), dpi=150)
