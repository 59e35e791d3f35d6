/** The page: photos in, by the file chooser, a drop, a paste or the camera, and their captions out. */

/** @import { Caption } from "./captioner.js" */

import { Captioner } from "./captioner.js";
import { keepOffline } from "./files.js";

const input = find("#photos", HTMLInputElement);
const status = find("#status", HTMLElement);
const progress = find("#progress", HTMLProgressElement);
const errors = find("#errors", HTMLElement);
const photo = find("#photo", HTMLImageElement);
const caption = find("#caption", HTMLElement);
const confidence = find("#confidence", HTMLElement);
const cameraButton = find("#open-camera", HTMLButtonElement);
const camera = find("#camera", HTMLDialogElement);
const viewfinder = find("#viewfinder", HTMLVideoElement);

const loading = load();
let queue = Promise.resolve();
let ready = "Ready.";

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
  if (batch.length) queue = queue.then(() => captionAll(batch));
}

/** @param {File[]} files */
async function captionAll(files) {
  const captioner = await loading;
  if (!captioner) return;
  errors.replaceChildren();
  showOnStage();
  const results = find("#results", HTMLElement);
  const older = results.firstChild;
  for (const [index, file] of files.entries()) {
    status.textContent = `Captioning ${index + 1} of ${files.length}…`;
    try {
      const result = await captioner.caption(file);
      const url = URL.createObjectURL(file);
      showOnStage(result, url, file.name);
      results.insertBefore(rowOf(result, url, file.name), older);
    } catch (error) {
      report(`Cannot read ${file.name}.`, error);
    }
  }
  status.textContent = ready;
}

/**
 * Without a result, it empties the stage, so that no caption is taken for another photo's.
 * @param {Caption} [result]
 */
function showOnStage(result, url = "", name = "") {
  photo.hidden = !result;
  if (url) photo.src = url;
  photo.alt = name;
  caption.textContent = result?.text ?? "";
  showConfidence(confidence, result);
}

/**
 * @param {Caption} result
 * @param {string} url
 * @param {string} name
 */
function rowOf(result, url, name) {
  const row = document.importNode(find("#result", HTMLTemplateElement).content, true);
  find("img", HTMLImageElement, row).src = url;
  find(".text", HTMLElement, row).textContent = result.text;
  find(".name", HTMLElement, row).textContent = name;
  showConfidence(find(".confidence", HTMLElement, row), result);
  return row;
}

/**
 * @param {HTMLElement} element
 * @param {Caption} [result]
 */
function showConfidence(element, result) {
  const mark = result?.unsure ? "Unsure: " : "";
  element.textContent = result ? `${mark}${Math.round(100 * result.confidence)}% confidence` : "";
  element.classList.toggle("unsure", Boolean(mark));
}

async function openCamera() {
  cameraButton.disabled = true; // a second stream would never be stopped
  try {
    viewfinder.srcObject = await navigator.mediaDevices.getUserMedia({ video: { facingMode: "environment" } });
    await viewfinder.play();
    camera.showModal();
  } catch (error) {
    closeCamera();
    errors.replaceChildren();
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
  const line = errors.appendChild(document.createElement("p"));
  line.textContent = `${what} ${error instanceof Error ? error.message : error}`;
}

/**
 * @template {Element} T
 * @param {string} selector
 * @param {new () => T} type
 * @param {ParentNode} [parent]
 */
function find(selector, type, parent = document) {
  const element = parent.querySelector(selector);
  if (!(element instanceof type)) throw new Error(`The page has no ${selector}.`);
  return element;
}
