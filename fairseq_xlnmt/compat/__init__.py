"""The only place that patches fairseq: one file per reason, each with an `apply` function."""

INSTALL_FAIRSEQ = "pip install --no-deps fairseq==0.12.2"


# Applied whenever fairseq is imported: without them it does not run at all on today's Python and torch.
REPAIRS = ("better_transformer", "safe_loading", "user_dir")
# Applied only once the plugin is asked for.
EXTENSIONS = (
    "atomic_copies",
    "decoding_defaults",
    "distributed",
    "nan_detector",
    "quiet_errors",
    "replace_unk",
    "trainer_class",
    "untrusted_settings",
)

_applied: set[str] = set()


def apply(names: tuple[str, ...]) -> None:
    import importlib

    for name in names:
        if name not in _applied:
            _applied.add(name)
            importlib.import_module(f"{__name__}.{name}").apply()


def require_fairseq() -> None:
    import importlib.util

    from fairseq_xlnmt.errors import UserError

    if importlib.util.find_spec("fairseq") is None:
        raise UserError(f"fairseq is not installed; run: {INSTALL_FAIRSEQ}")


def import_fairseq() -> None:
    """Import fairseq with all our patches, also where the start-up hook is not installed."""
    import logging

    from fairseq_xlnmt.compat import hook

    require_fairseq()
    hook.install()
    # One of fairseq's modules sets up the root logger, unless that has a handler already.
    logging.root.addHandler(placeholder := logging.NullHandler())
    try:
        import fairseq  # noqa: F401
    finally:
        logging.root.removeHandler(placeholder)

    apply(REPAIRS + EXTENSIONS)
