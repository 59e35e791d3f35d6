// Shows one row at a time. The server holds the order and the table, and this page holds only what is being typed.

const element = (id) => document.getElementById(id);
const [photo, caption, keywords] = ["photo", "caption", "keywords"].map(element);
const STEPS = { PageUp: -1, PageDown: 1 };

let shown = null;
let isBusy = false;
let ahead = {}; // the next row's photo, which loads while this one is read

// A box drops or changes line breaks, so its text is compared with what it held at first.
let untouched = ["", ""];
const isEdited = () => caption.value !== untouched[0] || keywords.value !== untouched[1];

/** Saves the row if it is accepted or edited, and goes one row back or on. */
async function move(step, { accept = false } = {}) {
  if (isBusy) return;
  setBusy(true);
  const saves = shown?.image && (accept || isEdited());
  const typed = saves ? { caption: caption.value, keywords: keywords.value } : null;
  try {
    const response = await fetch("move", { method: "POST", body: JSON.stringify({ shown, typed, step }) });
    if (!response.ok) throw new Error(await response.text());
    const row = await response.json();
    const keepsTyping = row.refused && row.image === shown.image && isEdited();
    show(row, await loadPhoto(row));
    if (keepsTyping) [caption.value, keywords.value] = [typed.caption, typed.keywords];
  } catch (error) {
    const cause = error instanceof TypeError ? "vscap review has stopped. Start it again." : error.message;
    element("notice").textContent = saves ? `Not saved. ${cause}` : cause;
  }
  setBusy(false);
}

function setBusy(value) {
  isBusy = caption.readOnly = keywords.readOnly = value;
}

/** The photo's bytes, or the reason why it cannot be shown. */
async function fetchPhoto(address) {
  try {
    const response = await fetch(address);
    return response.ok ? { blob: await response.blob() } : { reason: await response.text() };
  } catch {
    return { reason: "The photo did not load." };
  }
}

function loadPhoto(row) {
  if (!row.image) return { reason: row.done < row.total ? "No unchecked row has its photo." : "Every row is checked." };
  const [address, next] = [0, 1].map((step) => `photo/${row.reading}/${row.position + step}`);
  const loading = ahead[address] ?? fetchPhoto(address);
  ahead = row.position + 1 < row.total ? { [next]: fetchPhoto(next) } : {};
  return loading;
}

function show(row, { blob, reason = "" }) {
  shown = row;
  element("count").textContent = `${row.done.toLocaleString("en")} of ${row.total.toLocaleString("en")} done`;
  element("progress").value = row.total ? row.done / row.total : 0;
  const missing = row.missing && `Skipped, since the photo is missing: ${row.missing}`;
  element("notice").textContent = [row.notice, missing].filter(Boolean).join(" ");
  element("message").textContent = reason;

  URL.revokeObjectURL(photo.src);
  photo.hidden = !blob;
  if (blob) photo.src = URL.createObjectURL(blob);

  const facts = [row.image, row.confidence && `confidence ${row.confidence}`, row.checked && "checked"];
  element("about").textContent = facts.filter(Boolean).join(" · ");
  element("fields").hidden = element("skip").disabled = element("accept").disabled = !row.image;
  caption.value = row.caption ?? "";
  keywords.value = row.keywords ?? "";
  untouched = [caption.value, keywords.value];
  caption.focus();
}

element("form").addEventListener("submit", (event) => {
  event.preventDefault();
  move(1, { accept: true });
});
element("back").addEventListener("click", () => move(-1));
element("skip").addEventListener("click", () => move(1));

document.addEventListener("keydown", (event) => {
  const accepts = event.key === "Enter" && event.target.tagName !== "BUTTON";
  // An input method for Chinese or Japanese uses these keys to choose a word.
  if (event.isComposing || !(accepts || event.key in STEPS)) return;
  event.preventDefault();
  if (!accepts) move(STEPS[event.key]);
  else if (!event.repeat) move(1, { accept: true }); // a key that is held down would accept photos unseen
});

window.addEventListener("beforeunload", (event) => {
  if (isEdited()) event.preventDefault();
});

move(1);
