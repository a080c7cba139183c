import shutil

import pytest
from support import ROOT

from fairseq_xlnmt import Translator
from fairseq_xlnmt.cli import main

FIXTURES = ROOT / "tests/fixtures"


@pytest.fixture(scope="session")
def model():
    """A trained model that spells Chinese digits in Malay. Read it only."""
    return FIXTURES / "model-v1"


@pytest.fixture(scope="session")
def data():
    """The data folder that `model` was trained on."""
    return FIXTURES / "data-v1"


@pytest.fixture
def copy(model, tmp_path):
    return shutil.copytree(model, tmp_path / "copy")


@pytest.fixture(scope="session")
def translator(model):
    return Translator.load(model, threads=1)


@pytest.fixture
def command(capsys):
    """`xlnmt` in this process: its output, or with `refused=True` the one line of its refusal."""

    def run(*args, refused=False):
        status = main(list(map(str, args)))
        out, err = capsys.readouterr()
        assert bool(status) == refused, err
        assert not refused or len(err.splitlines()) == 1, err
        return err if refused else out

    return run
