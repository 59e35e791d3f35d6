/** The rule that the model was trained with: upright, alpha over white, squashed with Pillow's antialiased bicubic. */

// The canvas's own filter is quicker and coarser. It halves only a side that is over this multiple of the size.
const SHORTCUT_MARGIN = 8;
// How the formats that every browser reads start: JPEG, PNG, GIF and WebP. A file's name can mislead.
const COMMON_FORMAT = /^(\xff\xd8\xff|\x89PNG|GIF8|RIFF....WEBP)/s;

/**
 * @param {Blob | ImageBitmap} photo
 * @param {number} size
 * @returns {Promise<Uint8Array<ArrayBuffer>>} [size, size, 3]
 */
export async function pixelsOf(photo, size) {
  const bitmap = photo instanceof Blob ? await decode(photo) : photo;
  const { data, width, height } = shrink(bitmap, SHORTCUT_MARGIN * size);
  bitmap.close();
  const columns = resizeAndTranspose(data, height, width, size);
  return new Uint8Array(resizeAndTranspose(columns, size, height, size).buffer);
}

/**
 * Lays the photo over white, at most `longest` a side. It goes by halves, since a canvas skips pixels in a larger step.
 * @param {ImageBitmap | OffscreenCanvas} source
 * @param {number} longest
 * @returns {ImageData}
 */
function shrink(source, longest) {
  const [width, height] = [source.width, source.height].map((side) => (side > longest ? Math.ceil(side / 2) : side));
  const canvas = new OffscreenCanvas(width, height);
  const context = /** @type {OffscreenCanvasRenderingContext2D} */ (
    canvas.getContext("2d", { willReadFrequently: true })
  );
  context.fillStyle = "white";
  context.fillRect(0, 0, width, height);
  context.drawImage(source, 0, 0, width, height);
  return Math.max(width, height) > longest ? shrink(canvas, longest) : context.getImageData(0, 0, width, height);
}

/** @param {Blob} file */
async function decode(file) {
  try {
    return await createImageBitmap(file, { colorSpaceConversion: "none" }); // which also turns it upright
  } catch {
    const start = String.fromCharCode(...new Uint8Array(await file.slice(0, 12).arrayBuffer()));
    if (COMMON_FORMAT.test(start)) throw new Error("It is damaged, or too large for this browser.");
    throw new Error("This browser cannot open that kind of file. Use JPEG, PNG or WebP.");
  }
}

/**
 * Resizes each row, and writes it as a column, so that a second call does the other side.
 * @param {Uint8ClampedArray} source [rows, length, 3 or 4]
 * @param {number} rows
 * @param {number} length
 * @param {number} size
 * @returns {Uint8ClampedArray<ArrayBuffer>} [size, rows, 3]
 */
function resizeAndTranspose(source, rows, length, size) {
  const channels = source.length / (rows * length);
  const filters = Array.from({ length: size }, (_, place) => filterAt(place, length, size));
  const target = new Uint8ClampedArray(size * rows * 3);
  for (let row = 0; row < rows; row++) {
    for (let place = 0; place < size; place++) {
      const { first, weights } = filters[place];
      let red = 0;
      let green = 0;
      let blue = 0;
      for (let tap = 0, from = (row * length + first) * channels; tap < weights.length; tap++, from += channels) {
        red += weights[tap] * source[from];
        green += weights[tap] * source[from + 1];
        blue += weights[tap] * source[from + 2];
      }
      const to = (place * rows + row) * 3;
      target[to] = red;
      target[to + 1] = green;
      target[to + 2] = blue;
    }
  }
  return target;
}

/**
 * The weights of the source's pixels, from `first` on, in one pixel of the result.
 * @param {number} place
 * @param {number} length
 * @param {number} size
 */
function filterAt(place, length, size) {
  const centre = ((place + 0.5) * length) / size;
  const spread = Math.max(length / size, 1);
  const first = Math.max(Math.round(centre - 2 * spread), 0);
  const end = Math.min(Math.round(centre + 2 * spread), length);
  const weights = Float64Array.from({ length: end - first }, (_, tap) => cubic((first + tap + 0.5 - centre) / spread));
  const sum = weights.reduce((total, weight) => total + weight);
  return { first, weights: weights.map((weight) => weight / sum) };
}

/**
 * Keys's kernel, with a = -0.5.
 * @param {number} distance
 */
function cubic(distance) {
  const x = Math.abs(distance);
  if (x < 1) return (1.5 * x - 2.5) * x * x + 1;
  return x < 2 ? ((-0.5 * x + 2.5) * x - 4) * x + 2 : 0;
}
