"""Tasks for fairseq's task registry."""
