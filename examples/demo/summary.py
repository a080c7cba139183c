"""Print the demo's first held-out translations, and its scores beside those of the same outputs shuffled."""

import random
import sys
from pathlib import Path

from fairseq_xlnmt.files import read_lines
from fairseq_xlnmt.metrics.scoring import score

folder = Path(sys.argv[1])
sources, references, outputs = (read_lines(folder / name) for name in ("corpus/test.zh", "corpus/test.ms", "test.ms"))

for source, output, reference in list(zip(sources, outputs, references, strict=True))[:8]:
    print(f"\nsource     {source}\nmodel      {output}\nreference  {reference}")

scores = score(outputs, [references], "ms")
shuffled = score(random.Random(1).sample(outputs, len(outputs)), [references], "ms")
print(f"\nOn {len(sources)} held-out lines: BLEU {scores['bleu']['score']:.1f}, chrF {scores['chrf']['score']:.1f}")
print(f"The same outputs shuffled: BLEU {shuffled['bleu']['score']:.1f}, chrF {shuffled['chrf']['score']:.1f}")
