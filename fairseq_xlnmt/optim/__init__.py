"""Optimisers and schedules for fairseq's registries."""
