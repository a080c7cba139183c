"""Architectures for fairseq's model registry."""
