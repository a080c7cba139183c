"""Losses for fairseq's criterion registry."""
