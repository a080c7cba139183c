"""One reader for each family of corpus files. A reader turns an open file into units: texts by language."""
