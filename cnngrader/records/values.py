"""What a trial returns, as a nest of arrays, and the file that carries it between processes."""

import io
import json
from dataclasses import dataclass
from typing import Any

import numpy as np
from pydantic import BaseModel

MAX_NUMBERS = 10_000_000  # in what one case returns
MAX_BYTES = 17 * MAX_NUMBERS  # room for complex numbers
NUMERIC = "biufc"  # NumPy's kinds


@dataclass(frozen=True)
class Opaque:
    """Stands for something that cannot be compared."""

    description: str  # such as "a `Conv2D`"


type Value = np.ndarray | str | Opaque | list[Value] | dict[str, Value] | None


def pack(header: BaseModel, value: Value) -> bytes:
    """An `.npz`: the arrays, and JSON for all the rest."""
    arrays: dict[str, Any] = {}

    def outline(part: Value) -> Any:
        if isinstance(part, np.ndarray):
            arrays[name := str(len(arrays))] = part
            return {"array": name}
        if isinstance(part, Opaque):
            return {"opaque": part.description}
        if isinstance(part, dict):
            return {"items": {key: outline(item) for key, item in part.items()}}
        return list(map(outline, part)) if isinstance(part, list) else part

    index = json.dumps({"header": header.model_dump(mode="json"), "value": outline(value)})
    np.savez(file := io.BytesIO(), index=np.frombuffer(index.encode(), "uint8"), **arrays)
    return file.getvalue()


def unpack[AnyHeader: BaseModel](data: bytes, kind: type[AnyHeader]) -> tuple[AnyHeader, Value]:
    """ValueError unless `pack` could have written it. A student's code may have."""
    try:
        with np.load(io.BytesIO(data), allow_pickle=False) as file:
            if sum(member.file_size for member in file.zip.infolist()) > len(data):
                raise ValueError("it is compressed")
            arrays = dict(file)
        index = json.loads(arrays.pop("index").tobytes())
        return kind.model_validate(index["header"]), _filled(index["value"], arrays)
    except Exception as error:
        raise ValueError(f"not a file of values: {error!r:.200}") from error


def _filled(outline: Any, arrays: dict[str, np.ndarray]) -> Value:
    match outline:
        case None | str():
            return outline
        case list():
            return [_filled(item, arrays) for item in outline]
        case {"items": dict(items)}:
            return {key: _filled(item, arrays) for key, item in items.items()}
        case {"opaque": str(description)}:
            return Opaque(description[:200])
        case {"array": str(name)} if arrays[name].dtype.kind in NUMERIC:
            return arrays.pop(name)
    raise ValueError("an unknown kind of value")


def leaves(value: Value) -> list[Value]:
    if isinstance(value, dict | list):
        items = value.values() if isinstance(value, dict) else value
        return [leaf for item in items for leaf in leaves(item)]
    return [value]
