/** Captions photos in the browser, off the main thread. It needs the rest of its export's folder beside it. */

/**
 * @typedef {object} Caption
 * @property {string} text Show it as text, never as HTML.
 * @property {number} confidence From 0 to 1.
 * @property {boolean} unsure Whether the confidence is so low that a person should check the caption.
 *
 * @typedef {(loaded: number, total: number) => void} OnProgress Counts bytes.
 * @typedef {{id: number, photo?: Blob | ImageBitmap}} Request One without a photo loads the model.
 * @typedef {{id: number, caption?: Caption, error?: string}} Reply
 */

/**
 * @example
 * const captioner = await Captioner.load();
 * const { text, confidence } = await captioner.caption(input.files[0]);
 */
export class Captioner {
  #worker = startWorker();
  /** @type {Map<number, (reply: Reply) => void>} */
  #waiting = new Map();
  #requests = 0;
  #stopped = "";

  /**
   * Downloads the model, or finds it in the browser's cache, and starts it.
   * @param {{onProgress?: OnProgress}} [options]
   * @returns {Promise<Captioner>}
   */
  static async load({ onProgress } = {}) {
    const captioner = new Captioner(onProgress);
    await captioner.#ask().catch((error) => {
      captioner.close();
      throw error;
    });
    return captioner;
  }

  /**
   * @private
   * @param {OnProgress} [onProgress]
   */
  constructor(onProgress) {
    this.#worker.onerror = (event) => this.#stop(event.message || "The captioner's worker could not start.");
    this.#worker.onmessage = ({ data }) => {
      if (data.total) onProgress?.(data.loaded, data.total);
      else this.#waiting.get(data.id)?.(data);
    };
  }

  /**
   * Calls may overlap, and are answered in order. One whose photo cannot be read is rejected, and harms no other.
   * @param {ImageBitmapSource} photo A file or other blob, ImageData, or an image, video or canvas element.
   * @returns {Promise<Caption>}
   */
  async caption(photo) {
    const reply = await this.#ask(photo instanceof Blob ? photo : await createImageBitmap(photo));
    return /** @type {Caption} */ (reply.caption);
  }

  /** Frees the model's memory, and rejects the calls that are waiting. */
  close() {
    this.#stop("The captioner is closed.");
  }

  /**
   * @param {Request["photo"]} [photo]
   * @returns {Promise<Reply>}
   */
  async #ask(photo) {
    if (this.#stopped) throw new Error(this.#stopped);
    const id = this.#requests++;
    this.#worker.postMessage({ id, photo }, photo instanceof ImageBitmap ? [photo] : []);
    /** @type {Reply} */
    const reply = await new Promise((resolve) => this.#waiting.set(id, resolve));
    this.#waiting.delete(id);
    if (reply.error) throw new Error(reply.error);
    return reply;
  }

  /** @param {string} error */
  #stop(error) {
    this.#stopped = error;
    this.#worker.terminate();
    for (const [id, answer] of this.#waiting) answer({ id, error });
  }
}

/**
 * Only a worker made from a blob is bound by its page's Content-Security-Policy, and only a classic one has the
 * `importScripts` that LiteRT.js calls.
 */
function startWorker() {
  const source = `
    const worker = import(${JSON.stringify(new URL("worker.js", import.meta.url))});
    onmessage = ({ data }) => worker.then(({ answer }) => answer(data), reportError);`;
  const url = URL.createObjectURL(new Blob([source], { type: "text/javascript" }));
  const worker = new Worker(url);
  worker.addEventListener("message", () => URL.revokeObjectURL(url), { once: true });
  return worker;
}
