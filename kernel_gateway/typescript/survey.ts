/** Looks through a value before it is saved: for its size, and for what V8's serializer would refuse or change. */

import { Buffer } from "node:buffer";
import { types } from "node:util";
import { MIN_BLOB_BYTES } from "./blobs.ts";
import { tick } from "./interrupts.ts";

/** What the serializer drops, and `mend` puts back. */
const TRAITS = {
  buffer: (value: object) => Object.setPrototypeOf(value, Buffer.prototype),
  bare: (value: object) => Object.setPrototypeOf(value, null),
  frozen: (value: object) => Object.freeze(value),
  sealed: (value: object) => Object.seal(value),
  closed: (value: object) => Object.preventExtensions(value),
};

export type Trait = [keyof typeof TRAITS, object];

export interface Survey {
  /** About what the serializer writes, which leaves out `buffers`. Infinite if the survey gave up. */
  bytes: number;
  buffers: Set<ArrayBuffer>;
  traits: Trait[];
}

const ITEM_BYTES = 8, OBJECT_BYTES = 64;
const getterOf = (Object.prototype as { __lookupGetter__(key: string): unknown }).__lookupGetter__;
const VIEWS = new Set<unknown>(
  Object.getOwnPropertyNames(globalThis).filter((name) => /^(\w+Array|DataView)$/.test(name))
    .map((name) => Reflect.get(globalThis, name).prototype),
);

/** Gives up past `most` bytes. Undefined for a value that cannot come back as it is. */
export function survey(root: unknown, most: number): Survey | undefined {
  const seen = new Set<object>(), found: Survey = { bytes: 0, buffers: new Set(), traits: [] };
  let isData = true;
  const count = (value: unknown) => {
    if (typeof value === "function" || typeof value === "symbol") isData = false;
    else if (typeof value === "object" && value !== null) seen.add(value);
    found.bytes += typeof value === "string" ? ITEM_BYTES + 2 * value.length : ITEM_BYTES;
  };
  const hasRoom = (items: number) => found.bytes + items * ITEM_BYTES <= most || !(found.bytes = Infinity);
  count(root);
  for (const value of seen) {
    tick();
    if (!isData || types.isProxy(value) || types.isModuleNamespaceObject(value)) return;
    if (!hasRoom(0)) break;
    const prototype = Object.getPrototypeOf(value);
    found.bytes += OBJECT_BYTES;
    if (ArrayBuffer.isView(value) && (VIEWS.has(prototype) || prototype === Buffer.prototype)) {
      if (prototype === Buffer.prototype) found.traits.push(["buffer", value]);
      seen.add(value.buffer);
    } else if (types.isArrayBuffer(value) && !(value as ArrayBuffer).detached) {
      const buffer = value as ArrayBuffer;
      if (buffer.byteLength < MIN_BLOB_BYTES || buffer.resizable) found.bytes += buffer.byteLength;
      else found.buffers.add(buffer);
    } else if (Array.isArray(value) && prototype === Array.prototype) {
      if (hasRoom(value.length)) value.forEach(count);
    } else if (types.isSet(value) && prototype === Set.prototype) {
      if (hasRoom(value.size)) value.forEach(count);
    } else if (types.isMap(value) && prototype === Map.prototype) {
      if (hasRoom(value.size)) value.forEach((item, key) => (count(key), count(item)));
    } else if (prototype === Object.prototype || prototype === null) {
      if (Object.getOwnPropertySymbols(value).length) return;
      if (prototype === null) found.traits.push(["bare", value]);
      for (const key in value) {
        if (getterOf.call(value, key)) return;
        count(key), count(value[key as keyof object]);
      }
    } else if (prototype !== Date.prototype && prototype !== RegExp.prototype) return;
    if (!Object.isExtensible(value)) {
      found.traits.push([Object.isFrozen(value) ? "frozen" : Object.isSealed(value) ? "sealed" : "closed", value]);
    }
  }
  hasRoom(0);
  return isData ? found : undefined;
}

export function mend(traits: Trait[]): void {
  for (const [trait, value] of traits) TRAITS[trait](value);
}
