/** The part of a checkpoint that is made again, not copied: imports, tools, functions and what is around them. */

import { types } from "node:util";
import { find, paths } from "./bindings.ts";
import type { Evaluator } from "./evaluator.ts";
import type { Import } from "./imports.ts";
import { values } from "./literals.ts";
import { imported, type Modules, required } from "./modules.ts";
import { scripts } from "./output.ts";
import { enter, type Surroundings, surroundings } from "./surroundings.ts";
import { define } from "./variables.ts";

/** Older checkpoints lack the optional fields. */
export interface Definitions extends Partial<Surroundings> {
  imports: (Import & { folder?: string })[];
  /** With no `key`, the variable is the whole module. */
  requires?: { name: string; specifier: string; folder: string; key?: string }[];
  tools: [string, Parameters<typeof find>[1]][];
  /** Each one's name and source, and the other variables that are the same function. */
  functions: [string, string, string[]?][];
  /** Such as `Point.prototype.move`, with its source. */
  methods?: [string, string][];
  tokens: Map<string, string>;
}

type Maker = { prototype?: object };

const sourceOf = Function.prototype.toString;
const restored = new Set<string>();
const BUILT_INS = Object.entries({ Array, Date, Function, Map, Number, Object, Promise, RegExp, Set, String })
  .map(([name, { prototype }]) => ({ name, prototype, keys: new Set(Reflect.ownKeys(prototype)) }));

/** Collects the definitions for one save. */
export class Definer {
  readonly definitions: Required<Definitions> = {
    ...surroundings(),
    imports: [],
    requires: [],
    tools: [],
    functions: [],
    methods: [],
    tokens: values,
  };
  readonly #functions = new Map<unknown, { name: string; aliases: string[] }>();

