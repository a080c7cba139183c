"""Reading, cleaning and splitting parallel corpora. No torch, no fairseq."""
