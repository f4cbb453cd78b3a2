/** Saves the variables as a root and blobs, and loads them. What would not come back as it was is left out, and named. */

import type { Buffer } from "node:buffer";
import { deserialize, Deserializer, serialize, Serializer } from "node:v8";
import { type BlobFetcher, type BlobSender, MIN_BLOB_BYTES, type Piece } from "./blobs.ts";
import { Definer, type Definitions, redefine } from "./definitions.ts";
import type { Evaluator } from "../evaluator.ts";
import { check } from "../interrupts.ts";
import type { Memory } from "./memory.ts";
import type { Modules } from "../modules.ts";
import { mend, type Survey, survey } from "./survey.ts";
import { define, variables } from "../variables.ts";

/** Some bytes, and how many. */
type Stored = [Piece[], number];

/**
 * Lists a checkpoint's variables, and says where their data is.
 * `stream` has a value for each of `stored`. `large` are left to an older checkpoint, which is loaded first.
 */
interface Manifest extends Definitions {
  stored: string[];
  large: string[];
  stream: Stored;
  buffers: Stored[];
}

const MB = 2 ** 20, SMALL_BYTES = 2 * MB, ALL_SMALL_BYTES = 16 * MB, ROOT_BYTES = 2 ** 15;
const ALWAYS_SMALL_BYTES = 2 ** 12;

/** Saves either all the variables, or only the small ones, which is quick however large the others are. */
export async function save(blobs: BlobSender, memory: Memory, onlySmall: boolean) {
  const all = variables(), definer = new Definer(all);
  const skipped: string[] = [], large: string[] = [], data: [string, unknown, Survey][] = [];
  if (!onlySmall) memory.makeRoom(2 * Deno.memoryUsage().heapUsed);
  // The bytes are built in memory, as they are to be loaded. That must not take the kernel past its limit.
  let room = onlySmall ? ALL_SMALL_BYTES : memory.room;
  for (const [name, value] of all) {
    if (definer.add(name, value)) continue;
    const most = Math.max(onlySmall ? Math.min(room, SMALL_BYTES) : room, ALWAYS_SMALL_BYTES);
    const found = attempt(() => survey(value, most));
    if (!onlySmall && found && found.bytes > SMALL_BYTES) memory.makeRoom(found.bytes);
    if (!found && attempt(() => definer.addFromModule(name, value))) continue;
    const bytes = (found?.bytes ?? Infinity) + (onlySmall ? bufferBytes(found) : 0);
    if (!found || bytes > most) (found && onlySmall ? large : skipped).push(name);
    else {
      data.push([name, value, found]);
      room -= bytes;
    }
  }
  skipped.push(...definer.addChanges(all, new Set([...data.map(([name]) => name), ...large])));
  // The large come first, so that their bytes stay the same from one save to the next.
  data.sort(([, , one], [, , other]) => Number(other.bytes > SMALL_BYTES) - Number(one.bytes > SMALL_BYTES));
  let written;
  while (typeof (written = await write(data, blobs)) === "number") skipped.push(data.splice(written, 1)[0][0]);
  const manifest: Manifest = { ...definer.definitions, ...written, stored: data.map(([name]) => name), large };
  let root = serialize(manifest);
  while (root.length > ROOT_BYTES) root = serialize([await blobs.store(root), root.length]);
  await blobs.finish(root);
  return { skipped, large };
}

/** Loads a checkpoint's variables, and returns the names that did not come back. */
export async function load(
  root: Buffer,
  blobs: BlobFetcher,
  modules: Modules,
  evaluator: Evaluator,
): Promise<string[]> {
  let manifest: Manifest | Stored = deserialize(root);
  while (Array.isArray(manifest)) manifest = deserialize(await blobs.join(...manifest));
  const { large } = manifest, older = new Set(variables().map(([name]) => name));
  for (const name of older.difference(new Set(large))) {
    if (!Reflect.deleteProperty(globalThis, name)) define(name, undefined);
  }
  const reader = new Deserializer(await blobs.join(...manifest.stream));
  reader.readHeader();
  for (const [id, buffer] of manifest.buffers.entries()) {
    reader.transferArrayBuffer(id, (await blobs.join(...buffer)).buffer);
  }
  for (const name of manifest.stored) {
    const [value, traits] = reader.readValue();
    mend(traits);
    define(name, value);
  }
  return [...large.filter((name) => !older.has(name)), ...await redefine(manifest, modules, evaluator)];
}

/** Loads a checkpoint in format 1, which is one stream, and returns the names that did not come back. */
export function loadFormat1(bytes: Buffer, modules: Modules, evaluator: Evaluator): Promise<string[]> {
  const saved: Definitions & { data: Map<string, unknown> } = deserialize(bytes);
  saved.data.forEach((value, name) => define(name, value));
  return redefine(saved, modules, evaluator);
}

/**
 * Serializes and stores the variables, or returns the index of one that the serializer refuses.
 * One serializer for all keeps shared objects shared.
 */
async function write(data: [string, unknown, Survey][], blobs: BlobSender) {
  const buffers = [...new Set(data.flatMap(([, , found]) => [...found.buffers]))];
  const writer = new Serializer(), stream: Stored = [[], 0], stored: Stored[] = [];
  writer.writeHeader();
  buffers.forEach((buffer, id) => writer.transferArrayBuffer(id, buffer));
  const cut = async () => {
    const bytes = writer.releaseBuffer();
    stream[0].push(...await blobs.store(bytes));
    stream[1] += bytes.length;
  };
  for (const [index, [, value, { traits, bytes }]] of data.entries()) {
    if (!attempt(() => (writer.writeValue([value, traits]), true))) return index;
    if (bytes > 4 * MIN_BLOB_BYTES && index < data.length - 1) await cut();
  }
  await cut();
  for (const buffer of buffers) stored.push([await blobs.store(new Uint8Array(buffer)), buffer.byteLength]);
  return { stream, buffers: stored };
}

function bufferBytes(found?: Survey): number {
  return found?.buffers.values().reduce((sum, buffer) => sum + buffer.byteLength, 0) ?? 0;
}

/**
 * Returns the work's result, or undefined if it throws, as for a value that is nested too deeply.
 * An interrupt is thrown on.
 */
function attempt<T>(work: () => T): T | undefined {
  try {
    return work();
  } catch {
    return check();
  }
}
