"""The one exception that the entry points show as a line of text instead of a traceback."""


class UserError(Exception):
    """Something the person running the grader can fix. The message names the cause and the fix."""
