import io

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image

from unlearnlab import InputError
from unlearnlab.data.encode import Encoder
from unlearnlab.data.images.column import images_of
from unlearnlab.data.images.reading import read_images
from unlearnlab.data.images.settings import ImageData
from unlearnlab.stages.data import digest_of_files

PIXELS = np.random.default_rng(0).integers(256, size=(24, 6, 5, 3), dtype=np.uint8)
LABELS, PEOPLE = ["cat"] * 12 + ["dog"] * 12, [f"{i // 3:03}" for i in range(24)]


def png(pixels):
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "PNG")
    return file.getvalue()


@pytest.fixture
def folder(tmp_path):
    for i, pixels in enumerate(PIXELS):
        path = tmp_path / "pets" / LABELS[i] / PEOPLE[i] / f"{i:02}.PNG"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(png(pixels))
    for stray in ("notes.txt", "cat/.DS_Store", "cat/._00.png"):
        (tmp_path / "pets" / stray).write_text("no image")
    return tmp_path / "pets"


def npz(path, **arrays):
    np.savez(path, **{"images": PIXELS, "label": LABELS} | arrays)
    return path


def test_every_way_of_saving_gives_the_same_images(tmp_path, folder):
    cells = [{"bytes": png(pixels), "path": None} for pixels in PIXELS]
    pq.write_table(pa.table({"img": cells, "Label": LABELS, "who": PEOPLE}), tmp_path / "pets.parquet")
    first, last = (
        npz(tmp_path / "a.npz", images=PIXELS.transpose(0, 3, 1, 2), who=PEOPLE),
        npz(tmp_path / "b.npz", who=PEOPLE),
    )
    for path in (folder, tmp_path / "pets.parquet", first, last):
        data = read_images(ImageData(path=path, identity="folder" if path == folder else "who"))
        assert np.array_equal(images_of(data), PIXELS.transpose(0, 3, 1, 2))
        assert (data["label"].to_pylist(), data["identity"].to_pylist()) == (LABELS, PEOPLE)
    assert np.array_equal(images_of(data.slice(5, 2)), images_of(data)[5:7])


def test_a_limit_takes_whole_identities_from_all_over_the_file_and_grows_by_adding(folder):
    fewer, more = (read_images(ImageData(path=folder, identity="folder", limit=limit)) for limit in (14, 20))
    assert (len(fewer), len(more), len(fewer["identity"].unique()), len(fewer["label"].unique())) == (12, 18, 4, 2)
    assert set(fewer["identity"].to_pylist()) < set(more["identity"].to_pylist())


def test_channels_are_scaled_by_the_retained_images(tmp_path):
    data = read_images(ImageData(path=npz(tmp_path / "a.npz")))
    x = Encoder.fit(data, np.arange(24) < 10).encode(data).numeric
    expected = (PIXELS - PIXELS[:10].mean((0, 1, 2))) / PIXELS[:10].std((0, 1, 2))
    np.testing.assert_allclose(x, expected.transpose(0, 3, 1, 2), atol=1e-5)


def test_other_sizes_need_a_size_and_grey_joins_colour(folder):
    (folder / "dog" / "big.png").write_bytes(png(np.full((9, 9), 77, np.uint8)))
    with pytest.raises(InputError, match=r"dog/big.png is 9 × 9 and the first is 6 × 5; set data.size"):
        read_images(ImageData(path=folder))
    images = images_of(read_images(ImageData(path=folder, size=4)))
    assert images.shape == (25, 3, 4, 4) and (images[-1] == 77).all()
    with pytest.raises(InputError, match="CLASS/IDENTITY/picture"):
        read_images(ImageData(path=folder, identity="folder"))


def test_moving_an_image_to_another_class_changes_the_digest(folder):
    before = digest_of_files(ImageData(path=folder))
    (folder / "cat" / "003").rename(folder / "dog" / "003")
    assert digest_of_files(ImageData(path=folder)) != before


def test_refusals(tmp_path, folder):
    def refused(words, **keys):
        with pytest.raises(InputError, match=words):
            read_images(ImageData(**keys))

    both = npz(tmp_path / "a.npz", who=PEOPLE)
    refused("data.label: .*did you mean 'label'", path=both, label="labels")
    refused("'000' is in data.path too", path=both, test_path=npz(tmp_path / "g.npz", who=PEOPLE), identity="who")
    refused("it is data.path", path=both, test_path=both)
    refused("on one scale", path=both, test_path=npz(tmp_path / "h.npz", images=PIXELS / 255))
    (tmp_path / "empty.npz").touch()
    refused("cannot be read", path=tmp_path / "empty.npz")
    refused("the class 'bird' is not in", path=both, test_path=npz(tmp_path / "b.npz", label=["bird"] * 24))
    refused("pickled", path=npz(tmp_path / "c.npz", label=np.array(LABELS, object)))
    refused("give each one label", path=npz(tmp_path / "d.npz", label=LABELS[:5]))
    refused("image 1 has no label", path=npz(tmp_path / "e.npz", label=[np.nan] + [1] * 23))
    refused("not finite", path=npz(tmp_path / "f.npz", images=PIXELS * np.nan))
    refused("data.test_path: there is no", path=both, test_path=tmp_path / "gone")
    (folder / "dog" / "cut.png").write_bytes(png(PIXELS[0])[:60])
    refused("dog/cut.png cannot be decoded", path=folder)
    (folder / "cat").rename(folder / "Train")
    refused("one of its folders", path=folder)


def test_the_key_names_pillow_only_where_it_decodes_or_resizes(folder, tmp_path):
    arrays = npz(tmp_path / "pets.npz")
    assert "pillow" not in ImageData(path=arrays).content()
    for settings in ({"path": folder}, {"path": arrays, "size": 4}, {"path": arrays, "test_path": folder}):
        assert ImageData(**settings).content()["pillow"] == Image.__version__
