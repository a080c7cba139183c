"""Word alignment and the phrase-based baseline, both on Thot. No torch, no fairseq."""
