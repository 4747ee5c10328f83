import json
import shutil
import zipfile

import numpy as np
import pyarrow
import pyarrow.parquet
import pytest
import torch
from PIL import Image
from torch.utils.data import DataLoader, TensorDataset

from owner_kit.data import open_data
from owner_kit.data.feed import Feed, fit, to_float, to_uint8
from protocol.errors import ChainmarkError
from protocol.pixels import encode
from tests.support.owner import NAMES, SHAPE, pictures, write_classes

IMAGES, LABELS = pictures(20)
EXPECTED = sorted((image.tobytes(), label) for image, label in zip(IMAGES, LABELS, strict=True))


def contents(source):
    return sorted((sample.image.tobytes(), sample.label) for sample in source)


def test_class_folders_among_desktop_litter(tmp_path):
    write_classes(tmp_path, 20)
    (tmp_path / NAMES[0] / "0.png").rename(tmp_path / NAMES[0] / "Café photo.PNG")
    for litter in (
        ".DS_Store",
        f"{NAMES[1]}/Thumbs.db",
        f"{NAMES[1]}/._1.png",
        "__MACOSX/a/1.png",
        ".git/a.png",
    ):
        (tmp_path / litter).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / litter).write_bytes(b"litter")
    data = open_data(tmp_path)
    assert (contents(data.train), data.test, data.classes) == (EXPECTED, None, tuple(NAMES))


def test_a_zip_of_a_folder_with_train_and_val(tmp_path):
    write_classes(tmp_path / "set" / "Train", 20)
    shutil.rmtree(write_classes(tmp_path / "set" / "val", 10) / NAMES[0])
    data = open_data(shutil.make_archive(tmp_path / "data", "zip", tmp_path, "set"))
    assert contents(data.train) == EXPECTED
    assert [sample.label for sample in data.test] == list(range(1, 10))


def test_loose_images_have_no_labels_and_pairs_have_targets(tmp_path):
    for folder, images in (("input", IMAGES), ("target", 255 - IMAGES)):
        (tmp_path / folder).mkdir()
        for index, image in enumerate(images):
            (tmp_path / folder / f"{index}.png").write_bytes(encode(image))
    assert {sample.label for sample in open_data(tmp_path / "input").train} == {None}
    assert [np.array_equal(s.target, 255 - s.image) for s in open_data(tmp_path).train] == [True] * 20
    (tmp_path / "target" / "3.png").unlink()
    with pytest.raises(ChainmarkError, match=r"3\.png has no file"):
        open_data(tmp_path)


@pytest.mark.parametrize(
    "arrays",
    [
        {"x": IMAGES, "y": LABELS},
        {"x_train": IMAGES / 255, "y_train": np.eye(10)[LABELS], "x_test": IMAGES[:3]},
        {"train_images": IMAGES.transpose(0, 3, 1, 2).copy(), "train_labels": LABELS[:, None]},
    ],
)
def test_npz(tmp_path, arrays):
    np.savez_compressed(tmp_path / "data.npz", **arrays)
    data = open_data(tmp_path / "data.npz")
    assert contents(data.train) == EXPECTED
    assert len(data.test or ()) == len(arrays.get("x_test", ()))


def test_parquet_as_hugging_face_saves_it(tmp_path):
    features = {"info": {"features": {"label": {"names": NAMES, "_type": "ClassLabel"}}}}
    table = pyarrow.table(
        {"img": [{"bytes": encode(image), "path": None} for image in IMAGES], "label": LABELS}
    )
    table = table.replace_schema_metadata({"huggingface": json.dumps(features)})
    for name, rows in (("train-00000", table[:9]), ("train-00001", table[9:]), ("test-00000", table[:3])):
        pyarrow.parquet.write_table(rows, tmp_path / f"{name}.parquet")
    data = open_data(tmp_path)
    assert (contents(data.train), len(data.test), data.classes) == (EXPECTED, 3, tuple(NAMES))


def test_datasets_of_tensors_pictures_and_dicts():
    floats, labels = to_float(torch.from_numpy(IMAGES)), torch.from_numpy(LABELS)
    assert contents(open_data(TensorDataset(floats, labels)).train) == EXPECTED
    rows = [
        {"image": Image.fromarray(image), "label": label} for image, label in zip(IMAGES, LABELS, strict=True)
    ]
    assert contents(open_data(rows).train) == EXPECTED
    normalised = TensorDataset((floats - 0.5) / 0.2, labels)
    assert contents(open_data(normalised, (0.5,), (0.2,)).train) == EXPECTED
    with pytest.raises(ChainmarkError, match="mean and std"):
        contents(open_data(normalised).train)
    with pytest.raises(ChainmarkError, match=r"pass \.dataset"):
        open_data(DataLoader(normalised))


@pytest.mark.parametrize("name", ["data.zip", "data.npz", "data.parquet", "data.txt"])
def test_a_damaged_file_is_refused(tmp_path, name):
    (tmp_path / name).write_bytes(b"PK\x03\x04 and no more")
    with pytest.raises(ChainmarkError):
        open_data(tmp_path / name)


def test_a_corrupt_or_expanding_image_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr("owner_kit.limits.MAX_IMAGE_BYTES", 1 << 20)
    with zipfile.ZipFile(tmp_path / "data.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("a.png", encode(IMAGES[0])[:99])
        archive.writestr("b.png", bytes(2 << 20))
    for index, words in enumerate([r"a\.png is damaged", r"b\.png is over the limit"]):
        with pytest.raises(ChainmarkError, match=words):
            open_data(tmp_path / "data.zip").train[index]


def test_held_out_images_are_not_trained_on(tmp_path):
    train, held_out = open_data(write_classes(tmp_path, 20)).split()
    assert len(held_out) == 4
    assert sorted(contents(train) + contents(held_out)) == EXPECTED


def test_a_resident_feed_equals_a_streamed_one(tmp_path):
    source, indices = open_data(write_classes(tmp_path, 20)).train, torch.tensor([7, 0, 7])
    streamed, resident = (Feed(source, SHAPE, resident_bytes=size).batch(indices) for size in (0, 1 << 20))
    assert all(map(torch.equal, streamed, resident))
    assert torch.equal(to_uint8(to_float(streamed[0])), streamed[0])


def test_fit_keeps_the_centre_without_stretching():
    wide = np.zeros((8, 24, 1), np.uint8)
    wide[:, 8:16] = 200
    assert np.array_equal(fit(wide, (4, 4, 3)), np.full((4, 4, 3), 200))
