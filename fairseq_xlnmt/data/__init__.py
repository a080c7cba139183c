"""Datasets and caches that feed fairseq's trainer."""
