"""The only place that patches fairseq: one file per reason, each with an `apply` function."""

INSTALL_FAIRSEQ = "pip install --no-deps fairseq==0.12.2"


def import_fairseq() -> None:
    """Import fairseq with our patches, also where the start-up hook is not installed."""
    import importlib.util

    from fairseq_xlnmt.compat import hook
    from fairseq_xlnmt.errors import UserError

    hook.install()
    if importlib.util.find_spec("fairseq") is None:
        raise UserError(f"fairseq is not installed; run: {INSTALL_FAIRSEQ}")
    importlib.import_module("fairseq")
    repair()


_repaired = False


def repair() -> None:
    """Mend what is broken in an imported fairseq for every program, plugin or not. Idempotent."""
    global _repaired
    if _repaired:
        return
    _repaired = True
    from fairseq_xlnmt.compat import better_transformer, safe_loading, user_dir

    for patch in (better_transformer, safe_loading, user_dir):
        patch.apply()
