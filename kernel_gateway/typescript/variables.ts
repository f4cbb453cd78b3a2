/** A session's variables, which are properties of the global object. */

import { types } from "node:util";
import { original } from "./aliases.ts";

const MAX_ROWS = 100;
const MAX_OPERATOR_ROWS = 500, MAX_PREVIEW_CHARS = 1500;
const own = new Map<string, unknown>();

export function define(name: string, value: unknown): void {
  const isFixed = Object.getOwnPropertyDescriptor(globalThis, name)?.configurable === false;
  const open = { writable: true, enumerable: true, configurable: true };
  Object.defineProperty(globalThis, name, { value, ...(isFixed ? {} : open) });
}

/**
 * Notes which globals are the kernel's own, and lets cells assign to names such as `location` and `name`.
 * Call it once the kernel's own globals are there.
 */
export function settle(): void {
  for (const [name, property] of Object.entries(Object.getOwnPropertyDescriptors(globalThis))) {
    own.set(name, property.value);
    if (!property.configurable) continue;
    const change = "value" in property ? { writable: true } : { set: (value: unknown) => define(name, value) };
    Object.defineProperty(globalThis, name, change);
  }
}

/** Returns the variables that cells have defined. */
export function variables(): [string, unknown][] {
  return Object.entries(Object.getOwnPropertyDescriptors(globalThis))
    .filter(([name, { value, writable }]) => writable && !(own.has(name) && Object.is(own.get(name), value)))
    .filter(([name]) => !name.startsWith("__"))
    .map(([name, { value }]) => [name, value]);
}

export function inventory(): string {
  const rows = variables().map(([name, value]) => `  ${original(name)}: ${summary(value)}\n`);
  const more = rows.length > MAX_ROWS ? `  and ${rows.length - MAX_ROWS} more\n` : "";
  return `TypeScript variables:${rows.length ? "" : " none"}\n${rows.slice(0, MAX_ROWS).join("")}${more}`;
}

/**
 * Lists the variables for an operator, as `Rows[Variable]` of wire/chores.py.
 * A string is never cut before its preview is, so masking knows where the cut was.
 */
export function variableRows(): object {
  const all = variables();
  const brief = { depth: 2, iterableLimit: 10, strAbbreviateSize: MAX_PREVIEW_CHARS, breakLength: Infinity };
  const items = all.slice(0, MAX_OPERATOR_ROWS).map(([name, value]) => {
    const [type, shape = ""] = summary(value).split(/, \w+ /);
    const preview = Array.from(Deno.inspect(value, brief).slice(0, 2 * MAX_PREVIEW_CHARS)).slice(0, MAX_PREVIEW_CHARS);
    return { name: original(name), type: `${type} (TypeScript)`, shape, size: null, preview: preview.join("") };
  });
  return { items, more: all.length - items.length };
}

function summary(value: unknown): string {
  if (typeof value === "string") return `string, length ${value.length}`;
  if (value === null) return "null";
  if (typeof value !== "object" || types.isProxy(value)) return typeof value;
  const kind = types.isModuleNamespaceObject(value) ? "module" : Object.getPrototypeOf(value)?.constructor?.name;
  if (Array.isArray(value) || types.isTypedArray(value)) return `${kind}, length ${value.length}`;
  return types.isMap(value) || types.isSet(value) ? `${kind}, size ${value.size}` : kind ?? "object";
}
