"""Pretrained bases: the usual ones of Keras and torchvision, and any that an instructor adds.

Each is a folder of files under the names that its framework downloads. They are never loaded here.
"""

import hashlib
import json
import os
import zipfile
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from cnngrader.common.errors import UserError
from cnngrader.common.files import write_atomically
from cnngrader.common.places import home, keras_cache
from cnngrader.datasets.download import Unavailable, obtain
from cnngrader.datasets.store import NAME

SITE = "https://storage.googleapis.com/"
TORCH_SITE = "https://download.pytorch.org/"
TORCH_SUFFIXES = (".pt", ".pth")
SUFFIXES = (".keras", ".h5", *TORCH_SUFFIXES)
DESCRIPTION = "description.json"


@dataclass(frozen=True)
class Base:
    files: dict[str, str | None]  # name: its MD5, or the start of its SHA-256, if published
    input_range: tuple[float, float]  # what black and white should be at its first convolution
    url_path: str = ""  # under SITE or TORCH_SITE; empty for an instructor's own
    preparation: str = ""  # advice on how to get that range

    @property
    def is_torch(self) -> bool:
        return all(file.endswith(TORCH_SUFFIXES) for file in self.files)

    @property
    def blue_first(self) -> bool | None:
        """Whether it expects BGR, as those from Caffe do. None for an instructor's own."""
        return self.input_range == _CENTRED if self.url_path else None


def _application(
    module: str, folder: str, md5: str, input_range: tuple[float, float], stem: str = ""
) -> Base:
    return Base(
        {f"{stem or module}_weights_tf_dim_ordering_tf_kernels_notop.h5": md5},
        input_range,
        f"tensorflow/keras-applications/{folder}/",
        _preprocess_advice(module),
    )


def _torchvision(*stems: str) -> Base:
    """Each file's name ends in the start of its SHA-256."""
    return Base(
        {f"{stem}.pth": stem.rpartition("-")[2] for stem in stems},
        _STANDARDIZED,
        "models/",
        "After `ToTensor()`, use `Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))`, and "
        "scale the images nowhere else.",
    )


def _preprocess_advice(module: str) -> str:
    return (
        f"Pass pixels of 0 to 255 through `keras.applications.{module}.preprocess_input`, and "
        "scale them nowhere else."
    )


_SIGNED, _CENTRED, _STANDARDIZED = (-1, 1), (-123.68, 151.061), (-2.118, 2.64)
BASES = {
    "mobilenet-v2": Base(
        {
            f"mobilenet_v2_weights_tf_dim_ordering_tf_kernels_1.0_{side}_no_top.h5": None
            for side in (96, 128, 160, 192, 224)
        },
        _SIGNED,
        "tensorflow/keras-applications/mobilenet_v2/",
        _preprocess_advice("mobilenet_v2"),
    ),
    "efficientnet-b0": Base(
        {"efficientnetb0_notop.h5": "50bc09e76180e00e4465e1a485ddc09d"},
        _STANDARDIZED,
        "keras-applications/",
        "Give it pixels of 0 to 255: EfficientNet scales them itself.",
    ),
    "vgg16": _application("vgg16", "vgg16", "6d6bbae143d832006294945121d1f1fc", _CENTRED),
    "resnet50": _application("resnet50", "resnet", "4d473c1dd8becc155b73f8504c6f6626", _CENTRED),
    "xception": _application("xception", "xception", "b0042744bf5b25fce3cb969f33bebb97", _SIGNED),
    "inception-v3": _application(
        "inception_v3", "inception_v3", "bcbd6486424b2319ff4ef7d526e38f63", _SIGNED
    ),
    "densenet121": _application(
        "densenet", "densenet", "30ee3e1110167f948a6b9946edeeb738", _STANDARDIZED, "densenet121"
    ),
    "torch-resnet18": _torchvision("resnet18-f37072fd"),
    "torch-resnet34": _torchvision("resnet34-b627a593"),
    "torch-resnet50": _torchvision("resnet50-0676ba61", "resnet50-11ad3fa6"),
    "torch-mobilenet-v2": _torchvision("mobilenet_v2-b0353104", "mobilenet_v2-7ebf99e0"),
    "torch-efficientnet-b0": _torchvision("efficientnet_b0_rwightman-7f5810bc"),
    "torch-vgg16": _torchvision("vgg16-397923af"),
}


