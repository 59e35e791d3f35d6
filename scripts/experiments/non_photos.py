"""Generated pictures that no caption of a photo fits, in two families that share no kind.

The confidence was designed on TUNING. HELD_OUT is for measuring only.
"""

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image, ImageDraw, ImageFilter, ImageFont

WIDTH, HEIGHT = SIZE = (480, 360)
WORDS = "the of and to in report annual total section results between during number which table value shall".split()  # noqa: SIM905


def picture(values):
    return Image.fromarray(np.broadcast_to(values, (HEIGHT, WIDTH, 3)).clip(0, 255).astype(np.uint8))


def colour(random, low=0, high=256):
    return tuple(random.integers(low, high, 3).tolist())


def phrase(random, words):
    return " ".join(random.choice(WORDS, words))


def write(image, place, text, size, fill="black"):
    ImageDraw.Draw(image).text(place, text, fill, ImageFont.load_default(int(size)))


def chart(draw):
    def made(random):
        canvas = FigureCanvasAgg(Figure(figsize=(WIDTH / 80, HEIGHT / 80), dpi=80))
        draw(canvas.figure.add_subplot(title=phrase(random, 3)), random)
        canvas.draw()
        return Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")

    return made


def flat(random):
    return Image.new("RGB", SIZE, ["black", "white", colour(random), colour(random)][random.integers(4)])


def uniform_noise(random):
    return picture(random.integers(0, 256, (HEIGHT, WIDTH, 3)))


def tinted_noise(random):
    return picture(random.normal(colour(random), random.uniform(10, 80), (HEIGHT, WIDTH, 3)))


def paragraph(random):
    image, size = Image.new("RGB", SIZE, "white"), random.integers(12, 30)
    write(image, (10, 10), "\n".join(phrase(random, 12) for _ in range(random.integers(4, 20))), size)
    return image


def headline(random):
    image = Image.new("RGB", SIZE, colour(random, 150))
    write(image, (30, 100), f"{phrase(random, 2)}\n{phrase(random, 2)}".upper(), 48, colour(random, 0, 100))
    return image


def checks(random):
    rows, columns = np.indices((HEIGHT, WIDTH)) // random.integers(10, 70)
    return picture(np.where((rows + columns)[..., None] % 2, colour(random), colour(random)))


def gradient(random):
    rows, columns = np.indices((HEIGHT, WIDTH))
    ramp = random.normal() * rows + random.normal() * columns
    share = ((ramp - ramp.min()) / np.ptp(ramp))[..., None]
    return picture(share * colour(random) + (1 - share) * colour(random))


def lens_cap(random):
    """Nearly black or nearly white, with a vignette and a sensor's grain."""
    radius = np.hypot(*(np.indices((HEIGHT, WIDTH)) - np.array([HEIGHT, WIDTH])[:, None, None] / 2)) / WIDTH
    return picture(random.choice([14, 250]) - 25 * radius[..., None] + random.normal(0, 2, (HEIGHT, WIDTH, 3)))


def static(random):
    grain = random.integers(1, 5)
    snow = np.kron(random.integers(0, 2, (HEIGHT, WIDTH)), np.ones((grain, grain)))[:HEIGHT, :WIDTH]
    return picture((255 * snow * random.uniform(0.6, 1, (HEIGHT, 1)))[..., None])


def blotches(random):
    side = random.integers(6, 60)
    return Image.fromarray(random.integers(0, 256, (side, side, 3), np.uint8)).resize(SIZE, Image.Resampling.BICUBIC)


def scanned_page(random):
    page = Image.new("RGB", (600, 800), (240, 235, 220))
    write(page, (60, 40), phrase(random, 3).title(), 28)
    for left in (50, 320):
        write(page, (left, 100), "\n".join(phrase(random, 6) for _ in range(42)), 11)
    page = page.rotate(random.uniform(-3, 3), Image.Resampling.BICUBIC, fillcolor=(90, 90, 90))
    return page.filter(ImageFilter.GaussianBlur(0.6))


def screenshot(random):
    paper, ink = [((30, 30, 36), (200, 220, 200)), ("white", "black")][random.integers(2)]
    image = Image.new("RGB", SIZE, paper)
    draw = ImageDraw.Draw(image)
    draw.rectangle((0, 0, WIDTH, 26), colour(random, 60, 200))
    draw.rectangle((0, 26, 100, HEIGHT), (128, 128, 136))
    write(image, (8, 6), "File   Edit   View   Help", 12, "white")
    for top in range(40, HEIGHT - 50, 18):
        write(image, (8, top), phrase(random, 1), 11, "white")
        write(image, (110 + 16 * int(random.integers(4)), top), phrase(random, random.integers(1, 8)), 12, ink)
    draw.rounded_rectangle((380, 320, 460, 346), 5, (40, 110, 220))
    write(image, (408, 326), "OK", 13, "white")
    return image


def spreadsheet(random):
    image, width = Image.new("RGB", SIZE, "white"), int(random.integers(60, 120))
    for top in range(0, HEIGHT, 24):
        for left in range(0, WIDTH, width):
            ImageDraw.Draw(image).rectangle((left, top, left + width, top + 24), "white" if top else "silver", "gray")
            write(image, (left + 5, top + 5), f"{random.uniform(0, 999):.1f}" if top else phrase(random, 1), 12)
    return image


TUNING = {
    "flat colour": flat,
    "uniform noise": uniform_noise,
    "tinted noise": tinted_noise,
    "paragraph": paragraph,
    "headline": headline,
    "checks": checks,
    "bar chart": chart(lambda axes, random: axes.bar(WORDS[:6], random.random(6), color=random.random(3))),
    "pie chart": chart(lambda axes, random: axes.pie(random.random(5), labels=WORDS[5:10])),
}
HELD_OUT = {
    "gradient": gradient,
    "lens cap": lens_cap,
    "static": static,
    "blotches": blotches,
    "scanned page": scanned_page,
    "screenshot": screenshot,
    "spreadsheet": spreadsheet,
    "line plot": chart(lambda axes, random: axes.plot(random.normal(size=(80, random.integers(1, 5))).cumsum(0))),
    "scatter plot": chart(lambda axes, random: axes.scatter(*random.normal(size=(2, 150)), c=random.random(150))),
    "heat map": chart(lambda axes, random: axes.figure.colorbar(axes.imshow(random.random((8, 10))))),
}


def generate(family, each):
    """Each kind's pictures."""
    random = np.random.default_rng(0)
    return {kind: [make(random) for _ in range(each)] for kind, make in family.items()}
