from argparse import ArgumentParser
from dataclasses import dataclass, field
from typing import List, Optional  # noqa: UP035

import fairseq_xlnmt


def test_fairseq_reads_flags_from_old_and_new_spellings_of_a_type():
    fairseq_xlnmt.register()
    from fairseq.dataclass import FairseqDataclass
    from fairseq.dataclass.utils import gen_parser_from_dataclass

    @dataclass
    class Config(FairseqDataclass):
        old_count: Optional[int] = None  # noqa: UP045
        new_count: int | None = None
        old_rates: Optional[List[float]] = None  # noqa: UP006, UP045
        new_rates: list[float] | None = None
        sizes: list[int] = field(default_factory=lambda: [1, 2])

    parser = ArgumentParser()
    gen_parser_from_dataclass(parser, Config())
    given = parser.parse_args("--old-count 3 --new-count 4 --old-rates 1e-3 --new-rates 0.5,2".split())
    assert vars(given) == {"old_count": 3, "new_count": 4, "old_rates": [1e-3], "new_rates": [0.5, 2], "sizes": [1, 2]}
