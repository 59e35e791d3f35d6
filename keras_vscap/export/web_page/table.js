/** Saves captions as the table that `vscap caption --csv` writes. */

/** @param {{name: string, text: string, confidence: number}[]} captions */
export function saveTable(captions) {
  const rows = captions.map(({ name, text, confidence }) => [name, text, confidence.toFixed(3)]);
  const lines = [["image", "caption", "confidence"], ...rows].map((row) => `${row.map(cellOf).join(",")}\r\n`);
  // The byte-order mark tells a spreadsheet that this is UTF-8.
  const table = new Blob(["\uFEFF", ...lines], { type: "text/csv" });
  const link = document.createElement("a");
  link.href = URL.createObjectURL(table);
  link.download = "captions.csv";
  link.click();
}

/** @param {string} text */
function cellOf(text) {
  const inert = /^[=+\-@\t\r]/.test(text) ? `'${text}` : text; // or a spreadsheet would run it as a formula
  return `"${inert.replaceAll('"', '""')}"`;
}
