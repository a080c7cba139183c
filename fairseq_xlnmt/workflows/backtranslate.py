"""Back-translation (Sennrich et al. 2016): a reverse model invents a source for each line of real target text."""

import shutil
from pathlib import Path
from typing import Any

from fairseq_xlnmt.corpus.lines import read_text_lines
from fairseq_xlnmt.errors import UserError
from fairseq_xlnmt.files import read_json, replacing_file, write_json, write_lines
from fairseq_xlnmt.runtime.model_folder import file_digest
from fairseq_xlnmt.runtime.streams import count_lines
from fairseq_xlnmt.runtime.translator import Translator
from fairseq_xlnmt.text.languages import normalize
from fairseq_xlnmt.workflows.resumable import progress_folder, translate_resumably


def backtranslate(
    translator: Translator, text: Path, out: Path, src: str | None = None, tgt: str | None = None, **options: Any
) -> tuple[Path, Path]:
    """Write the corpus `out`: the real side and the synthetic one, which are returned, both line for line with `text`.

    `src` and `tgt` are the reverse model's, so `text` is in `src`.
    """
    direction = translator.direction(src, tgt)
    real, synthetic = (Path(f"{out}.{language}") for language in direction)
    in_place = real.exists() and real.samefile(text)  # then the real side is there already
    # Only the files of an earlier back-translation are replaced, since any others are likely to be a real corpus.
    record = real.with_name(f".{out.name}.backtranslated")
    for path in [synthetic] if in_place else [real, synthetic]:
        if path.exists() and not (record.exists() and read_json(record).get(path.name) == file_digest(path)):
            raise UserError(f"{path} exists and was not written by this command; choose another --out")
    with progress_folder(out) as folder:
        lines = folder / "input"
        write_lines(lines, map(normalize, read_text_lines(text, direction[:1])))
        if not count_lines(lines, direction[0]):
            raise UserError(f"{text} is empty; give text in {direction[0]}, one sentence a line")
        sides = {synthetic: translate_resumably(translator, lines, direction, folder, **options)}
        sides |= {} if in_place else {real: lines}
        for path in sides:  # so that a new side never stands beside an old one
            path.unlink(missing_ok=True)
        write_json(record, {path.name: file_digest(done) for path, done in sides.items()})
        for path, done in sides.items():
            with replacing_file(path) as draft:
                shutil.copyfile(done, draft)
    return real, synthetic
