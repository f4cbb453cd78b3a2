/** Values and errors as text. Nothing is clipped inside a value: only the gateway cuts output, and it says so. */

import { Buffer } from "node:buffer";
import { Console } from "node:console";
import { Writable } from "node:stream";
import { inspect } from "node:util";
import type { Script } from "./script.ts";

const OPTIONS = { depth: 20, maxArrayLength: 100_000, maxStringLength: Infinity, breakLength: Infinity, compact: true };
const CELL_FRAME = /^( +)at (?:\S+ \()?(<cell-\d+>):(\d+).*/gm;
const REPEATED_FRAME = /^( +at .*)(?:\n\1$)+/gm;
const NO_FRAME = "<kernel>"; // `inspect` puts brackets round an error that has none
const INTERNAL = [new URL(".", import.meta.url).href, "ext:", "node:"];
const MAX_QUOTED_CHARS = 200;
const { stdout } = Deno;

export const scripts = new Map<string, Script>();

/** Into the pipe that child processes write to as well, which keeps the order. */
export function print(text: string): void {
  for (let rest: Uint8Array = Buffer.from(text); rest.length;) rest = rest.subarray(stdout.writeSync(rest));
}

export function takeOverConsole(): void {
  const write = (text: string) => (print(text), true);
  const stream = Object.assign(new Writable(), { write });
  Object.assign(console, new Console({ stdout: stream, inspectOptions: OPTIONS, ignoreErrors: false }));
}

export function format(value: unknown): string {
  if (value instanceof Error) return explain(value);
  return typeof value === "string" && value.includes("\n") ? value : inspect(value, OPTIONS);
}

/** Stacks get the cells' own lines, and lose the kernel's frames. */
export function takeOverStacks(): void {
  Error.prepareStackTrace = (error, sites) => {
    const frames = sites.flatMap(frame);
    return [String(error), ...(frames.length ? frames : [NO_FRAME])].join("\n    at ");
  };
}

export function explain(error: unknown): string {
  if (!(error instanceof Error)) return `Uncaught ${inspect(error, OPTIONS)}`;
  const text = inspect(error, { ...OPTIONS, compact: 3 }).replaceAll(`\n    at ${NO_FRAME}`, "");
  return text.replace(REPEATED_FRAME, "$1").replace(CELL_FRAME, (frame, indent, name, line) => {
    const quoted = scripts.get(name)?.source.split("\n", line)[line - 1]?.trim();
    return quoted && quoted.length <= MAX_QUOTED_CHARS ? `${frame}\n${indent}    ${quoted}` : frame;
  });
}

function frame(site: NodeJS.CallSite): string[] {
  const file = site.getScriptNameOrSourceURL(), script = scripts.get(file!), name = site.getFunctionName();
  if (!file || INTERNAL.some((prefix) => file.startsWith(prefix))) return [];
  // The evaluator adds a first line.
  const line = script ? script.lineOf(site.getLineNumber()! - 1, site.getColumnNumber()!) : site.getLineNumber();
  const place = `${file.replace(/\?.*/, "")}:${line ?? 1}`;
  return [name ? `${name} (${place})` : place];
}