  constructor(variables: [string, unknown][]) {
    for (const [name, value] of variables) {
      if (this.#functions.has(value) || paths.has(value as object) || !isGlobalFunction(name, value)) continue;
      const methods = addedMethods(name, value as Maker), aliases: string[] = [];
      if (!methods) continue;
      this.#functions.set(value, { name, aliases });
      this.definitions.functions.push([name, sourceOf.call(value), aliases]);
      this.definitions.methods.push(...methods);
    }
  }

  /** Takes a variable that is an import, a tool or a top-level function. Returns whether it did. */
  add(name: string, value: unknown): boolean {
    const origin = imported.get(name), path = paths.get(value as object), known = this.#functions.get(value);
    if (origin && origin.value === value) this.definitions.imports.push({ ...origin.from, folder: origin.folder });
    else if (path) this.definitions.tools.push([name, path]);
    else if (!known) return false;
    else if (known.name !== name) known.aliases.push(name);
    return true;
  }

  /** Takes a variable that is a module or one of its exports, for when it cannot be copied. Returns whether it did. */
  addFromModule(name: string, value: unknown): boolean {
    for (const { from, folder, value: other } of imported.values()) {
      if (other !== value) continue;
      this.definitions.imports.push({ ...from, names: [[name, from.names[0][1]]], folder });
      return true;
    }
    for (const [module, origin] of required) {
      const key = module === value ? undefined : exportedAs(Object(module), name, value);
      if (module !== value && key === undefined) continue;
      this.definitions.requires.push({ name, ...origin, key });
      return true;
    }
    return false;
  }

  /** Takes what cells have added to the prototypes of built-in classes. Returns what cannot be made again. */
  addBuiltInMethods(): string[] {
    const skipped: string[] = [];
    for (const { name, prototype, keys } of BUILT_INS) {
      for (const key of Reflect.ownKeys(prototype).filter((key) => !keys.has(key))) {
        const method = assignedMethod(name, prototype, key);
        if (method) this.definitions.methods.push(method);
        else if (isInCells(`${name}.prototype`)) skipped.push(`${name}.prototype.${String(key)}`);
      }
    }
    return skipped;
  }
}

/** Returns the names that did not come back. */
export async function redefine(saved: Definitions, modules: Modules, evaluator: Evaluator): Promise<string[]> {
  const skipped: string[] = [];
  const assign = (target: string, source: string) => {
    restored.add(source);
    return evaluator.run(`${target} = ${source};`, "<restored>").then(() => true, () => false);
  };
  saved.environment?.forEach(([name, value]) => Deno.env.set(name, value));
  saved.tokens.forEach((value, token) => values.set(token, value));
  for (const [name, path] of saved.tools) define(name, find(modules.channel, path));
  for (const from of saved.imports) {
    enter(from.folder);
    await modules.bind(from, false).catch(() => skipped.push(from.names[0][0]));
  }
  for (const { name, specifier, folder, key } of saved.requires ?? []) {
    enter(folder);
    try {
      const module = modules.require(specifier);
      if (key === undefined || key in Object(module)) define(name, key === undefined ? module : Object(module)[key]);
      else skipped.push(name);
    } catch {
      skipped.push(name);
    }
  }
  enter(saved.folder);
  // Round after round, since a class needs the one that it extends.
  let waiting = saved.functions;
  for (let before = Infinity; waiting.length < before;) {
    const failed: typeof waiting = [];
    for (const [name, source, aliases = []] of waiting) {
      if (await assign(`var ${name}`, source)) aliases.forEach((alias) => define(alias, Reflect.get(globalThis, name)));
      else failed.push([name, source, aliases]);
    }
    [before, waiting] = [waiting.length, failed];
  }
  for (const [target, source] of saved.methods ?? []) if (!await assign(target, source)) skipped.push(target);
  return [...skipped, ...waiting.flatMap(([name, , aliases = []]) => [name, ...aliases])];
}

/** A getter is run only if it has the variable's name, since it may load more code or print a warning. */
function exportedAs(module: object, name: string, value: unknown): string | undefined {
  if (Reflect.get(module, name) === value) return name;
  return Object.keys(module).find((key) => Object.getOwnPropertyDescriptor(module, key)!.value === value);
}

/** One written at a cell's top level, where the compiler does not indent, holds on to nothing but globals. */
function isGlobalFunction(name: string, value: unknown): boolean {
  const source = bareSource(value);
  if (!source || /^ {2}static (?![\w$ *]+\()/m.test(source)) return false; // a class with state, or code that would run again
  return restored.has(source) || isInCells(`\n${source}`) || isInCells(`\nvar ${name} = ${source};`);
}

/** What was assigned to a function's prototype after its declaration. Undefined if that cannot all be made again. */
function addedMethods(name: string, maker: Maker): [string, string][] | undefined {
  const { prototype } = maker, source = sourceOf.call(maker), methods: [string, string][] = [];
  if (!prototype) return methods;
  if (!source.startsWith("class") && !types.isGeneratorFunction(maker)) {
    const wasReplaced = Object.getOwnPropertyDescriptor(prototype, "constructor")?.value !== maker;
    if (wasReplaced || Object.getPrototypeOf(prototype) !== Object.prototype) return;
  }
  for (const key of Reflect.ownKeys(prototype)) {
    const { value, get, set } = Object.getOwnPropertyDescriptor(prototype, key)!;
    const parts = [value, get, set].filter((part) => part !== undefined);
    if (parts.every((part) => typeof part === "function" && source.includes(sourceOf.call(part)))) continue;
    const method = assignedMethod(name, prototype, key);
    if (!method) return;
    methods.push(method);
  }
  return methods;
}

/** The target and source of a method that a cell assigned at its top level. */
function assignedMethod(owner: string, prototype: object, key: string | symbol): [string, string] | undefined {
  const target = `${owner}.prototype.${String(key)}`;
  const source = bareSource(Object.getOwnPropertyDescriptor(prototype, key)!.value);
  if (source && (restored.has(source) || isInCells(`\n${target} = ${source};`))) return [target, source];
}

/** The source of a function that has no properties of its own. */
function bareSource(value: unknown): string | undefined {
  if (typeof value === "function" && !types.isProxy(value) && !Object.keys(value).length) return sourceOf.call(value);
}

function isInCells(text: string): boolean {
  return scripts.values().some(({ code }) => `\n${code}`.includes(text));
}
