/** Length-prefixed frames on an inherited socket, as in wire/frames.py, and JSON that keeps large integers whole. */

import { Buffer } from "node:buffer";
import { Socket } from "node:net";

const HEADER_BYTES = 4;
const { parse, rawJSON } = JSON as JSON & { rawJSON(text: string): unknown };
const LONG_NUMBER = /[:,[]\s*-?\d{16}/;

/** A socket that sends frames, and calls `onFrame` with each one that arrives. */
export class Frames {
  readonly #socket: Socket;

  constructor(descriptor: number, onFrame: (frame: Buffer) => void, onClose: () => void) {
    let parts: Buffer[] = [], held = 0, needed = HEADER_BYTES;
    this.#socket = new Socket({ fd: descriptor }).on("close", onClose).on("error", onClose);
    this.#socket.on("data", (part: Buffer) => {
      parts.push(part);
      if ((held += part.length) < needed) return;
      let data = parts.length > 1 ? Buffer.concat(parts) : part;
      while (data.length >= (needed = HEADER_BYTES + (data.length < HEADER_BYTES ? 0 : data.readUInt32BE()))) {
        onFrame(data.subarray(HEADER_BYTES, needed));
        data = data.subarray(needed);
      }
      [parts, held] = [data.length ? [data] : [], data.length];
    });
  }

  /** Sends the parts as one frame, and resolves once it is on its way. */
  send(...body: Uint8Array[]): Promise<unknown> {
    const frame = Buffer.concat([Buffer.alloc(HEADER_BYTES), ...body]);
    frame.writeUInt32BE(frame.length - HEADER_BYTES);
    return new Promise((resolve) => this.#socket.write(frame, resolve));
  }
}

/** Parses a frame's JSON. An integer that a number would round, such as a 64-bit id, becomes a BigInt. */
export function decode<T>(frame: Buffer): T {
  const text = frame.toString();
  return LONG_NUMBER.test(text) ? parse(text, keepDigits) : parse(text);
}

export function encode(message: object): Buffer {
  return Buffer.from(JSON.stringify(message, (_, value) => typeof value === "string" ? value.toWellFormed() : value));
}

function keepDigits(_key: string, value: unknown, context?: { source?: string }): unknown {
  const isRounded = typeof value === "number" && !Number.isSafeInteger(value) && /^-?\d+$/.test(context!.source!);
  return isRounded ? BigInt(context!.source!) : value;
}

// So that a cell can write as JSON whatever a tool gave it.
Object.defineProperty(BigInt.prototype, "toJSON", {
  value: function (this: bigint) {
    return rawJSON(String(this));
  },
  configurable: true,
  writable: true,
});
