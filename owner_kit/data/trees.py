"""Image files in a folder or a zip: class folders, train/ and test/ of them, pairs, or loose images."""

import os
import posixpath
import unicodedata
import zipfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from owner_kit import limits
from owner_kit.data.samples import TEST_NAMES, TRAIN_NAMES, Data, Sample, Source
from protocol.errors import ChainmarkError
from protocol.pixels import Pixels, decode

IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".jfif", ".webp", ".tif", ".tiff", ".bmp", ".gif")


@dataclass(frozen=True)
class Tree:
    """File names with forward slashes, sorted, without the litter that desktops leave."""

    root: Path
    names: Sequence[str]
    size: Callable[[str], int]
    read: Callable[[str], bytes]

    @property
    def images(self) -> list[str]:
        return [name for name in self.names if name.lower().endswith(IMAGE_SUFFIXES)]

    def pixels(self, name: str) -> Pixels:
        limits.refuse_large(f"{self.root}/{name}", self.size(name), limits.MAX_IMAGE_BYTES)
        return decode(self.read(name), f"{self.root}/{name}")


def folder_tree(root: Path) -> Tree:
    names: list[str] = []
    for folder, children, files in os.walk(root, followlinks=True):
        children[:] = filter(_wanted, children)
        prefix = "".join(f"{part}/" for part in Path(folder).relative_to(root).parts)
        names += [prefix + file for file in files if _wanted(file)]
    return Tree(root, sorted(names), lambda n: (root / n).stat().st_size, lambda n: (root / n).read_bytes())


def zip_tree(path: Path) -> Tree:
    damaged = ChainmarkError(f"{path} is damaged, encrypted or not a zip file. Zip the folder again.")
    try:
        archive = zipfile.ZipFile(path)
    except limits.ZIP_DAMAGE:
        raise damaged from None
    members = {info.filename.replace("\\", "/"): info for info in archive.infolist() if not info.is_dir()}

    def read(name: str) -> bytes:
        try:
            return archive.read(members[name])
        except limits.ZIP_DAMAGE:
            raise damaged from None

    names = sorted(name for name in members if all(map(_wanted, name.split("/"))))
    return Tree(path, names, lambda name: members[name].file_size, read)


def read_tree(tree: Tree) -> Data:
    images = tree.images
    if not images:
        raise ChainmarkError(f"{tree.root} holds no images. Give --data a folder of PNG or JPEG files.")
    # Folders that wrap everything, as zipping a folder makes, say nothing.
    wrapping = posixpath.commonpath([posixpath.dirname(name).lstrip("/") for name in (images[0], images[-1])])
    top = _Level(tree, images, len(wrapping) + 1 if wrapping else 0)
    train, test = top.child(TRAIN_NAMES), top.child(TEST_NAMES)
    train, test = (train, test) if train else (top, None)
    if train.child(["input"]):
        return Data(train.pairs(), test.pairs() if test else None)
    classes = train.folders() if train.is_labelled() else []
    names = tuple(unicodedata.normalize("NFC", name) for name in classes)
    return Data(train.labelled(classes), test.labelled(classes) if test else None, names)


@dataclass(frozen=True)
class _Level:
    """The images below one folder. `start` is where the rest of each name begins."""

    tree: Tree
    names: Sequence[str]
    start: int

    def folder_of(self, name: str) -> str:
        folder, slash, _ = name[self.start :].partition("/")
        return folder if slash else ""

    def folders(self) -> list[str]:
        return sorted({self.folder_of(name) for name in self.names} - {""})

    def child(self, choices: Sequence[str]) -> "_Level | None":
        present = {folder.lower(): folder for folder in self.folders()}
        folder = next((present[choice] for choice in choices if choice in present), None)
        if folder is None:
            return None
        inside = [name for name in self.names if self.folder_of(name) == folder]
        return _Level(self.tree, inside, self.start + len(folder) + 1)

    def is_labelled(self) -> bool:
        return len(self.folders()) > 1

    def labelled(self, classes: Sequence[str]) -> Source:
        if not classes or not self.folders():
            return Source(len(self.names), lambda index: Sample(self.tree.pixels(self.names[index])))
        labels = {folder: label for label, folder in enumerate(classes)}
        if stray := next((name for name in self.names if self.folder_of(name) not in labels), None):
            raise ChainmarkError(f"{self.tree.root}/{stray} is not in one of the class folders. Move it.")

        def read(index: int) -> Sample:
            return Sample(self.tree.pixels(self.names[index]), labels[self.folder_of(self.names[index])])

        return Source(len(self.names), read)

    def pairs(self) -> Source:
        inputs, targets = self.child(["input"]) or self, self.child(["target"])
        if targets is None:
            return inputs.labelled([])
        by_name = {name[targets.start :]: name for name in targets.names}
        if lone := next((name for name in inputs.names if name[inputs.start :] not in by_name), None):
            raise ChainmarkError(f"{self.tree.root}/{lone} has no file of the same name in target/. Add it.")

        def read(index: int) -> Sample:
            name = inputs.names[index]
            return Sample(self.tree.pixels(name), target=self.tree.pixels(by_name[name[inputs.start :]]))

        return Source(len(inputs.names), read)


def _wanted(part: str) -> bool:
    return not part.startswith(".") and part != "__MACOSX"
