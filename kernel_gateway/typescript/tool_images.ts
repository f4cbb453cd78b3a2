/** Finds the images in a tool's result, whose text would be pages of base64. */

import { Buffer } from "node:buffer";
import { inspect, types } from "node:util";

const MAX_DEPTH = 4, MAX_ITEMS = 100;

/** Returns the value with a short note in place of each image's data, which `show` gets and says whether it showed. */
export function withoutImages(value: unknown, show: (data: Uint8Array) => boolean, depth = MAX_DEPTH): unknown {
  if (!depth || typeof value !== "object" || value === null || types.isProxy(value)) return value;
  const isPlain = Array.isArray(value) || Object.getPrototypeOf(value) === Object.prototype;
  if (!isPlain || (Array.isArray(value) ? value : Object.keys(value)).length > MAX_ITEMS) return value;
  const fields = Object.getOwnPropertyDescriptors(value as Record<string, unknown>),
    changed: Record<string, unknown> = {};
  const key = "data" in fields ? "data" : "blob", mime = fields.mimeType?.value, data = fields[key]?.value;
  if (typeof mime === "string" && mime.startsWith("image/") && typeof data === "string") {
    const note = show(Buffer.from(data, "base64")) ? "<an image>" : "<base64; to see it, convert it to PNG>";
    changed[key] = { [inspect.custom]: () => note };
  } else {
    for (const [name, { value: item }] of Object.entries(fields)) {
      const rest = withoutImages(item, show, depth - 1);
      if (!Object.is(rest, item)) changed[name] = rest;
    }
  }
  if (!Object.keys(changed).length) return value;
  return Object.assign(Array.isArray(value) ? [] : {}, value, changed);
}
