/** Runs the model for captioner.js, one request at a time. */

/** @import { Caption, Reply, Request } from "./captioner.js" */
/** @import { CompiledModel } from "./litert/core.js" */

import { download, modelParts, readManifest } from "./files.js";
import { loadAndCompile, loadLiteRt, supportsFeature, Tensor } from "./litert/core.js";
import { pixelsOf } from "./pixels.js";

/** @type {{model: CompiledModel, unsure: number}} */
let session;
let queue = Promise.resolve();

/** @param {Request} request */
export function answer({ id, photo }) {
  queue = queue.then(async () => {
    /** @type {Reply} */
    const reply = { id };
    try {
      if (photo) reply.caption = await caption(photo);
      else await load();
    } catch (error) {
      reply.error = error instanceof Error ? error.message : String(error);
    }
    postMessage(reply);
  });
}

async function load() {
  const manifest = await readManifest();
  const build = (await supportsFeature("relaxedSimd")) ? "litert_wasm_internal" : "litert_wasm_compat_internal";
  const names = [`litert/${build}.wasm`, ...modelParts(manifest)];
  const [wasmBinary, ...parts] = await download(manifest, names, (loaded, total) => postMessage({ loaded, total }));
  const modelBytes = new Uint8Array(await new Blob(parts).arrayBuffer());
  Object.assign(self, { Module: { wasmBinary } }); // Emscripten's way to take a binary that is at hand
  await loadLiteRt(new URL(`litert/${build}.js`, import.meta.url).href);
  // WebGPU cannot compile the search's loop.
  session = { model: await loadAndCompile(modelBytes, { accelerator: "wasm" }), unsure: manifest.unsure };
  await caption(await createImageBitmap(new ImageData(1, 1))); // the first call is slow, as the browser optimises it
}

/**
 * @param {Blob | ImageBitmap} photo
 * @returns {Promise<Caption>}
 */
async function caption(photo) {
  const { shape } = session.model.getInputDetails()[0]; // [1, size, size, 3]
  const image = new Tensor(await pixelsOf(photo, shape[1]), shape);
  const outputs = await session.model.run({ image }).finally(() => image.delete());
  const bytes = outputs.text.toTypedArray().filter((byte) => byte !== 0);
  const [confidence] = outputs.confidence.toTypedArray();
  for (const tensor of Object.values(outputs)) tensor.delete();
  return { text: new TextDecoder().decode(bytes), confidence, unsure: confidence < session.unsure };
}
