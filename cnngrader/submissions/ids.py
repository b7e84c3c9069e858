"""Ids for a class: never shared, and the same from one grading to the next."""

import hashlib
from collections import Counter
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ValidationError

from cnngrader.common.errors import UserError
from cnngrader.common.files import write_atomically
from cnngrader.submissions.claim import Claim
from cnngrader.submissions.names import safe_id


class _Register(BaseModel):
    """Who was given which id, so that a namesake who arrives later cannot take or change it."""

    format: Literal[1] = 1
    ids: dict[str, str] = {}


def digest(text: str, length: int = 6) -> str:
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()[:length]


def assign_ids(claims: list[Claim], register_path: Path) -> list[str]:
    register = _load(register_path)
    keys = _keys(claims)
    given: dict[str, str] = {}
    # Each round offers every claim one id. Where two want the same one, neither gets it.
    offers = [
        [
            claim.id if claim.lms else register.ids.get(key),
            claim.id,
            safe_id(f"{claim.found_in}-{claim.id}"),
            safe_id(f"{claim.id[:24]}-{digest(claim.original_names[0])}"),
            safe_id(f"{claim.id[:24]}-{key[:12]}"),
        ]
        for key, claim in zip(keys, claims, strict=True)
    ]
    for round_ in zip(*offers, strict=True):
        wishes = {key: id for key, id in zip(keys, round_, strict=True) if id and key not in given}
        uses = Counter(id.casefold() for id in [*given.values(), *wishes.values()])
        given |= {key: safe_id(id) for key, id in wishes.items() if uses[id.casefold()] == 1}
    register.ids |= given
    write_atomically(register_path, register.model_dump_json())
    return [given.get(key, key) for key in keys]


def _keys(claims: list[Claim]) -> list[str]:
    """A folder and a name tell claims apart, and survive a move. Failing that, the path does."""
    names = [f"{claim.found_in}/{claim.original_names[0]}" for claim in claims]
    uses = Counter(names)
    for index, claim in enumerate(claims):
        if uses[names[index]] > 1:
            paths = [node.path.resolve() for node in claim.parts.values() if node.path]
            names[index] += f"/{paths[0] if paths else index}"
    return [digest(name, 32) for name in names]


def _load(path: Path) -> _Register:
    try:
        return _Register.model_validate_json(path.read_bytes())
    except FileNotFoundError:
        return _Register()
    except ValidationError:
        raise UserError(f"{path} is damaged or from a newer cnngrader. Delete it.") from None
