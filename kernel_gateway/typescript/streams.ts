/** Gets what cells have written to open streams onto the disk, before the kernel is ended. */

import process from "node:process";
import { Duplex, Writable } from "node:stream";
import { finished } from "node:stream/promises";
import { variables } from "./variables.ts";

/** Ends the streams that are variables. Returns how many were open. */
export async function closeStreams(): Promise<number> {
  const values = variables().map(([, value]) => value).filter((it) => it !== process.stdout && it !== process.stderr);
  const streams = new Set(values.filter((value) => value instanceof Writable));
  for (const stream of streams) pipedTo(stream).forEach((next) => streams.add(next));
  const open = [...streams].filter((stream) => !stream.writableFinished && !stream.destroyed);
  const fed = new Set(open.flatMap(pipedTo)); // these end when what is piped into them does
  for (const stream of open) if (!fed.has(stream) && !stream.writableEnded) stream.end();
  const writers = values.filter((value) => value instanceof WritableStreamDefaultWriter);
  await Promise.allSettled([
    ...open.map((stream) => finished(stream, { readable: false })),
    ...writers.map((writer) => writer.close()),
  ]);
  return open.length + writers.length;
}

function pipedTo(stream: Writable): Writable[] {
  const pipes: Writable[] = stream instanceof Duplex ? Reflect.get(stream, "_readableState").pipes : [];
  return pipes.filter((next) => next !== process.stdout && next !== process.stderr);
}
