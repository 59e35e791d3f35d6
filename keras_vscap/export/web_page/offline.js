/** The service worker. It asks the server first, so that a new export shows at once, and else gives what files.js kept. */

const scope = /** @type {ServiceWorkerGlobalScope} */ (/** @type {unknown} */ (self));

scope.addEventListener("install", () => scope.skipWaiting());

scope.addEventListener("fetch", (event) => {
  const url = new URL(event.request.url);
  const isOurs = event.request.method === "GET" && url.href.startsWith(scope.registration.scope);
  if (isOurs && !url.searchParams.has("sha256")) event.respondWith(freshOrKept(event.request));
});

/** @param {Request} request */
async function freshOrKept(request) {
  try {
    return await fetch(request, { cache: "no-cache" });
  } catch {
    const url = new URL(request.url);
    if (url.pathname.endsWith("/")) url.pathname += "index.html";
    const kept = await caches.match(url, { cacheName: "keras-vscap", ignoreSearch: true });
    // A copy, since some servers redirect index.html, and a browser opens no page from a redirected response.
    return kept ? new Response(kept.body, kept) : Response.error();
  }
}
