/** The preloaded functions `deliver` and `requestFile`, with which files go to the user and come from them. */

import { createHash } from "node:crypto";
import fs from "node:fs";
import os from "node:os";
import paths from "node:path";
import { type Channel, ToolError } from "./channel.ts";
import { drainStreams } from "./checkpoint/streams.ts";

const workspace = Deno.cwd();

export function fileFunctions(channel: Channel): Record<string, unknown> {
  const ask = (op: string, values: object) => channel.ask<string>(op, null, null, JSON.stringify(values));
  return {
    async deliver(path: unknown, options?: string | { name?: string }) {
      if (typeof path !== "string" || !path) throw new TypeError("deliver takes a path. Write the file first.");
      const whole = paths.resolve(path), name = (typeof options === "string" ? options : options?.name) ?? null;
      const unfinished = (await drainStreams()).find((file) => isBelow(paths.resolve(workspace, file), whole));
      if (unfinished) {
        throw new ToolError(`Nothing was delivered: ${unfinished} is still being written. End its stream first.`);
      }
      return await inWorkspace(whole, (inside) => ask("deliver", { path: inside, name }));
    },
    requestFile: async (path: unknown) =>
      paths.relative(".", paths.join(workspace, await ask("request_file", { path: String(path) }))),
  };
}

/** Gives `use` a path as from the workspace. What is in the temp folder, which only this kernel sees, is copied. */
async function inWorkspace(path: string, use: (inside: string) => Promise<string>): Promise<string> {
  if (isBelow(path, workspace) || !isBelow(path, os.tmpdir()) || !fs.existsSync(path)) {
    return await use(paths.relative(workspace, path) || ".");
  }
  const name = paths.relative(os.tmpdir(), path); // the same when the cell is replayed
  const folder = paths.join(workspace, `.deliver-${createHash("sha256").update(name).digest("hex").slice(0, 8)}`);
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