def names() -> list[str]:
    added = sorted(path.parent.name for path in _root().glob(f"*/{DESCRIPTION}"))
    return list(dict.fromkeys([*BASES, *added]))


def base(name: str) -> Base:
    if name not in names():
        raise UserError(
            f"There are no weights called {name!r} here, only {', '.join(names())}. Add yours "
            "with `cnngrader data add NAME FILE --input-range LOW HIGH`."
        )
    if name in BASES:
        return BASES[name]
    described = json.loads((_root() / name / DESCRIPTION).read_bytes())
    return Base({described["file"]: None}, tuple(described["input_range"]))


def find(name: str) -> dict[str, Path | None]:
    """Each of the base's files, or None where it is not here. Never uses the network."""
    paths = {file: _root() / name / file for file in base(name).files}
    return {file: path if path.is_file() else None for file, path in paths.items()}


def fetch(name: str) -> None:
    """Get the files that are not here yet, from the framework's cache or else from their source."""
    wanted = base(name)
    site, cache = (
        (TORCH_SITE, _torch_cache()) if wanted.is_torch else (SITE, keras_cache() / "models")
    )
    missing = [file for file, path in find(name).items() if path is None]
    for file in sorted(missing, key=lambda file: not (cache / file).is_file()):
        if not wanted.url_path:
            raise Unavailable(f"{file} is gone from the {name} weights. Add them again.")
        url, checksum = site + wanted.url_path + file, wanted.files[file]
        try:
            with TemporaryDirectory() as scratch:
                found = obtain(
                    name, url, partial(_fault, checksum=checksum), [cache / file], Path(scratch)
                )
                write_atomically(_root() / name / file, found.read_bytes())
        except OSError as error:
            raise Unavailable(f"Cannot keep {name} in {home()} ({error.strerror}).") from None


def add(name: str, path: Path, input_range: tuple[float, float] | None = None) -> None:
    """Import a listed base's file, or a folder of them, or an instructor's own base."""
    path = path.expanduser()
    if name in BASES:
        if input_range:
            raise UserError(f"The input range of {name} is known. Leave out --input-range.")
        files = BASES[name].files
        given = [path / file for file in files if (path / file).is_file()]
        if not given and path.name not in files:
            raise UserError(f"{path} is not, and does not hold, {' or '.join(files)}.")
        for file in given or [path]:
            _keep(name, file, files[file.name])
        return
    if not NAME.fullmatch(name):
        raise UserError(f"{name!r} cannot name weights. Use a-z, 0-9, - and _, as in my-base.")
    if not input_range or not -1e6 < input_range[0] < input_range[1] < 1e6:
        raise UserError(
            "Say what black and white should be at the base's first convolution, as in "
            "`--input-range -1 1`."
        )
    _keep(name, path, None)
    description = {"file": path.name, "input_range": input_range}
    write_atomically(_root() / name / DESCRIPTION, json.dumps(description))


def _keep(name: str, file: Path, checksum: str | None) -> None:
    try:
        if fault := _fault(file, checksum):
            raise UserError(f"Cannot add {file} as {name}: it {fault}.")
        write_atomically(_root() / name / file.name, file.read_bytes())
    except OSError as error:
        raise UserError(f"Cannot add {file} as {name}: {error}.") from None


def _fault(file: Path, checksum: str | None) -> str | None:
    """What is wrong with a file of weights, if anything."""
    import h5py  # slow to import, and seldom needed

    with file.open("rb") as content:
        if checksum:
            kind = "md5" if len(checksum) == 32 else "sha256"
            found = hashlib.file_digest(content, lambda: hashlib.new(kind, usedforsecurity=False))
            return None if found.hexdigest().startswith(checksum) else "has the wrong checksum"
    try:
        # Both readers notice a file that was cut off.
        with (zipfile.ZipFile if file.suffix in (".keras", *TORCH_SUFFIXES) else h5py.File)(file):
            return None if file.suffix in SUFFIXES else "is not named `.keras` or `.h5`"
    except (OSError, zipfile.BadZipFile):
        kinds = "`state_dict`" if file.suffix in TORCH_SUFFIXES else "`.keras` or `.h5`"
        return f"is not a whole {kinds} file"


def _torch_cache() -> Path:
    usual = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "torch")
    return Path(os.environ.get("TORCH_HOME") or usual, "hub", "checkpoints").expanduser()


def _root() -> Path:
    return home() / "weights-v1"
