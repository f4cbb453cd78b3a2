/** Importing packages, workspace files and Deno's own modules. */

import Module, { createRequire, type ModuleHooks, registerHooks, type RegisterHooksOptions } from "node:module";
import { fileURLToPath, pathToFileURL } from "node:url";
import { alias } from "./aliases.ts";
import { ignoreChange, pauseWatching, watchModule } from "./checkpoint/changes.ts";
import { type Channel, ToolError } from "./channel.ts";
import type { Import } from "./imports.ts";
import { Package } from "./packages.ts";
import { currentFolder } from "./checkpoint/surroundings.ts";
import { define } from "./variables.ts";

/** The imports that the variables of these names came from. */
export const imported = new Map<string, { from: Import; folder: string; value: unknown }>();
/** What `require` has given, and for which specifier in which folder. */
export const required = new Map<unknown, { specifier: string; folder: string }>();

/** Imports modules for cells, and asks the gateway to install the packages that they name. */
export class Modules {
  readonly #packagesURL: string;
  readonly #met = new Set<string>();
  readonly #loaded = new Set<string>();
  readonly #refusals = new Map<string, string>();
  readonly #hooks = new Set<ModuleHooks>();

  constructor(readonly channel: Channel, readonly packages: string) {
    this.#packagesURL = pathToFileURL(`${packages}/`).href;
    // Under a hook, Deno cannot `require` an ES module. Once a package is running, all imports have been found.
    const loader = Module as unknown as { _load(name: string, parent?: Module): unknown }, load = loader._load;
    loader._load = (...given) => {
      if (given[1]?.filename?.startsWith(packages)) {
        for (const hooks of this.#hooks) hooks.deregister();
        this.#hooks.clear();
      }
      return load.apply(Module, given);
    };
  }

  async import(specifier: string, options?: ImportCallOptions, mayInstall = true): Promise<Record<string, unknown>> {
    const wanted = Package.parse(specifier = String(specifier));
    if (/^https?:/.test(specifier)) {
      throw new Error(`Cannot import ${specifier}: URLs are refused. Import "npm:NAME" or "jsr:@SCOPE/NAME".`);
    }
    if (wanted && mayInstall) await this.#install(wanted);
    // Only for now, since a `load` hook changes how every package loads what it needs later. Without that hook, Deno
    // would go to the registries for a workspace file's imports before it called the other.
    const isFile = /^(\.{0,2}\/|file:)/.test(specifier);
    const hooks = registerHooks({ resolve: this.#resolve, ...(isFile ? { load: this.#load } : {}) });
    this.#hooks.add(hooks);
    const url = isFile && !specifier.startsWith("file:") ? pathToFileURL(specifier).href : specifier;
    const resume = this.#pauseIfNew(`import ${this.#versioned(url)}`);
    try {
      const module = await import(url, options);
      watchModule(module, `import("${specifier}")`);
      return module;
    } finally {
      resume?.();
      if (this.#hooks.delete(hooks)) hooks.deregister();
    }
  }

  async bind(from: Import, mayInstall = true): Promise<void> {
    const module = await this.import(from.specifier, { with: from.attributes }, mayInstall);
    for (const [given, name] of from.names) {
      const local = alias(given);
      // Many a CommonJS package has exports that Deno cannot see without running it.
      const holder = name in module ? module : Object(module["module.exports"]);
      if (name === "*" || name in holder) {
        const value = name === "*" ? module : holder[name];
        define(local, value);
        imported.set(local, { from: { ...from, names: [[local, name]] }, folder: currentFolder(), value });
      } else {
        missing(local, `${from.specifier} has no export named ${name}`);
      }
    }
  }

  /**
   * Installs the packages that a cell will `require`, since `require` cannot wait for an install.
   * The cell may never reach that call, so a refusal is kept until it does.
   */
  async prepare(specifiers: string[]): Promise<void> {
    this.#refusals.clear();
    for (const specifier of specifiers) {
      const wanted = Package.parse(specifier);
      if (wanted) await this.#install(wanted).catch((error) => this.#refusals.set(specifier, error.message));
    }
  }

  require(specifier: string): unknown {
    if (this.#refusals.has(specifier)) throw new Error(this.#refusals.get(specifier));
    const [name, parent] = Package.parse(specifier)?.locate(this.packages) ?? [specifier, `${Deno.cwd()}/cell.js`];
    const resume = this.#pauseIfNew(`require ${parent} ${name}`);
    try {
      const value = createRequire(parent)(name);
      required.set(value, { specifier, folder: currentFolder() });
      watchModule(value, `require("${specifier}")`);
      return value;
    } finally {
      resume?.();
    }
  }

  /**
   * Pauses the watch for changes if this module was not loaded before, and returns the function that resumes it.
   * A module runs only the first time that it is loaded, and a pause takes milliseconds.
   */
  #pauseIfNew(load: string): (() => void) | undefined {
    if (this.#loaded.has(load)) return;
    this.#loaded.add(load);
    return pauseWatching();
  }

  async #install({ requirement, hasVersion }: Package): Promise<void> {
    if (this.#met.has(requirement)) return;
    try {
      await this.channel.ask("install", null, null, JSON.stringify({ type: "Import", names: [requirement] }));
    } catch (error) {
      throw error instanceof ToolError ? new Error(`Cannot import ${requirement}: ${error.message}`) : error;
    }
    if (!hasVersion) this.#met.add(requirement); // a version can lose its place to another
  }

  #resolve: RegisterHooksOptions["resolve"] = (specifier, context, next) => {
    if (context.parentURL?.startsWith(this.#packagesURL)) return next(specifier, context);
    const [name, parentURL] = Package.parse(specifier)?.locate(this.packages) ?? [specifier, context.parentURL];
    const found = next(name, { ...context, parentURL });
    return { ...found, url: this.#versioned(found.url) };
  };

  #load: RegisterHooksOptions["load"] = (url, context, next) => {
    const loaded = next(url, context);
    return url.startsWith(this.#packagesURL) && url.endsWith(".json") ? { ...loaded, format: "json" } : loaded;
  };

  /** Adds a file's time and size to its URL, so that a file that has changed is loaded again. */
  #versioned(url: string): string {
    if (!url.startsWith("file:") || url.startsWith(this.#packagesURL) || !/\.(m?[jt]sx?|json)$/.test(url)) return url;
    try {
      const { mtime, size } = Deno.statSync(fileURLToPath(url));
      return `${url}?${mtime?.getTime()}-${size}`;
    } catch {
      return url;
    }
  }
}

/**
 * Binds an imported name that the module does not export.
 * It may be a type, so it is an error only once it is used as a value.
 */
function missing(name: string, message: string): void {
  const get = () => {
    throw new SyntaxError(message);
  };
  const set = (value: unknown) => define(name, value);
  if (!Object.hasOwn(globalThis, name)) {
    ignoreChange(Object.defineProperty(globalThis, name, { get, set, configurable: true }), name);
  } else if (imported.delete(name)) define(name, undefined);
}
