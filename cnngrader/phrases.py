"""How numbers are put into words, in checks and reports alike."""


def points(value: float) -> str:
    return f"{value:,.2f}".rstrip("0").rstrip(".")


def counted(number: float, noun: str) -> str:
    return f"{points(number)} {noun}{'' if number == 1 else 's'}"


def percent(share: float) -> str:
    return f"{share:.1%}".replace(".0%", "%")
