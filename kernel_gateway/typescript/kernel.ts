/** The TypeScript kernel. Its one argument, and its messages, are described in wire/deno.py. */

import { Buffer } from "node:buffer";
import process from "node:process";
import { Readable } from "node:stream";
import { finished } from "node:stream/promises";
import { setImmediate as nextTurn } from "node:timers/promises";
import { alias } from "./aliases.ts";
import { describe, paths, preloaded } from "./bindings.ts";
import { type Bounds, Channel } from "./channel.ts";
import { watchBuiltIns } from "./checkpoint/changes.ts";
import { withoutChecks } from "./checks.ts";
import { type Chore, Chores } from "./chores.ts";
import { Evaluator, handover } from "./evaluator.ts";
import { fileFunctions } from "./files.ts";
import { decode, encode, Frames } from "./frames.ts";
import { check, Interrupted, interruptible, listen, tick } from "./interrupts.ts";
import { fill, values } from "./literals.ts";
import { Modules } from "./modules.ts";
import { explain, format, print, scripts, sources, takeOverConsole, takeOverStacks, withoutClips } from "./output.ts";
import { Script } from "./script.ts";
import { withoutImages } from "./tool_images.ts";
import { watchStreams } from "./checkpoint/streams.ts";
import { define, settle } from "./variables.ts";

interface Setup extends Bounds {
  cells: number;
  tools: number;
  packages: string;
  is_confined: boolean;
}

interface Cell {
  code: string;
  inputs: { number: number; context: object; tokens: Record<string, string>; chore?: Chore };
}

const MAX_DISPLAY_CHARS = 2 ** 20, MAX_ERROR_VALUE_CHARS = 200;
const PICTURES = { "image/png": "89504e47", "image/jpeg": "ffd8ff" };

const setup: Setup = JSON.parse(Deno.args[0]);
const end = () => setup.is_confined ? Deno.exit(1) : Deno.kill(-Deno.pid, "SIGKILL");
const gateway = new Frames(setup.cells, (frame) => void serve(frame), end);
const channel = new Channel(setup.tools, setup, end);
await listen(setup.is_confined); // first, since a worker waits a second for any inspector that is connected
const evaluator = new Evaluator(), modules = new Modules(channel, setup.packages);
const chores = new Chores(channel, modules, evaluator);
let last: unknown;

async function serve(frame: Buffer): Promise<void> {
  const { code, inputs } = decode<Cell>(frame);
  let outcome = {};
  if (inputs.chore) {
    await chores.do(inputs.chore);
  } else {
    channel.cell = inputs.number;
    outcome = await interruptible(() => run(code, inputs)).catch((error) => ({ raised: report(error) }));
    channel.endCell();
  }
  gateway.send(encode({ type: "Finished", ...outcome }));
}

async function run(code: string, { number, context, tokens }: Cell["inputs"]): Promise<object> {
  for (const [token, value] of Object.entries(tokens)) values.set(token, value);
  for (const [name, value] of Object.entries(context)) define(alias(name), value);
  sources.set(`<cell-${number}>`, code);
  const script = new Script(`<cell-${number}>`, code);
  scripts.set(script.name, script);
  for (const from of script.imports) check(await modules.bind(from));
  check(await modules.prepare(script.required));
  last = undefined;
  await evaluator.run(script.code, script.name);
  const shown = awaitable(last);
  last = undefined;
  // Boxed, or any object with a `then` method would be taken for a promise.
  const [value] = shown instanceof Promise ? [await shown] : [shown];
  // A call that nothing awaits is still meant to be made, and a rejection is reported only on the loop's next turn.
  do check(await channel.idle().then(() => nextTurn())); while (channel.isBusy);
  if (value === undefined || showPicture(value)) return {};
  const path = paths.get(value as object);
  return { text: fit(path ? await describe(channel, path) : format(withoutImages(value, showPicture))) };
}

/**
 * Returns a promise of a flowing stream's end, or any other value as it is.
 * A cell that ends in `stream.on("end", ...)` means to wait for it.
 */
function awaitable(value: unknown): unknown {
  return value instanceof Readable && value.readableFlowing ? finished(value, { writable: false }) : value;
}

function report(error: unknown): object {
  try {
    const [name, value] = error instanceof Error ? [String(error.name), String(error.message)] : ["Error", ""];
    const isShort = value.length <= MAX_ERROR_VALUE_CHARS;
    return {
      name: name.slice(0, 100),
      value: isShort ? withoutClips(value) : "",
      traceback: fit(explain(error)) ?? "",
    };
  } catch {
    return { name: "Error", value: "", traceback: "The cell threw a value that cannot be shown." };
  }
}

/** Returns text that fits in a message. Longer text is printed instead. */
function fit(text: string): string | undefined {
  if (text.length <= MAX_DISPLAY_CHARS) return withoutClips(text);
  print(`${text}\n`);
}

function showPicture(value: unknown): boolean {
  if (!(value instanceof Uint8Array)) return false;
  const start = Buffer.from(value.subarray(0, 4)).toString("hex");
  const mime = Object.entries(PICTURES).find(([, signature]) => start.startsWith(signature))?.[0];
  const fits = value.length < setup.message_bytes / 2; // if not, the gateway says that it was left out
  if (mime) gateway.send(encode({ type: "Picture", mime, data: fits ? Buffer.from(value).toString("base64") : "" }));
  return mime !== undefined;
}

function onUncaught(event: Event, error: unknown): void {
  event.preventDefault();
  if (!(error instanceof Interrupted)) print(`${error instanceof Error ? "Uncaught " : ""}${explain(error)}\n`);
}

addEventListener("error", (event) => onUncaught(event, event.error));
addEventListener("unhandledrejection", (event) => onUncaught(event, event.reason));

const sourceOf = Function.prototype.toString;
Function.prototype.toString = function toString() {
  return withoutChecks(sourceOf.call(this));
};

const meta = { main: true, url: `file://${encodeURI(Deno.cwd())}/cell.ts`, dirname: Deno.cwd() };
const load = Object.assign((specifier: string, options?: ImportCallOptions) => modules.import(specifier, options), {
  meta,
});
const show = (value: unknown) => last = value;
Object.defineProperty(globalThis, "__kernel", {
  value: Object.freeze({ tick, check, fill, show, handover, import: load }),
});
const module = { exports: {} };
Object.assign(globalThis, preloaded(channel), fileFunctions(channel), {
  display: (value: unknown) => void (showPicture(value) || print(`${format(withoutImages(value, showPicture))}\n`)),
  require: Object.assign((specifier: string) => modules.require(specifier), { main: module }),
  module,
  __dirname: meta.dirname,
  __filename: `${meta.dirname}/cell.ts`,
});
takeOverConsole();
takeOverStacks();
watchStreams();
settle();
watchBuiltIns({ Buffer, process });
gateway.send(encode({ type: "Finished" }));
