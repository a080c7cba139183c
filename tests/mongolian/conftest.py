import pytest
from support import write_toy_corpus

from fairseq_xlnmt.cli import main


@pytest.fixture(scope="package")
def corpus(tmp_path_factory):
    return write_toy_corpus(tmp_path_factory.mktemp("corpus"), ("mn", "ms"), train=600)


@pytest.fixture(scope="package")
def data(corpus):
    """Spelt digits, with a target vocabulary too small for two of them."""
    splits = [f"--{split}={corpus / split}" for split in ("train", "valid", "test")]
    vocabulary = ["--segmentation=word", "--max-target-vocabulary=8"]
    assert main(["prepare", "--src=mn", "--tgt=ms", *splits, *vocabulary, f"--out={corpus / 'data'}"]) == 0
    return corpus / "data"
