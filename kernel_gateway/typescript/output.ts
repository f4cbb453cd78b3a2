/** Values and errors as text. Nothing is clipped inside a value: only the gateway cuts output, and it says so. */

import { Buffer } from "node:buffer";
import { Console } from "node:console";
import { Writable } from "node:stream";
import { inspect } from "node:util";
import type { Script } from "./script.ts";

const OPTIONS = { depth: 20, maxArrayLength: 100_000, maxStringLength: Infinity, breakLength: Infinity, compact: true };
const CELL_FRAME = /^( +)at (?:\S+ \()?(<cell-\d+>):(\d+)\)?( \{$)?/gm;
const REPEATED_FRAME = /^( +at .*)(?:\n\1$)+/gm;
const NO_FRAME = "<kernel>"; // `inspect` puts brackets round an error that has none
const INTERNAL = [new URL(".", import.meta.url).href, "ext:", "node:"];
// V8 and Node cut the values that they quote in these errors, and masking cannot recognise half an address.
const CLIPPED_JSON = /(?:\.{3}"[^]{1,60}?"(?:\.{3})?|"[^]{1,30}?"\.{3})(?= is not valid JSON)/g;
const CLIPPED_ARGUMENT = /(?<=Received type string) \(['"`].{1,40}?\.{3}['"`]?\)/g;
const MAX_QUOTED_CHARS = 200;
const { stdout } = Deno;

export const scripts = new Map<string, Script>();
/** Each cell's source by its script's name, even if it did not compile. */
export const sources = new Map<string, string>();

/** Writes text to stdout. Child processes write to the same pipe, which keeps the order. */
export function print(text: string): void {
  for (let rest: Uint8Array = Buffer.from(withoutClips(text)); rest.length;) {
    rest = rest.subarray(stdout.writeSync(rest));
  }
}

/** Removes the clipped values that V8 and Node quote in some errors, which masking could not recognise. */
export function withoutClips(text: string): string {
  if (text.includes(" is not valid JSON")) text = text.replace(CLIPPED_JSON, "the text");
  return text.includes("Received type string") ? text.replace(CLIPPED_ARGUMENT, "") : text;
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

/** Makes stack traces give the cells' own line numbers, and leave out the kernel's frames. */
export function takeOverStacks(): void {
  Error.prepareStackTrace = (error, sites) => {
    const frames = sites.flatMap(frame);
    return [Error.prototype.toString.call(error), ...(frames.length ? frames : [NO_FRAME])].join("\n    at ");
  };
}

export function explain(error: unknown): string {
  if (!(error instanceof Error)) return `Uncaught ${inspect(error, OPTIONS)}`;
  const text = inspect(error, { ...OPTIONS, compact: 3 }).replaceAll(`\n    at ${NO_FRAME}`, "");
  return text.replace(REPEATED_FRAME, "$1").replace(CELL_FRAME, (frame, indent, name, line, brace) => {
    const quoted = sources.get(name)?.split("\n", line)[line - 1]?.trim();
    if (!quoted || quoted.length > MAX_QUOTED_CHARS) return frame;
    return `${brace ? frame.slice(0, -brace.length) : frame}\n${indent}    ${quoted}${brace ? "\n{" : ""}`;
  });
}

function frame(site: NodeJS.CallSite): string[] {
  const file = site.getScriptNameOrSourceURL(), script = scripts.get(file!), name = site.getFunctionName();
  // The proxy agent that axios uses looks for this frame to learn that a request is secure.
  if (name === "node:https:request") return [name];
  if (!file || INTERNAL.some((prefix) => file.startsWith(prefix))) return [];
  // The evaluator adds a first line.
  const line = script ? script.lineOf(site.getLineNumber()! - 1, site.getColumnNumber()!) : site.getLineNumber();
  const place = `${file.replace(/\?.*/, "")}:${line ?? 1}`;
  return [name ? `${name} (${place})` : place];
}
