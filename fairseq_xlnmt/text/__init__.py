"""Raw lines to tokens and back. No torch, no fairseq."""
