import struct
import sys
import zlib

import numpy as np
import pytest
from PIL import Image

from tinygrad_edu.datasets import image_folder, load_image


def save(path, mode="RGB", colour="red", size=(12, 9), **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.new(mode, size, colour).save(path, **options)
    return path


def test_a_folder_as_people_keep_it(tmp_path, capsys):
    pictures = [
        save(tmp_path / "cat/a.JPG", size=(300, 200)),
        save(tmp_path / "cat/more/b.webp"),
        save(tmp_path / "dog/c.png", "L", 100),
        save(tmp_path / "dog/d.BMP", size=(1, 1)),
    ]
    for other in [".thumbnails/e.png", "cat/.cache/f.png", "__MACOSX/g.png", "cover.png", "cat/notes.pdf"]:
        save(tmp_path / other)
    for other in ["cat/._a.JPG", "cat/Thumbs.db", "dog/labels.txt", "dog/model.h5", "dog/clip.mpg"]:
        (tmp_path / other).write_text("not a picture")
    x, y, classes = image_folder(str(tmp_path), (4, 6))
    assert (x.shape, x.dtype, y.tolist(), classes) == ((4, 3, 4, 6), np.float32, [0, 0, 1, 1], ["cat", "dog"])
    assert np.array_equal(x, [load_image(path, (4, 6)) for path in pictures])
    assert "Reading images" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("name", "mode", "colour", "options", "expected"),
    [
        ("a.png", "L", 51, {}, [0.2] * 3),
        ("a.png", "1", 1, {}, [1] * 3),
        ("a.png", "I;16", 13107, {}, [0.2] * 3),
        ("a.tif", "F", 0.2, {}, [0.2] * 3),
        ("a.png", "RGBA", (0, 0, 0, 0), {}, [1] * 3),
        ("a.png", "RGBA", (255, 0, 0, 128), {}, [1, 0.5, 0.5]),
        ("a.png", "LA", (0, 0), {}, [1] * 3),
        ("a.gif", "P", 0, {"transparency": 0}, [1] * 3),
        ("a.jpg", "CMYK", (255, 0, 0, 0), {}, [0, 1, 1]),
    ],
)
def test_colours(tmp_path, name, mode, colour, options, expected):
    pixels = load_image(save(tmp_path / name, mode, colour, **options), 2)
    np.testing.assert_allclose(pixels[:, 0, 0], expected, atol=0.01)


def test_a_photo_taken_sideways_is_turned_upright(tmp_path):
    upright = Image.new("RGB", (64, 128))
    upright.paste("white", (0, 0, 64, 64))
    exif = Image.Exif()
    exif[0x0112] = 6
    upright.rotate(90, expand=True).save(tmp_path / "a.jpg", exif=exif)
    pixels = load_image(tmp_path / "a.jpg", 8)
    assert pixels[:, 0].min() > 0.9
    assert pixels[:, -1].max() < 0.1


@pytest.mark.parametrize(("name", "kept"), [("bad.png", 0), ("bad.png", 60), ("bad.heic", 0)])
def test_an_unreadable_picture_is_named(tmp_path, name, kept):
    good = save(tmp_path / "cat/good.png", size=(200, 200))
    (tmp_path / "cat" / name).write_bytes(good.read_bytes()[:kept])
    with pytest.raises(ValueError, match=name):
        image_folder(tmp_path, 4)


def test_mistakes(tmp_path):
    with pytest.raises(FileNotFoundError, match="nowhere"):
        image_folder(tmp_path / "nowhere", 4)
    picture = save(tmp_path / "a.png")
    with pytest.raises(ValueError, match="no subfolders"):
        image_folder(tmp_path, 4)
    (tmp_path / "cat").mkdir()
    with pytest.raises(ValueError, match="cat holds no images"):
        image_folder(tmp_path, 4)
    for size in (0, 2.5, (1, 2, 3)):
        with pytest.raises(ValueError, match="size"):
            load_image(picture, size)


@pytest.mark.skipif(sys.platform == "win32", reason="making links needs a privilege")
def test_linked_folders_are_read_once(tmp_path):
    for name in ("pets/cat/a.png", "pets/dog/b.png", "elsewhere/c.png", "elsewhere/deeper/d.png"):
        save(tmp_path / name)
    links = {"more": "elsewhere", "again": "elsewhere", "loop": "pets/cat", "up": "pets", "top": "."}
    for name, target in links.items():
        (tmp_path / "pets/cat" / name).symlink_to(tmp_path / target)
    assert image_folder(tmp_path / "pets", 4)[1].tolist() == [0, 0, 0, 1]
    (tmp_path / "pets/bird").symlink_to(tmp_path / "unplugged")
    with pytest.raises(ValueError, match="bird is a link that leads nowhere"):
        image_folder(tmp_path / "pets", 4)


@pytest.mark.parametrize("name", ["a.png", "a.tif", "a.pgm"])
def test_16_bit_greys_keep_every_level(tmp_path, name):
    levels = np.array([[0, 40], [80, 120]])
    Image.fromarray(levels.astype(np.int32 if name == "a.pgm" else np.uint16)).save(tmp_path / name)
    expected = np.float32([levels / 65535] * 3)
    np.testing.assert_allclose(load_image(tmp_path / name, 2), expected, rtol=1e-6, strict=True)
    np.testing.assert_allclose(load_image(tmp_path / name, 1), 60 / 65535, rtol=1e-6)


@pytest.mark.parametrize("name", ["a.png", "a.ppm"])
def test_16_bit_colour_is_refused_where_it_would_come_out_black(tmp_path, name):
    def pixel(*rgb):
        data, content = struct.pack(">3H", *rgb), b"\x89PNG\r\n\x1a\n"
        header = struct.pack(">2I5B", 1, 1, 16, 2, 0, 0, 0)
        for chunk in (b"IHDR" + header, b"IDAT" + zlib.compress(b"\0" + data), b"IEND"):
            content += struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))
        (tmp_path / name).write_bytes(content if name == "a.png" else b"P6 1 1 65535\n" + data)
        return load_image(tmp_path / name, 1).ravel()

    np.testing.assert_allclose(pixel(0, 13107, 65535), [0, 0.2, 1], atol=0.004)
    with pytest.raises(ValueError, match="16-bit colour"):
        pixel(40, 80, 120)
