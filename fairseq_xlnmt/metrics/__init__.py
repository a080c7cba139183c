"""Translation scores and their significance. No torch, no fairseq."""
