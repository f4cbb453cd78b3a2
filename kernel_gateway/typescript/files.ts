/** The preloaded functions `deliver` and `requestFile`, with which files go to the user and come from them. */

import fs from "node:fs";
import os from "node:os";
import paths from "node:path";
import { type Channel, ToolError } from "./channel.ts";
import { drainStreams } from "./checkpoint/streams.ts";

const workspace = Deno.cwd();
let copying: Promise<unknown> = Promise.resolve();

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
