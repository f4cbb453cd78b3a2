/** Work that the gateway asks for between cells: see wire/chores.py. */

import { Buffer } from "node:buffer";
import { original } from "./aliases.ts";
import type { Channel } from "./channel.ts";
import { load, save } from "./checkpoint.ts";
import type { Evaluator } from "./evaluator.ts";
import { encode } from "./frames.ts";
import { interruptible } from "./interrupts.ts";
import type { Modules } from "./modules.ts";
import { print } from "./output.ts";
import { inventory, variableRows } from "./variables.ts";

const CHUNK_BYTES = 2 ** 21;
const MAX_SKIPPED = 1000, MAX_NAME_CHARS = 200;

export interface Chore {
  name: string;
  memory_mb: number;
}

export class Chores {
  /** Each stream from the gateway, which can arrive before the chore that it is for. */
  #download = Promise.withResolvers<Buffer>();

  constructor(readonly channel: Channel, readonly modules: Modules, readonly evaluator: Evaluator) {
    const parts: Buffer[] = [];
    channel.onChunk = (data, isLast) => {
      parts.push(data);
      if (isLast) this.#download.resolve(Buffer.concat(parts.splice(0)));
    };
  }

  async do(chore: Chore): Promise<void> {
    const report = await interruptible(() => this.#do(chore)).then(
      (skipped) => ({
        skipped: skipped.map(original).filter((name) => name.length <= MAX_NAME_CHARS).slice(0, MAX_SKIPPED),
      }),
      (error) => ({ error: String(error?.name) }), // its message could be clipped inside a value
    );
    await this.channel.sendChunk(encode(report), true);
  }

  async #do({ name, memory_mb }: Chore): Promise<string[]> {
    if (name === "status") {
      print(inventory());
      return [];
    }
    if (name === "variables") {
      await this.channel.sendChunk(encode(variableRows()), false);
      return [];
    }
    if (name === "save") {
      const [bytes, skipped] = save(memory_mb);
      for (let start = 0; start < bytes.length; start += CHUNK_BYTES) {
        await this.channel.sendChunk(bytes.subarray(start, start + CHUNK_BYTES), false);
      }
      return skipped;
    }
    if (name !== "load" && name !== "salvage") throw new Deno.errors.NotSupported();
    const bytes = await this.#download.promise;
    this.#download = Promise.withResolvers();
    return await load(bytes, this.modules, this.evaluator);
  }
}
