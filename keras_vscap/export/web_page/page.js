/** The page: photos in, by the file chooser, a drop, a paste or the camera, and their captions out. */

/** @import { Caption } from "./captioner.js" */

import { Captioner } from "./captioner.js";
import { keepOffline } from "./files.js";
import { saveTable } from "./table.js";

const input = find("#photos", HTMLInputElement);
const status = find("#status", HTMLElement);
const progress = find("#progress", HTMLProgressElement);
const errors = find("#errors", HTMLElement);
const stage = find("#stage", HTMLElement);
const photo = find("#photo", HTMLImageElement);
const results = find("#results", HTMLElement);
const saveButton = find("#save", HTMLButtonElement);
const cameraButton = find("#open-camera", HTMLButtonElement);
const camera = find("#camera", HTMLDialogElement);
const viewfinder = find("#viewfinder", HTMLVideoElement);

const loading = load();
let queue = Promise.resolve();
let ready = "Ready.";
let batchesLeft = 0;
/** @type {File | undefined} */
let onStage;
/** @type {(Caption & {name: string})[]} */
const captions = [];
/** @type {string[]} A line for each file that got no caption. */
let unread = [];

find("#unserved", HTMLElement).remove();
input.addEventListener("change", takeChosen);
takeChosen(); // one may have been chosen before this script arrived

document.addEventListener("paste", (event) => add(event.clipboardData?.files));
document.addEventListener("dragover", (event) => {
  event.preventDefault();
  document.body.classList.add("dragging");
});
document.addEventListener("dragleave", () => document.body.classList.remove("dragging"));
document.addEventListener("drop", (event) => {
  event.preventDefault();
  document.body.classList.remove("dragging");
  add(event.dataTransfer?.files);
});

saveButton.addEventListener("click", () => saveTable(captions));

cameraButton.hidden = !navigator.mediaDevices;
cameraButton.addEventListener("click", openCamera);
find("#take", HTMLButtonElement).addEventListener("click", takePhoto);
camera.addEventListener("close", closeCamera);

/** Gives no captioner if it fails, and says why. */
async function load() {
  status.textContent = "Loading the model…";
  try {
    const captioner = await Captioner.load({ onProgress: showProgress });
    status.textContent = "Ready.";
    keepOffline().then(showOffline, console.warn);
    return captioner;
  } catch (error) {
    status.textContent = "";
    report("Cannot load the model. Check the connection, and reload the page.", error);
  } finally {
    progress.hidden = true;
  }
}

/** @type {import("./captioner.js").OnProgress} */
function showProgress(loaded, total) {
  progress.value = loaded / total;
  const message = `Loading the model (${Math.ceil(total / 1e6)} MB)…`;
  if (status.textContent !== message) status.textContent = message; // or a screen reader would repeat it
}

/** @param {boolean} isKept */
function showOffline(isKept) {
  if (!isKept) return;
  const isIdle = status.textContent === ready;
  ready = "Ready. This page now works offline too.";
  if (isIdle) status.textContent = ready;
}

function takeChosen() {
  add(input.files);
  input.value = ""; // so that the same photo can be chosen again
}

/** @param {Iterable<File> | null} [files] */
function add(files) {
  const batch = [...(files ?? [])];
  if (!batch.length) return;
  if (!batchesLeft) unread = []; // while a batch runs, its errors may not have been seen
  batchesLeft++;
  showOnStage(batch[0]);
  queue = queue.then(() => captionAll(batch));
}

/** @param {File[]} files */
async function captionAll(files) {
  const captioner = await loading;
  if (!captioner) return;
  showUnread();
  const older = results.firstChild;
  for (const [index, file] of files.entries()) {
    status.textContent = `Captioning ${index + 1} of ${files.length}…`;
    try {
      const result = await captioner.caption(file);
      showOnStage(file, result);
      results.insertBefore(rowOf(file, result), older);
      captions.push({ ...result, name: file.name });
      saveButton.hidden = false;
    } catch (error) {
      if (file === onStage) showOnStage();
      unread.push(`Cannot read ${file.name}. ${messageOf(error)}`);
      showUnread();
    }
  }
  batchesLeft--;
  status.textContent = ready;
}

