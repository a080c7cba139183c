"""The error that stands for a mistake the user can fix."""


class UserError(Exception):
    """Its message is one line that names the cause and the fix; commands print it without a traceback."""
