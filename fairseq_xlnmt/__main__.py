"""``python -m fairseq_xlnmt`` is the ``xlnmt`` command."""

import sys

from fairseq_xlnmt.cli import main

if __name__ == "__main__":
    sys.exit(main())
