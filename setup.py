import re
from pathlib import Path

from setuptools import Distribution, find_packages, setup

HERE = Path(__file__).parent

# fairseq itself is missing on purpose: its metadata pins an omegaconf that current pip and uv refuse,
# so it is installed with --no-deps, and what it needs is declared here.
FAIRSEQ = ["bitarray", "cffi", "hydra-core>=1.3,<1.4", "omegaconf>=2.3,<2.4", "regex", "tqdm"]
MODELS = ["filelock", "huggingface-hub", "numpy>=2.3", "safetensors", "torch>=2.9", "transformers>=5"]
ENGINE = ["onnx>=1.17", "onnxruntime>=1.24.1"]
TEXT = ["langcodes[data]", "morfessor", "rjieba", "sentencepiece>=0.2", "sil-thot>=3.5", "subword-nmt", "tokenizers"]
CORPORA = ["charset-normalizer>=3.4", "defusedxml", "lxml>=5", "openpyxl", "polib", "py3langid"]
REPORTS = ["jinja2", "matplotlib", "pyyaml", "rapidfuzz", "sacrebleu>=2.4,<3", "tabulate"]

EXTRAS = {
    "serve": ["fastapi", "httptools", "python-multipart", "uvicorn"],
    "smt": ["scipy"],
    "data": ["opustools"],
    "tensorboard": ["tensorboard"],
    "bench": ["ctranslate2"],
    "test": ["hypothesis", "import-linter", "libretranslatepy", "mypy", "playwright", "pytest", "pytest-xdist", "ruff"],
}


class DistributionWithHook(Distribution):
    # An editable install copies data files only if a method of this name says that there are some.
    has_data = Distribution.has_data_files


setup(
    name="fairseq_xlnmt",
    version=re.search(r'__version__ = "(.+)"', (HERE / "fairseq_xlnmt/__init__.py").read_text(encoding="utf-8"))[1],
    description="Low-resource machine translation for fairseq: from a small parallel corpus to a model you can ship",
    long_description=(HERE / "README.md").read_text(encoding="utf-8"),
    long_description_content_type="text/markdown",
    license="MIT",
    python_requires=">=3.14",
    install_requires=FAIRSEQ + MODELS + ENGINE + TEXT + CORPORA + REPORTS,
    extras_require={**EXTRAS, "all": sorted({name for names in EXTRAS.values() for name in names})},
    packages=find_packages(include=["fairseq_xlnmt*"]),
    package_data={"": ["py.typed", "*.jinja", "*.flags"]},
    # A wheel's data folder has a sibling, purelib, which installers unpack into site-packages.
    data_files=[("../purelib", ["fairseq_xlnmt.pth"])],
    distclass=DistributionWithHook,
    entry_points={"console_scripts": ["xlnmt = fairseq_xlnmt.cli:main"]},
)
