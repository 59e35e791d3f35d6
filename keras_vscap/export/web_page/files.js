/** Fetches the export's files, and keeps them in the browser's cache. Only HTTPS and localhost have that cache. */

/**
 * @typedef {object} Manifest
 * @property {number} unsure
 * @property {Record<string, {size: number, sha256: string}>} files
 */

const MANIFEST = "export.json";
const MODEL_PART = /^model-\d+\.bin$/;
const LARGE = /\.(bin|wasm)$/;

/** @param {string} name */
const urlOf = (name) => new URL(name, import.meta.url);
/** A browser may refuse its storage, and then every visit downloads. */
const openCache = async () => self.caches?.open("keras-vscap").catch(() => undefined);

/** @returns {Promise<Manifest>} */
export async function readManifest() {
  return (await get(urlOf(MANIFEST))).json();
}

/**
 * The names of the files that, joined in this order, are the model.
 * @param {Manifest} manifest
 */
export function modelParts(manifest) {
  return Object.keys(manifest.files).filter((name) => MODEL_PART.test(name));
}

/**
 * The large files. Each is kept under its hash, so it is fetched again only when an export has changed it.
 * @param {Manifest} manifest
 * @param {string[]} names
 * @param {import("./captioner.js").OnProgress} onProgress
 */
export async function download(manifest, names, onProgress) {
  const cache = await openCache();
  const total = names.reduce((sum, name) => sum + manifest.files[name].size, 0);
  let loaded = 0;

  /** @param {string} name */
  async function bytesOf(name) {
    const url = hashedUrl(manifest, name);
    const kept = await cache?.match(url);
    const bytes = await read(kept ?? (await get(url)), (count) => {
      loaded += count;
      onProgress(loaded, total);
    });
    if (cache && !kept) {
      const isSound = (await hashOf(bytes)) === manifest.files[name].sha256;
      if (!isSound) throw new Error(`${name} is damaged, or is from another export.`);
      await cache.put(url, new Response(bytes)).catch(console.warn); // a full disk need not stop this visit
    }
    return bytes;
  }

  const contents = await Promise.all(names.map(bytesOf));
  if (cache) await dropOutdated(cache, manifest);
  return contents;
}

/**
 * @param {Manifest} manifest
 * @param {string} name
 */
function hashedUrl(manifest, name) {
  return urlOf(`${name}?sha256=${manifest.files[name].sha256}`);
}

/**
 * Deletes the large files of this folder's earlier exports. Exports in other folders share the cache.
 * @param {Cache} cache
 * @param {Manifest} manifest
 */
async function dropOutdated(cache, manifest) {
  const current = Object.keys(manifest.files).map((name) => hashedUrl(manifest, name).href);
  const folders = [urlOf("./").href, urlOf("litert/").href];
  for (const { url } of await cache.keys()) {
    const isOurs = url.includes("?sha256=") && folders.includes(new URL("./", url).href);
    if (isOurs && !current.includes(url)) await cache.delete(url);
  }
}

/**
 * Keeps the small files too, all or none, for offline.js to serve. Call it once the model is loaded.
 * @returns {Promise<boolean>} Whether the page now opens offline.
 */
export async function keepOffline() {
  const cache = await openCache();
  if (!cache) return false;
  const manifest = await readManifest();
  for (const name of modelParts(manifest)) if (!(await cache.match(hashedUrl(manifest, name)))) return false;
  // Registering again can wait for a silent server, though the worker from an earlier visit is ready.
  await Promise.race([navigator.serviceWorker.register(urlOf("offline.js")), navigator.serviceWorker.ready]);
  const names = [MANIFEST, ...Object.keys(manifest.files)].filter((name) => !LARGE.test(name));
  await cache.addAll(names.map((name) => new Request(urlOf(name), { cache: "no-cache" })));
  await navigator.serviceWorker.ready;
  return true;
}

/** @param {URL} url */
async function get(url) {
  // Past the browser's own cache, which would bring a damaged file back while its date stays the same.
  const response = await fetch(url, { cache: "no-store" });
  if (!response.ok) throw new Error(`The server answered ${response.status} for ${url.pathname}.`);
  return response;
}

/**
 * @param {Response} response
 * @param {(count: number) => void} onBytes
 */
async function read(response, onBytes) {
  const counter = new TransformStream({
    transform(chunk, controller) {
      onBytes(chunk.length);
      controller.enqueue(chunk);
    },
  });
  return new Uint8Array(await new Response(response.body?.pipeThrough(counter)).arrayBuffer());
}

/** @param {BufferSource} bytes */
async function hashOf(bytes) {
  const digest = new Uint8Array(await crypto.subtle.digest("SHA-256", bytes));
  return Array.from(digest, (byte) => byte.toString(16).padStart(2, "0")).join("");
}
