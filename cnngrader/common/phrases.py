"""Words that several stages share, so that no two disagree."""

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
