from setuptools import find_packages, setup

setup(
    name="fairseq_xlnmt",
    version="0.1.0",
    packages=find_packages(include=["fairseq_xlnmt*"]),
    package_data={"": ["py.typed", "*.html", "*.jinja", "*.flags"], "fairseq_xlnmt": ["presets/*"]},
    data_files=[("../purelib", ["fairseq_xlnmt.pth"])],
    entry_points={"console_scripts": ["xlnmt = fairseq_xlnmt.cli:main"]},
)
