/** The service worker. It asks the server first, so that a new export shows at once, and else gives what files.js kept. */

const PATIENCE = 4000; // milliseconds that the server gets for a file of which there is a copy

const scope = /** @type {ServiceWorkerGlobalScope} */ (/** @type {unknown} */ (self));
// Lasts for the visit, so that its files come from one export, and do not each wait for the server.
let serverHasFailed = false;

scope.addEventListener("install", () => scope.skipWaiting());

scope.addEventListener("fetch", (event) => {
  const url = new URL(event.request.url);
  const isOurs = event.request.method === "GET" && url.href.startsWith(scope.registration.scope);
  if (isOurs && !url.searchParams.has("sha256")) event.respondWith(freshOrKept(event.request));
});

/** @param {Request} request */
async function freshOrKept(request) {
  const url = new URL(request.url);
  if (url.pathname.endsWith("/")) url.pathname += "index.html";
  const kept = await caches.match(url, { cacheName: "keras-vscap", ignoreSearch: true });
  if (!kept) return fetch(request, { cache: "no-cache" });

  if (request.mode === "navigate") serverHasFailed = false;
  if (!serverHasFailed) {
    const fresh = await askServer(request);
    if (fresh && fresh.status < 500) return fresh;
    serverHasFailed = true;
  }
  // A copy, since some servers redirect index.html, and a browser opens no page from a redirected response.
  return new Response(kept.body, kept);
}

/**
 * Gives nothing if the server cannot be reached, or does not start to answer in time.
 * @param {Request} request
 */
async function askServer(request) {
  const waiting = new AbortController();
  const timer = setTimeout(() => waiting.abort(), PATIENCE);
  const response = await fetch(request, { cache: "no-cache", signal: waiting.signal }).catch(() => undefined);
  clearTimeout(timer);
  return response;
}
