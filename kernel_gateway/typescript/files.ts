/** The preloaded functions `deliver` and `requestFile`, with which files go to the user and come from them. */

import { Buffer } from "node:buffer";
import fs from "node:fs";
import os from "node:os";
import paths from "node:path";
import { type Channel, ToolError } from "./channel.ts";
import { drainStreams } from "./checkpoint/streams.ts";

const MAX_DEPTH = 4;

const workspace = Deno.cwd();
let copying: Promise<unknown> = Promise.resolve();

export function fileFunctions(channel: Channel): Record<string, unknown> {
  const ask = (op: string, values: object) => channel.ask<string>(op, null, null, JSON.stringify(values));
  const functions = {
    async deliver(path: unknown, options?: string | { name?: string }): Promise<string> {
      if (typeof path !== "string" || !path) {
        const [ownName, data] = asFile(path), folder = fs.mkdtempSync(paths.join(os.tmpdir(), "tmp"));
        try {
          fs.writeFileSync(paths.join(folder, ownName), data);
          return await functions.deliver(paths.join(folder, ownName), options);
        } finally {
          fs.rmSync(folder, { recursive: true, force: true });
        }
      }
      const whole = paths.resolve(path), name = (typeof options === "string" ? options : options?.name) ?? null;
      const unfinished = (await drainStreams()).find((file) => isBelow(paths.resolve(workspace, file), whole));
      if (unfinished) {
        throw new ToolError(`Nothing was delivered: ${unfinished} is still being written. End its stream first.`);
      }
      if (isBelow(whole, workspace)) {
        return await ask("deliver", { path: paths.relative(workspace, whole) || ".", name });
      }
      const given = paths.relative(os.tmpdir(), whole);
      if (!given || !isBelow(whole, os.tmpdir()) || !fs.existsSync(whole)) {
        return await ask("deliver", { path: whole, name });
      }
      const delivery = copying.then(() => copiedIn(whole, (copy) => ask("deliver", { path: copy, name, given })));
      copying = delivery.catch(() => {});
      return await delivery;
    },
    requestFile: async (path: unknown) =>
      paths.relative(".", paths.join(workspace, await ask("request_file", { path: String(path) }))),
  };
  return functions;
}

/** Returns a name for some bytes, or for the one image or file in a tool's result, and its contents. */
function asFile(value: unknown): [string, Uint8Array] {
  if (value instanceof Uint8Array) return ["file", value];
  const blocks = binaryBlocks(value, MAX_DEPTH);
  if (!blocks.length) throw new TypeError("deliver takes a path. Write the file first.");
  if (blocks.length > 1) {
    throw new TypeError(`This result holds ${blocks.length} images or files. Deliver each of its blocks by itself.`);
  }
  const [[mime, data]] = blocks, ending = /\/([a-z\d]{2,4})(\+|$)/.exec(mime)?.[1];
  return [(/^(image|audio)\//.exec(mime)?.[1] ?? "file") + (ending ? `.${ending}` : ""), Buffer.from(data, "base64")];
}

/** Returns the type and the base64 of each image, sound or binary resource in a tool's result. */
function binaryBlocks(value: unknown, depth: number): [string, string][] {
  if (typeof value !== "object" || value === null) return [];
  const { mimeType, data, blob } = value as Record<string, unknown>, content = data ?? blob;
  if (typeof mimeType === "string" && typeof content === "string") return [[mimeType, content]];
  return depth ? Object.values(value).flatMap((item) => binaryBlocks(item, depth - 1)) : [];
}

/** Gives `use` a copy in the workspace of what is in the temp folder, which only this kernel sees. */
async function copiedIn(path: string, use: (copy: string) => Promise<string>): Promise<string> {
  const folder = paths.join(workspace, ".delivering");
  try {
    const copy = paths.join(folder, paths.basename(path));
    fs.mkdirSync(folder, { recursive: true });
    fs.cpSync(path, copy, { recursive: true, verbatimSymlinks: true });
    return await use(paths.relative(workspace, copy));
  } finally {
    fs.rmSync(folder, { recursive: true, force: true });
  }
}

function isBelow(path: string, folder: string): boolean {
  return paths.relative(folder, path).split(paths.sep)[0] !== "..";
}
