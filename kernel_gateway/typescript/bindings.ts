/** The preloaded objects, such as `tools`. They hold only names: the gateway resolves each call when it is made. */

import { inspect } from "node:util";
import { type Channel, ToolError } from "./channel.ts";

type Options = { signal?: AbortSignal };
type Path = [server?: string, tool?: string];

const language = "typescript";
const MAP_WINDOW = 16;
// Promises, JSON and the console probe objects for these.
const PROBED = ["then", "toJSON", "constructor", "inspect", "href"];

/** The server and tool names that each `tools` object, server or tool stands for. */
export const paths = new WeakMap<object, Path>();

export function preloaded(channel: Channel): Record<string, unknown> {
  const request = <T>(op: string, server: string | null, values: object) =>
    channel.ask<T>(op, server, null, JSON.stringify(values));
  return {
    tools: namespace(channel),
    ToolError,
    callTool: (server: string, name: string, values?: unknown, options?: Options) =>
      tool(channel, String(server), String(name))(values, options),
    async searchTools(query?: string | object, options?: object) {
      const values = { language, ...(typeof query === "object" ? query : { query }), ...options };
      const { items, text } = await request<{ items: object[]; text: string }>("search_tools", null, values);
      return Object.defineProperty(items, inspect.custom, { value: () => text, configurable: true });
    },
    describeTools: (...names: (string | string[])[]) =>
      request("describe_tools", null, { names: names.flat(), language }),
    resources: {
      list: (server?: string) => request("list_resources", server == null ? null : String(server), {}),
      read: (server: string, uri: string) => request("read_resource", String(server), { uri }),
    },
  };
}

export async function describe(channel: Channel, [server, tool]: Path): Promise<string> {
  const ask = <T>(op: string, values: object) =>
    channel.ask<T>(op, null, null, JSON.stringify({ ...values, language }));
  if (tool !== undefined) return await ask("describe_tools", { names: [`${server}.${tool}`] });
  return (await ask<{ text: string }>("search_tools", { server })).text;
}

export function find(channel: Channel, [server, name]: Path): object {
  return name === undefined ? namespace(channel, server) : tool(channel, server!, name);
}

function namespace(channel: Channel, server?: string): object {
  const name = server === undefined ? "tools" : `tools.${server}`;
  const hint = `To list what is in ${name}, make it a cell's last expression, or await searchTools().`;
  const proxy = new Proxy({ [inspect.custom]: () => hint }, {
    get(target, key) {
      if (typeof key !== "string" || PROBED.includes(key)) return Reflect.get(target, key);
      return server === undefined ? namespace(channel, key) : tool(channel, server, key);
    },
    ownKeys() {
      throw new TypeError(hint);
    },
  });
  paths.set(proxy, [server]);
  return proxy;
}

function tool(channel: Channel, server: string, name: string) {
  const ask = (op: string, json: string, options?: Options) => channel.ask(op, server, name, json, options?.signal);
  const refuse = async (reason: string): Promise<never> => {
    await ask("unsent", JSON.stringify({ reason: reason.toWellFormed() }));
    throw new ToolError(`${server}.${name} was not called: ${reason}`);
  };
  /** Returns the arguments as JSON, or else a promise that fails once the refusal is in the audit log. */
  const encode = (values: unknown) => encodeArguments(values ?? {}, `${server}.${name}`, refuse);
  const send = async (op: string, json: string | Promise<never>, options?: Options) =>
    await (typeof json === "string" ? ask(op, json, options) : json);
  const call = Object.assign(
    async (values?: unknown, options?: Options) => await send("call", encode(values), options),
    {
      raw: async (values?: unknown, options?: Options) => await send("raw", encode(values), options),
      /** Returns the blocks that the latest call sent beside its structured result. */
      extra: async () => await ask("extra", "{}"),
      /** Makes one call for each item, several at a time, with the results in order. None starts after one fails. */
      async map(calls: Iterable<unknown>, options?: Options) {
        const encoded: string[] = [], results: unknown[] = [];
        for (const values of calls) {
          const json = encode(values);
          encoded.push(typeof json === "string" ? json : await json);
        }
        let next = 0, failure: Error | undefined;
        await Promise.all(Array.from({ length: MAP_WINDOW }, async () => {
          while (next < encoded.length && !failure) {
            const index = next++;
            results[index] = await ask("call", encoded[index], options).catch((error) => {
              failure ??= error instanceof ToolError ? new ToolError(`${error.message}\n(At item ${index}`) : error;
            });
          }
        }));
        if (!(failure instanceof ToolError)) return failure ? Promise.reject(failure) : results;
        throw new ToolError(`${failure.message} of map(). The first ${next} of ${encoded.length} calls were made.)`);
      },
      [inspect.custom]: () => `To see this tool's signature, await describeTools("${server}.${name}").`,
    },
  );
  paths.set(call, [server, name]);
  return call;
}

function encodeArguments<T>(values: unknown, name: string, refuse: (reason: string) => T): string | T {
  let json: string | undefined;
  try {
    json = JSON.stringify(values, simplify);
  } catch (error) {
    return refuse(`${(error as Error).message}`);
  }
  if (!json?.startsWith("{")) throw new TypeError(`Give ${name} its arguments as one object: { name: value }.`);
  return json;
}

/**
 * Turns a collection into plain data, and throws for a value that has no JSON form.
 * JSON.stringify would turn each of these into `null` or `{}` without a word.
 */
function simplify(_key: string, value: unknown): unknown {
  if (typeof value === "number" && !Number.isFinite(value)) {
    throw new TypeError("JSON has no NaN or Infinity. Use null.");
  }
  if (typeof value === "string" && !value.isWellFormed()) throw new TypeError("a string holds half a character.");
  if (typeof value === "function" || typeof value === "symbol") {
    throw new TypeError(`a ${typeof value} has no JSON form.`);
  }
  if (typeof value !== "object" || value === null || Array.isArray(value)) return value;
  if (value instanceof Promise) throw new TypeError("an argument is a Promise. Await it first.");
  if (value instanceof Map) return Object.fromEntries(value);
  return Symbol.iterator in value ? [...value as Iterable<unknown>] : value;
}
