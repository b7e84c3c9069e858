"""How numbers, lists and causes of failure are worded, the same in every stage."""

import re
from collections.abc import Iterable

# How CUDA, its libraries and its compilers say that they failed. A student's own mistake on a
# card, such as a wrong shape, names the device but none of these.
GPU_FAILURE = re.compile(
    r"CUDA_ERROR_|CU(DNN|BLAS|SOLVER|FFT|RAND)_STATUS_|\bcuda(Error|\w+\(\) failed)"
    r"|\blib(cu|nv)\w+\.so|libdevice|ptxas|nvlink|JIT compilation failed|No PTX compilation"
    r"|(?i:\bcuda (error|out of memory|(runtime|driver) (version|implicit|error))"
    r"|\bcudnn (error|launch fail|library|fail|version|handle)|\bdnn (library|support|is not)"
    r"|no dnn in|blas (support|\w+ launch fail)|convolution algorithm|no algorithm worked"
    r"|autotuning failed|dst tensor is not initialized|allocator \(?GPU_)"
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


def duration(seconds: float) -> str:
    """Rounded, for an estimate."""
    for unit, length in ("day", 86_400), ("hour", 3_600), ("minute", 60):
        if seconds >= 2 * length:
            return counted(round(seconds / length, 1 if length > 60 else None), unit)
    return counted(round(seconds), "second")


def last_line(text: object) -> str:
    """The line in which a traceback names its cause."""
    return str(text).strip().rpartition("\n")[2]


def gpu_failure_in(text: object) -> str | None:
    """The last line of a traceback or log that reports a failure of CUDA, if any."""
    lines = reversed(str(text).splitlines())
    return next((line.strip()[-400:] for line in lines if GPU_FAILURE.search(line)), None)


def reason_in(text: object) -> str:
    """The line of a traceback or a log that best says what went wrong."""
    return gpu_failure_in(text) or last_line(text)
