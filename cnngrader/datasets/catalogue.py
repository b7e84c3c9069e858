"""The public data sets: where each comes from, and how notebooks expect to find it."""

from dataclasses import dataclass, field

from cnngrader.datasets.images import Kind


@dataclass(frozen=True)
class Source:
    kind: Kind
    classes: list[str]
    tree_name: str = ""  # the folder that its archive unpacks to
    archive_names: list[str] = field(default_factory=list)  # by which notebooks download it
    # Only a public set has the rest.
    sizes: dict[str, int] = field(default_factory=dict)  # images in each part, training first
    url: str = ""
    sha256: str = ""


SOURCES = {
    "cifar10": Source(
        kind="arrays",
        classes="airplane automobile bird cat deer dog frog horse ship truck".split(),  # noqa: SIM905
        sizes={"train": 50_000, "test": 10_000},
        archive_names=["cifar-10-python.tar.gz"],
        url="https://storage.googleapis.com/tensorflow/tf-keras-datasets/cifar-10-python.tar.gz",
        sha256="6d958be074577803d12ecdefd02955f39262c83c16fe9348329d7fe0b5c001ce",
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
