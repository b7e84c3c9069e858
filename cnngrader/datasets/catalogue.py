"""The public data sets: where each comes from, and how notebooks expect to find it."""

from dataclasses import dataclass, field
from typing import Literal

from cnngrader.datasets.images import SIDE, Kind
from cnngrader.records.tasks import TaskName

KERAS_COPIES = "https://storage.googleapis.com/tensorflow/tf-keras-datasets"


@dataclass(frozen=True)
class Source:
    kind: Kind
    classes: list[str]
    tree_name: str = ""  # the folder that its archive unpacks to
    archive_names: list[str] = field(default_factory=list)  # by which notebooks download it
    task: TaskName = "classes"
    # In an array set, of one image and of its target, as notebooks get them.
    image_shape: tuple[int, ...] = (SIDE, SIDE, 3)
    target_shape: tuple[int, ...] = (1,)
    # Only a public set has the rest.
    # Notebooks hard-code the size of its test set, so served images stand in for the sealed ones.
    filler: Literal["mirror images", "repeats"] | None = None
    sizes: dict[str, int] = field(default_factory=dict)  # images in each part, training first
    url: str = ""
    sha256: str = ""
    more_files: dict[str, str] = field(default_factory=dict)  # beside `url`, each with its SHA-256

    @property
    def files(self) -> dict[str, str]:
        """The address and SHA-256 of each file to download."""
        folder = self.url.rpartition("/")[0]
        more = {f"{folder}/{name}": sha256 for name, sha256 in self.more_files.items()}
        return {self.url: self.sha256, **more}


SOURCES = {
    "cifar10": Source(
        kind="arrays",
        classes="airplane automobile bird cat deer dog frog horse ship truck".split(),  # noqa: SIM905
        sizes={"train": 50_000, "test": 10_000},
        archive_names=["cifar-10-python.tar.gz"],
        filler="mirror images",
        url=f"{KERAS_COPIES}/cifar-10-python.tar.gz",
        sha256="6d958be074577803d12ecdefd02955f39262c83c16fe9348329d7fe0b5c001ce",
    ),
    "mnist": Source(
        kind="arrays",
        classes=list("0123456789"),
        image_shape=(28, 28),
        target_shape=(),
        sizes={"train": 60_000, "test": 10_000},
        filler="repeats",
        url=f"{KERAS_COPIES}/mnist.npz",
        sha256="731c5ac602752760c8e48fbffcf8c3b850d9dc2a2aedcf2cc48468fc17b673d1",
    ),
    "fashion-mnist": Source(
        kind="arrays",
        classes=[
            *("T-shirt/top", "Trouser", "Pullover", "Dress", "Coat"),
            *("Sandal", "Shirt", "Sneaker", "Bag", "Ankle boot"),
        ],
        image_shape=(28, 28),
        target_shape=(),
        sizes={"train": 60_000, "test": 10_000},
        filler="repeats",  # its shoes all point one way
        url=f"{KERAS_COPIES}/train-images-idx3-ubyte.gz",
        sha256="3aede38d61863908ad78613f6a32ed271626dd12800ba2636569512369268a84",
        more_files={
            "train-labels-idx1-ubyte.gz": (
                "a04f17134ac03560a47e3764e11b92fc97de4d1bfaf8ba1a3aa29af54cc90845"
            ),
            "t10k-images-idx3-ubyte.gz": (
                "346e55b948d973a97e58d2351dde16a484bd415d4595297633bb08f03db6a073"
            ),
            "t10k-labels-idx1-ubyte.gz": (
                "67da17c76eaffca5446c3361aaab5c3cd6d1c2608764d35dfb1850b086bf8dd5"
            ),
        },
    ),
    "flowers": Source(
        kind="folder",
        classes=["daisy", "dandelion", "roses", "sunflowers", "tulips"],
        sizes={"": 3_670},  # it has no parts
        tree_name="flower_photos",
        archive_names=["flower_photos.tgz"],
        url="https://storage.googleapis.com/download.tensorflow.org/example_images/flower_photos.tgz",
        sha256="4c54ace7911aaffe13a365c34f650e71dd5bf1be0a58b464e5a7183e3e595d9c",
    ),
    # Notebooks download a small extract that has no published checksum. We cut ours from the whole.
    "cats-dogs": Source(
        kind="folder",
        classes=["cats", "dogs"],
        sizes={"train": 2_000, "validation": 1_000},
        tree_name="cats_and_dogs_filtered",
        archive_names=["cats_and_dogs_filtered.zip"],
        url="https://download.microsoft.com/download/3/E/1/"
        "3E1C3F21-ECDB-4869-8368-6DEBA77B919F/kagglecatsanddogs_5340.zip",
        sha256="b7974bd00a84a99921f36ee4403f089853777b5ae8d151c76a86e64900334af9",
    ),
}
