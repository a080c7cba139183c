from pathlib import Path

from setuptools import Distribution, find_packages, setup

# fairseq itself is missing on purpose: its metadata pins an omegaconf that current pip and uv refuse,
# so it is installed with --no-deps, and what it needs is declared here.
FAIRSEQ_NEEDS = ["bitarray", "cffi", "hydra-core>=1.0.7,<1.4", "omegaconf>=2.0.5,<2.4", "regex", "tqdm"]


class DistributionWithHook(Distribution):
    # An editable install copies data files only if a method of this name says that there are some.
    has_data = Distribution.has_data_files


setup(
    name="fairseq_xlnmt",
    version="0.1.0",
    packages=find_packages(include=["fairseq_xlnmt*"]),
    package_data={"": ["py.typed", "*.html", "*.jinja", "*.flags"], "fairseq_xlnmt": ["presets/*"]},
    # A wheel's data folder has a sibling, purelib, which installers unpack into site-packages.
    data_files=[("../purelib", ["fairseq_xlnmt.pth"])],
    distclass=DistributionWithHook,
    entry_points={"console_scripts": ["xlnmt = fairseq_xlnmt.cli:main"]},
)
