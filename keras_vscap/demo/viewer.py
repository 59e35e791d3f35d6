"""The part of the page that takes a photo and shows its explanation. All text is escaped here."""

from difflib import SequenceMatcher
from html import escape

from PIL import Image

from keras_vscap.decoding.options import UNSURE
from keras_vscap.explaining.explanation import Explanation
from keras_vscap.explaining.pictures import img_element

# Its value is `{"photo": number, "html": ...}`. The photos of a visit are numbered from 1.
TEMPLATE = """
<input type="file" aria-label="Photo">
<p class="reading" role="status">Reading the photo…</p>
<div class="result"><p class="writing" role="status">Writing the caption…</p>${value.html}</div>
"""
EMPTY = {"photo": 0, "html": '<p class="empty">Drop a photo here</p>'}
SCRIPT = """
// A photo can be dropped anywhere on the page. From then on, answers about earlier ones stay hidden.
let latest = 0;
const hideOutdated = () => element.toggleAttribute('data-reading', props.value.photo !== latest);
async function send(file) {
    if (!file) return;
    if (latest) trigger('clear');
    const number = ++latest;
    hideOutdated();
    const stored = await upload(new File([file], 'photo')).catch(() => ({path: file.name}));
    if (number === latest) trigger('upload', {number, name: file.name, stored: stored.path});
}
element.addEventListener('change', ({target}) => { if (target.files) { send(target.files[0]); target.value = ''; } });
window.addEventListener('dragover', event => event.preventDefault());
window.addEventListener('drop', event => { event.preventDefault(); send(event.dataTransfer.files[0]); });

// At most one word is picked, and none of a new caption.
function unpickAllBut(word) {
    for (const other of element.querySelectorAll(':checked')) other.checked = other === word;
}
element.addEventListener('change', ({target}) => unpickAllBut(target));
watch('value', () => { unpickAllBut(null); hideOutdated(); });

// On a phone the viewer stays above the controls. It slides off the top as far as they, and the focused one, need.
const viewer = element.closest('#viewer');
function makeRoom() {
    const focused = document.activeElement.closest('#controls .block');
    const room = Math.min(0.75 * innerHeight, focused?.getBoundingClientRect().top ?? Infinity);
    viewer.style.setProperty('--excess', `${Math.max(viewer.offsetHeight - room, 0)}px`);
}
new ResizeObserver(makeRoom).observe(viewer);
for (const type of ['scroll', 'resize', 'focusin']) window.addEventListener(type, makeRoom);
"""
# Each word brings its picture, which covers the photo while the word is picked. So a pick never waits for the server.
CSS = """
.gradio-container { overflow: visible !important; --block-info-text-color: var(--body-text-color) }
[role=listbox] { max-height: 9rem !important }
#viewer { position: sticky; top: 0; z-index: 50; align-self: start; background: var(--body-background-fill) }
#viewer { --photo: 50vh; @media (width < 760px) { --photo: 25vh; top: calc(-1 * var(--excess)) } }
#viewer [type=file] { color: transparent; height: 2.2rem }
#viewer ::file-selector-button, .result label { padding: .2rem .6rem; border: 1px solid #888; border-radius: .4rem }
.result { position: relative; overflow-wrap: anywhere }
.empty, .reading { height: var(--photo); align-content: center; text-align: center; border: 2px dashed #8886 }
.writing { position: absolute; z-index: 1; width: 100%; text-align: center; background: var(--body-background-fill) }
.reading, .writing, [data-reading] .result, body:has([data-reading]) #attributes { display: none }
[data-reading] .reading, .pending .writing:not(:has(+ .empty)) { display: block }
#viewer .pending { opacity: 1; & section { opacity: .4 } }
#viewer .wrap { display: none } /* Gradio's own timer */
.result img { width: 100%; height: var(--photo); object-fit: contain }
.result #caption { margin: .3rem 0; font-size: 1.15em; font-weight: bold }
.result [role=alert] { padding: .5rem; border-left: 4px solid #c31; background: #c312 }
.result label { display: inline-block; margin: 2px; &:has(ins) { background: #2a53 } &:has(del) { background: #c313 } }
.result label:has(input) { cursor: pointer; & input { all: unset } }
.result label img { display: none; position: absolute; top: 0; left: 0; pointer-events: none }
.result label:has(:focus-visible) { outline: 2px dotted var(--color-accent) }
.result label:has(:checked) { outline: 2px solid var(--color-accent); & img { display: block } }
"""


def alert(problem: object) -> str:
    return f'<p role="alert">{escape(str(problem))}</p>'


def without_caption(photo: Image.Image, problem: object) -> str:
    return img_element(photo, alt="The photo") + alert(problem)


def as_html(found: Explanation) -> str:
    """The photo, the caption and its words. After an edit, also the words without it, with the difference marked."""
    text = f'<p id="caption" dir="auto">{escape(found.caption)}</p>'
    if found.confidence is not None:
        doubt = " <b>The model is unsure of this caption.</b>" if found.confidence < UNSURE else ""
        text += f'<p id="confidence">Confidence: {found.confidence:.0%}.{doubt}</p>'
    text += _words(found, found.unedited or found, "ins")
    if found.unedited and found.unedited.caption == found.caption:
        text += "<p>The edits changed no word.</p>"
    elif found.unedited:
        text += "<p>Without the edits:</p>" + _words(found.unedited, found, "del")
    if found.still_said:
        text += f"<p>To be sure of leaving out {escape(', '.join(found.still_said))}, use Ban.</p>"
    if not any(word.attention for word in found.words):
        text += "<p>This model has no attention to show.</p>"
    return img_element(found.preview, alt="The photo") + f"<section>{text}</section>"


def _words(found: Explanation, other: Explanation, mark: str) -> str:
    """Words that `other` lacks are wrapped in the element `mark`."""
    matcher = SequenceMatcher(a=[word.word for word in found.words], b=[word.word for word in other.words])
    kept = {start + offset for start, _, size in matcher.get_matching_blocks() for offset in range(size)}
    labels = []
    for place, word in enumerate(found.words):
        label = escape(word.word) if place in kept else f"<{mark}>{escape(word.word)}</{mark}>"
        if word.tag:
            label += f" <small>{escape(word.tag)}</small>"
        if word.attention:
            label += '<input type="checkbox">' + img_element(found.picture(word), alt="")
        labels.append(f"<label>{label}</label>")
    return f'<p dir="auto">{"".join(labels)}</p>'
