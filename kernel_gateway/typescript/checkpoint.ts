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
const CONTAINERS = new Set([null, Object.prototype, Array.prototype, Map.prototype, Set.prototype]);
const LEAVES = new Set<unknown>([Date.prototype, RegExp.prototype, ArrayBuffer.prototype]);
const restored = new Set<string>();

export function save(): [Uint8Array, string[]] {
  const saved: Saved = { data: new Map(), imports: [], tools: [], functions: [], tokens: values };
  const skipped = [];
  for (const [name, value] of variables()) {
    const origin = imported.get(name), path = paths.get(value as object);
    if (origin && origin.value === value) saved.imports.push(origin.from);
    else if (path) saved.tools.push([name, path]);
    else if (isGlobalFunction(name, value)) saved.functions.push([name, sourceOf.call(value)]);
    else if (isData(value)) saved.data.set(name, value);
    else skipped.push(name);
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

/** V8 would also accept an instance of a class, and give back a plain object. */
function isData(root: unknown): boolean {
  const seen = new Set([root]);
  for (const value of seen) {
    if (typeof value === "function" || typeof value === "symbol" || types.isProxy(value)) return false;
    if (typeof value !== "object" || value === null) continue;
    const prototype = Object.getPrototypeOf(value);
    if (LEAVES.has(prototype) || types.isTypedArray(value)) continue;
    if (!CONTAINERS.has(prototype) || types.isModuleNamespaceObject(value)) return false;
    const items = types.isMap(value) ? [...value].flat() : types.isSet(value) ? value : Object.values(value);
    for (const item of items) if (Object(item) === item || typeof item === "symbol") seen.add(item);
  }
  return true;
}
