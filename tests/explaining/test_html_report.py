from html.parser import HTMLParser

import pytest
from PIL import Image

from keras_vscap import Scorer
from keras_vscap.explaining.html_report import write_gallery
from tests.browser import PHONE, chromium

REFERENCES = {'"><b>.png': ["a <script>cat</script> sits"], "b.png": ["one dog runs far"], "c.png": ["two birds fly"]}
RESULTS = {'"><b>.png': "a <script>cat</script> sits", "b.png": "one dog", "c.png": "<i>nothing"}


class Parsed(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, text):
        self.texts.append(text)

    def sources(self):
        return self.values("src")

    def values(self, name):
        return [attributes[name] for _, attributes in self.tags if name in attributes]


def test_the_command_writes_one_file_with_its_photos_inside(vscap, run, data, tmp_path):
    assert vscap("evaluate", run, data, "--no-meteor", "--report", tmp_path / "report.html")[0] == 0
    page = Parsed(tmp_path / "report.html")
    assert len(page.sources()) == 12 and all(source.startswith("data:image/jpeg") for source in page.sources())
    assert "Best 6 of 12 by CIDEr" in page.texts and "A red ball on snow" in page.texts
    assert page.values("href") == [f"#{place}" for place in page.values("id")] == ["#Scores", "#Best", "#Worst"]
    assert page.texts.count("Model's caption") == page.texts.count("References") == 12
    assert "CIDEr of the nearest training photo's caption" in page.texts
    assert "no folder" in vscap("evaluate", run, data, "--report", tmp_path / "nowhere/report.html")[2]


def test_the_ends_are_shown_as_text_and_a_lost_photo_is_named(tmp_path, caplog, monkeypatch):
    monkeypatch.setattr("keras_vscap.explaining.html_report.SHOWN", 1)
    Image.new("RGB", (900, 9)).save(tmp_path / '"><b>.png')
    write_gallery(tmp_path / "r.html", Scorer(REFERENCES).score(RESULTS), REFERENCES, tmp_path, title="<u>")
    page = Parsed(tmp_path / "r.html")
    assert [text for text in page.texts if text in RESULTS.values()] == 2 * [RESULTS['"><b>.png']] + ["<i>nothing"]
    assert not {"script", "b", "i", "u"} & {tag for tag, _ in page.tags}
    assert page.texts[page.texts.index("birds") + 1].startswith(" 1 of 1")  # a word that is missed
    assert len(page.sources()) == 1 and "c.png" in caplog.text


def test_a_phone_shows_every_score_and_reaches_the_worst_captions(tmp_path):
    references = {f"{number}.png": [f"dog {number} runs"] for number in range(40)}
    report = Scorer(references).score(dict.fromkeys(references, "dog 1"))
    write_gallery(tmp_path / "r.html", report, references, None, title="Dogs")
    with chromium() as (browser, expect):
        page = browser.new_page(viewport=PHONE)
        page.goto((tmp_path / "r.html").as_uri())
        expect(page.get_by_text("CIDEr", exact=True)).to_be_in_viewport(ratio=1)
        page.get_by_role("link", name="Worst").click()
        expect(page.get_by_role("heading", name="Worst")).to_be_in_viewport(ratio=1)
        expect(page.get_by_role("link", name="Scores")).to_be_in_viewport(ratio=1)


@pytest.mark.parametrize("photos", [None, "gone"])
def test_one_image_and_no_photos(tmp_path, caplog, photos):
    references = {"b.png": REFERENCES["b.png"]}
    write_gallery(tmp_path / "r.html", Scorer(references).score({"b.png": "one dog"}), references, photos, title="")
    assert "Best 1 of 1 by ROUGE-L" in Parsed(tmp_path / "r.html").texts and "no photos" in caplog.text
