/** The variables as bytes, and back. What would not come back as it was is left out, and named. */

import type { Buffer } from "node:buffer";
import { types } from "node:util";
import { deserialize, serialize } from "node:v8";
import { find, paths } from "./bindings.ts";
import type { Evaluator } from "./evaluator.ts";
import type { Import } from "./imports.ts";
import { values } from "./literals.ts";
import { imported, type Modules } from "./modules.ts";
import { scripts } from "./output.ts";
import { define, variables } from "./variables.ts";

interface Saved {
  data: Map<string, unknown>;
  imports: Import[];
  tools: [string, Parameters<typeof find>[1]][];
  functions: [string, string][];
  tokens: Map<string, string>;
}

const sourceOf = Function.prototype.toString;
const ITEM_BYTES = 8, OBJECT_BYTES = 64, RUNTIME_BYTES = 50 * 2 ** 20;
const restored = new Set<string>();

export function save(memoryMB: number): [Uint8Array, string[]] {
  const saved: Saved = { data: new Map(), imports: [], tools: [], functions: [], tokens: values };
  const skipped = [], { heapTotal, external } = Deno.memoryUsage();
  // The bytes are built in memory, and copied once. That must not take the kernel past its limit.
  let room = (memoryMB * 2 ** 20 - heapTotal - external - RUNTIME_BYTES) / 2, bytes;
  for (const [name, value] of variables()) {
    const origin = imported.get(name), path = paths.get(value as object);
    if (origin && origin.value === value) saved.imports.push(origin.from);
    else if (path) saved.tools.push([name, path]);
    else if (isGlobalFunction(name, value)) saved.functions.push([name, sourceOf.call(value)]);
    else if ((bytes = weigh(value, room)) === Infinity) skipped.push(name);
    else {
      saved.data.set(name, value);
      room -= bytes;
    }
  }
  return [serialize(saved), skipped];
}

/** Returns the names that did not come back. */
export async function load(bytes: Buffer, modules: Modules, evaluator: Evaluator): Promise<string[]> {
  const saved: Saved = deserialize(bytes), skipped: string[] = [];
  saved.tokens.forEach((value, token) => values.set(token, value));
  saved.data.forEach((value, name) => define(name, value));
  for (const [name, path] of saved.tools) define(name, find(modules.channel, path));
  for (const from of saved.imports) await modules.bind(from, false).catch(() => skipped.push(from.names[0][0]));
  // Round after round, since a class needs the one that it extends.
  let waiting = saved.functions;
  for (let before = Infinity; waiting.length < before;) {
    const failed: typeof waiting = [];
    for (const [name, source] of waiting) {
      restored.add(source);
      await evaluator.run(`var ${name} = ${source};`, "<restored>").catch(() => failed.push([name, source]));
    }
    [before, waiting] = [waiting.length, failed];
  }
  return [...skipped, ...waiting.map(([name]) => name)];
}

/** One written at a cell's top level, where the compiler does not indent, holds on to nothing but globals. */
function isGlobalFunction(name: string, value: unknown): boolean {
  if (typeof value !== "function" || types.isProxy(value) || Object.keys(value).length) return false;
  const source = sourceOf.call(value), forms = [`\n${source}`, `\nvar ${name} = ${source};`];
  if (/^ {2}static (?![\w$ *]+\()/m.test(source)) return false; // a class with state, or with code that would run again
  return restored.has(source) || scripts.values().some(({ code }) => forms.some((form) => `\n${code}`.includes(form)));
}

/** About the bytes that saving takes. Infinite past `most`, and for what V8 would refuse or turn into a plain object. */
function weigh(root: unknown, most: number): number {
  const seen = new Set<object>();
  let bytes = 0;
  const count = (value: unknown) => {
    if (typeof value === "function" || typeof value === "symbol") bytes = Infinity;
    else if (typeof value === "object" && value !== null) seen.add(value);
    bytes += typeof value === "string" ? ITEM_BYTES + 2 * value.length : ITEM_BYTES;
  };
  count(root);
  for (const value of seen) {
    if (bytes > most || types.isProxy(value) || types.isModuleNamespaceObject(value)) return Infinity;
    const prototype = Object.getPrototypeOf(value);
    bytes += OBJECT_BYTES;
    if (types.isTypedArray(value) || types.isArrayBuffer(value)) bytes += value.byteLength;
    else if (Array.isArray(value) && prototype === Array.prototype) value.forEach(count);
    else if (prototype === Set.prototype) (value as Set<unknown>).forEach(count);
    else if (prototype === Map.prototype) {
      (value as Map<unknown, unknown>).forEach((item, key) => (count(key), count(item)));
    } else if (prototype === Object.prototype || prototype === null) {
      for (const key in value) count(key), count(value[key as keyof object]);
    } else if (prototype !== Date.prototype && prototype !== RegExp.prototype) return Infinity;
  }
  return bytes > most ? Infinity : bytes;
}
