"""Synthetic cabins. Each frame has fresh sensor noise, as a working camera's has."""

from itertools import accumulate

import numpy as np
from PIL import Image, ImageDraw

from tests.ml.video.footage import film

RATE = 8
SIZE = (192, 128)
BEHAVIOURS = ("phone", "drink", "read")


def scene(name, number=0, driver=0, size=SIZE):
    rng = np.random.default_rng([number, driver])
    if name == "dark":
        return rng.integers(0, 20, (*size[::-1], 3), np.uint8)
    if name == "covered":
        pixels = np.linspace(40, 140, size[0])[None, :, None] * np.array([1.4, 0.7, 0.6]) * np.ones((size[1], 1, 1))
    elif name == "elsewhere":
        pixels = np.random.default_rng(5).integers(0, 256, (8, 12, 3), np.uint8)
        pixels = np.asarray(Image.fromarray(pixels).resize(size, Image.Resampling.NEAREST))
    else:
        pixels = np.asarray(_cabin(name, 96 + round(2 * np.sin(number / 3)) + driver, driver).resize(size))
    return (pixels + rng.normal(0, 3, pixels.shape)).clip(0, 255).astype(np.uint8)


def _cabin(name, x, driver):
    draw = ImageDraw.Draw(image := Image.new("RGB", SIZE, (70, 70, 80)))
    draw.rectangle((10, 15, 180, 60), (170, 200, 230), "black", 3)
    draw.rectangle((x - 28, 68, x + 28, 128), (40 + 12 * driver, 60, 130 - 10 * driver))
    draw.ellipse((x - 16, 28, x + 16, 68), (220 - 10 * driver, 180 - 10 * driver, 150))
    draw.ellipse((140, 80, 190, 127), outline="black", width=5)
    if name == "phone":
        draw.rectangle((x - 62, 22, x - 16, 100), "black", "lime", 5)
    if name == "drink":
        draw.polygon([(x + 5, 40), (x + 75, 35), (x + 60, 110), (x + 20, 110)], "red", "yellow", 5)
    if name == "read":
        draw.rectangle((x - 50, 70, x + 45, 124), "white")
        for y in range(76, 122, 7):
            draw.line((x - 44, y, x + 39, y), "black", 2)
    return image


def shoot(path, *script, driver=0, first=0, **options):
    """The script is pairs of a scene and its seconds. `frozen` repeats the frame before."""
    names = [name for name, seconds in script for _ in range(round(seconds * RATE))]
    shown = list(accumulate(range(len(names)), lambda last, number: last if names[number] == "frozen" else number))

    def draw(number, *size):
        return scene(names[shown[number]], first + shown[number], driver, size)

    path.parent.mkdir(parents=True, exist_ok=True)
    coding = {"crf": "18", "preset": "veryfast", "threads": "1"}
    return film(
        path, [n / RATE for n in range(len(names))], **{"size": SIZE, "draw": draw, "options": coding} | options
    )
