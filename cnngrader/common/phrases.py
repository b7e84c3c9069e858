"""Words that several stages share, so that no two disagree."""

from collections.abc import Iterable

TOO_SLOW = "This training needs a GPU to finish within the time limit, so it was cut short."
WITHOUT_A_GPU = (
    "Grade on a machine with a GPU, raise the time limit, or train elsewhere and use the "
    "submitted-model mode."
)


def points(value: float) -> str:
    return f"{value:,.2f}".rstrip("0").rstrip(".")


def counted(number: float, noun: str) -> str:
    return f"{points(number)} {noun}{'' if number == 1 else 's'}"


def percent(share: float) -> str:
    return f"{share:.1%}".replace(".0%", "%")


def some_of(items: Iterable[str], most: int = 8) -> str:
    listed = list(items)
    return ", ".join(listed[:most]) + (f" and {len(listed) - most} more" if listed[most:] else "")


def last_line(text: object) -> str:
    """Where a traceback names its cause."""
    return str(text).strip().rpartition("\n")[2]