/**
 * The photo and the caption always change together, so that no caption is taken for another photo's.
 * @param {File} [file]
 * @param {Caption} [result]
 */
function showOnStage(file, result) {
  if (file && file !== onStage) {
    URL.revokeObjectURL(photo.src);
    photo.src = URL.createObjectURL(file);
    photo.alt = file.name;
  }
  onStage = file;
  if (result) stage.dataset.shows = "caption";
  else stage.dataset.shows = file ? "photo" : "nothing";
  stage.hidden = !file && captions.length > 0; // an empty one would push the captions down
  showCaption(stage, result);
}

/**
 * @param {File} file
 * @param {Caption} result
 */
function rowOf(file, result) {
  const row = find("li", HTMLElement, document.importNode(find("#result", HTMLTemplateElement).content, true));
  find("img", HTMLImageElement, row).src = URL.createObjectURL(file);
  find(".name", HTMLElement, row).textContent = file.name;
  showCaption(row, result);
  return row;
}

/**
 * @param {HTMLElement} place The stage, or a row.
 * @param {Caption} [result]
 */
function showCaption(place, result) {
  place.classList.toggle("unsure", Boolean(result?.unsure));
  find(".text", HTMLElement, place).textContent = result?.text ?? "";
  find(".confidence", HTMLElement, place).textContent = result ? confidenceInWords(result) : "";
  const button = find(".copy", HTMLButtonElement, place);
  button.hidden = !result || !navigator.clipboard; // only HTTPS and localhost have one
  button.onclick = () => copy(result?.text ?? "", button);
}

/** @param {Caption} result */
function confidenceInWords({ confidence, unsure }) {
  const share = `${Math.round(100 * confidence)}% confidence`;
  return unsure ? `This caption is probably wrong (${share})` : share;
}

/**
 * @param {string} text
 * @param {HTMLButtonElement} button
 */
async function copy(text, button) {
  button.textContent = await navigator.clipboard.writeText(text).then(
    () => "Copied",
    () => "Cannot copy",
  );
  setTimeout(() => button.replaceChildren("Copy"), 1500);
}

/** Several errors fold into one line, which leaves a phone's screen to the captions. */
function showUnread() {
  const lines = unread.map((line) => element("p", line));
  if (lines.length > 1) {
    errors.replaceChildren(element("details", element("summary", `Cannot read ${lines.length} files.`), ...lines));
  } else {
    errors.replaceChildren(...lines);
  }
}

async function openCamera() {
  cameraButton.disabled = true; // a second stream would never be stopped
  try {
    viewfinder.srcObject = await navigator.mediaDevices.getUserMedia({ video: { facingMode: "environment" } });
    await viewfinder.play();
    camera.showModal();
  } catch (error) {
    closeCamera();
    showUnread(); // takes away an earlier try's message
    report("Cannot use the camera. Allow it for this page, or choose a photo.", error);
  }
}

function takePhoto() {
  const canvas = new OffscreenCanvas(viewfinder.videoWidth, viewfinder.videoHeight);
  canvas.getContext("2d")?.drawImage(viewfinder, 0, 0);
  canvas.convertToBlob().then((blob) => add([new File([blob], "From the camera", { type: blob.type })]));
}

function closeCamera() {
  if (viewfinder.srcObject instanceof MediaStream) for (const track of viewfinder.srcObject.getTracks()) track.stop();
  cameraButton.disabled = false;
  cameraButton.focus();
}

/**
 * @param {string} what
 * @param {unknown} error
 */
function report(what, error) {
  errors.append(element("p", `${what} ${messageOf(error)}`));
}

/** @param {unknown} error */
function messageOf(error) {
  return error instanceof Error ? error.message : String(error);
}

/**
 * @param {string} tag
 * @param {(Node | string)[]} children Strings stay text.
 */
function element(tag, ...children) {
  const made = document.createElement(tag);
  made.append(...children);
  return made;
}

/**
 * @template {Element} T
 * @param {string} selector
 * @param {new () => T} type
 * @param {ParentNode} [parent]
 */
function find(selector, type, parent = document) {
  const found = parent.querySelector(selector);
  if (!(found instanceof type)) throw new Error(`The page has no ${selector}.`);
  return found;
}
