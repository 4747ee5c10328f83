"""The owner's images, however they are stored, read one at a time so that memory stays flat."""

import os
from pathlib import Path
from typing import Any

from torch.utils.data import Dataset

from owner_kit.data.arrays import read_npz, read_parquet
from owner_kit.data.datasets import read_dataset
from owner_kit.data.samples import Data, Sample, Source
from owner_kit.data.trees import folder_tree, read_tree, zip_tree
from protocol.errors import ChainmarkError

__all__ = ["Data", "DataLike", "Sample", "Source", "open_data"]

DataLike = str | os.PathLike[str] | Dataset[Any] | Data


def open_data(data: DataLike, mean: tuple[float, ...] = (0,), std: tuple[float, ...] = (1,)) -> Data:
    """`mean` and `std` undo the normalisation of a Dataset that has already applied it."""
    if isinstance(data, Data):
        return data
    if not isinstance(data, str | os.PathLike):
        return read_dataset(data, mean, std)
    path = Path(data)
    if path.is_dir():
        tree = folder_tree(path)
        tables = [path / name for name in tree.names if name.lower().endswith(".parquet")]
        return read_parquet(path, tables) if tables else read_tree(tree)
    if not path.exists():
        raise ChainmarkError(f"{path} does not exist. Check the path given to --data.")
    match path.suffix.lower():
        case ".zip":
            return read_tree(zip_tree(path))
        case ".npz":
            return read_npz(path)
        case ".parquet":
            return read_parquet(path.parent, [path])
    raise ChainmarkError(f"{path} is not a folder, .zip, .npz or .parquet. Give --data one of those.")
