"""An order of the pairs whose batches need little padding on either side."""

import numpy as np
from fairseq.data import LanguagePairDataset


class TightlyBatchedPairs(LanguagePairDataset):
    """fairseq sorts by the source's length, which leaves up to a fifth of a batch's targets as padding."""

    def ordered_indices(self) -> np.ndarray:
        indices = super().ordered_indices()  # pairs of equal lengths are shuffled
        source, target = (sizes[indices].astype(np.int64) for sizes in (self.src_sizes, self.tgt_sizes))
        longer = np.maximum(source, target)
        # Back and forth, so that a batch which spans two lengths holds pairs of the same shape.
        return indices[np.lexsort((np.where(longer % 2, source - target, target - source), longer))]
