import pytest
from support import write_tiny_xlnet, write_toy_corpus

import fairseq_xlnmt
from fairseq_xlnmt.text.learning import PipelineOptions
from fairseq_xlnmt.workflows.prepare import prepare

fairseq_xlnmt.register()


@pytest.fixture(scope="session")
def toy_corpus(tmp_path_factory):
    return write_toy_corpus(tmp_path_factory.mktemp("corpus"), train=300, held_out=10)


def prepared(corpus, out, **options):
    held_out = {"valid": [corpus / "valid"], "test": [corpus / "test"]}
    prepare([("zh", "ms")], [corpus / "train"], out, **held_out, options=PipelineOptions(**options))
    return out


@pytest.fixture(scope="session")
def xlnet_data(toy_corpus, tmp_path_factory):
    encoder = write_tiny_xlnet(tmp_path_factory.mktemp("xlnet"))
    return prepared(toy_corpus, tmp_path_factory.mktemp("data") / "xlnet", encoder=str(encoder))


@pytest.fixture(scope="session")
def plain_data(toy_corpus, tmp_path_factory):
    return prepared(toy_corpus, tmp_path_factory.mktemp("data") / "plain")
