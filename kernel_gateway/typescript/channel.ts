/** The kernel's end of the tool socket. The frames are those of wire/calls.py and wire/chores.py. */

import { Buffer } from "node:buffer";
import { decode, Frames } from "./frames.ts";
import { check } from "./interrupts.ts";

export interface Bounds {
  open_calls: number;
  name_chars: number;
  message_bytes: number;
}

interface Reply {
  id: number;
  value?: unknown;
  error: string | null;
}

/** A tool call failed, was refused or timed out. */
export class ToolError extends Error {}
ToolError.prototype.name = "ToolError";

const LAST_CHUNK = 1;

/** Sends requests and chunks to the gateway, and hands each reply to the caller that waits for it. */
export class Channel {
  cell = 0;
  onChunk = (_data: Buffer, _isLast: boolean) => {};
  readonly #frames: Frames;
  readonly #waiting = new Map<number, (reply: Reply) => void>();
  /**
   * The calls not yet sent.
   * They queue here and not in the socket, so that one that is cancelled while it waits is never made.
   */
  readonly #queued = new Map<number, Buffer>();
  #sent = 0;
  #lastId = 0;
  #onIdle = () => {};

  constructor(descriptor: number, readonly bounds: Bounds, onClose: () => void) {
    this.#frames = new Frames(descriptor, (frame) => this.#receive(frame), onClose);
  }

  get isBusy(): boolean {
    return this.#waiting.size > 0;
  }

  /** Sends a request with the arguments in `json`, and returns its value. Throws ToolError if it fails. */
  async ask<T>(op: string, server: string | null, tool: string | null, json: string, signal?: AbortSignal): Promise<T> {
    check(signal?.throwIfAborted());
    if (Math.max(server?.length ?? 0, tool?.length ?? 0) > this.bounds.name_chars) {
      throw new ToolError(`No server or tool has a name of more than ${this.bounds.name_chars} characters.`);
    }
    const id = ++this.#lastId, frame = this.#frame(id, op, server, tool, json);
    if (frame.length + 4 > this.bounds.message_bytes) {
      const most = this.bounds.message_bytes >> 20;
      throw new ToolError(`The arguments take more than ${most} MB as JSON. Send them in parts.`);
    }
    const cancel = () => this.#cancel(id);
    signal?.addEventListener("abort", cancel);
    const reply = await new Promise<Reply>((resolve) => {
      this.#waiting.set(id, resolve);
      this.#queued.set(id, frame);
      this.#sendQueued();
    });
    signal?.removeEventListener("abort", cancel);
    check(signal?.throwIfAborted());
    if (reply.error !== null) throw new ToolError(reply.error);
    return reply.value as T;
  }

  idle(): Promise<void> {
    return new Promise((resolve) => this.isBusy ? this.#onIdle = resolve : resolve());
  }

  /** Forgets the cell's calls, whether sent or queued. The gateway cancels those that are open. */
  endCell(): void {
    this.cell = 0;
    this.#queued.clear();
    this.#waiting.clear();
  }

  sendChunk(data: Uint8Array, isLast: boolean): Promise<unknown> {
    return this.#frames.send(Uint8Array.of(Number(isLast)), data);
  }

  #frame(id: number, op: string, server: string | null, tool: string | null, json: string): Buffer {
    const head = {
      id,
      cell: this.cell,
      op,
      server: server && server.toWellFormed(),
      tool: tool && tool.toWellFormed(),
    };
    return Buffer.from(`${JSON.stringify(head).slice(0, -1)},"arguments":${json}}`);
  }

  #sendQueued(): void {
    for (const [id, frame] of this.#queued) {
      if (this.#sent >= this.bounds.open_calls) return;
      this.#queued.delete(id);
      this.#send(frame);
    }
  }

  #send(frame: Buffer): void {
    this.#sent++;
    this.#frames.send(frame);
  }

  #cancel(id: number): void {
    if (!this.#queued.delete(id)) this.#send(this.#frame(id, "cancel", null, null, "{}"));
    this.#settle({ id, error: "The call was cancelled." });
  }

  #receive(frame: Buffer): void {
    if (frame[0] <= LAST_CHUNK) return this.onChunk(frame.subarray(1), frame[0] === LAST_CHUNK);
    this.#sent--;
    this.#settle(decode(frame));
    this.#sendQueued();
  }

  #settle(reply: Reply): void {
    this.#waiting.get(reply.id)?.(reply);
    this.#waiting.delete(reply.id);
    if (!this.isBusy) this.#onIdle();
  }
}
