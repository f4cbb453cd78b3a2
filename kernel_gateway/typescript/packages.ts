/** Where a package's modules are: in the session's folder, which the gateway fills when it is asked to. */

import { existsSync, readFileSync, realpathSync } from "node:fs";
import { isBuiltin } from "node:module";
import { dirname } from "node:path";
import { pathToFileURL } from "node:url";

const SPECIFIER = /^(?:(npm|jsr):\/?)?((?:@[^/@:]+\/)?[^/@:.#][^/@:]*)(@[^/]+)?(\/.*)?$/;

/** An npm or JSR package, as an import's specifier names it. */
export class Package {
  /** The package in the form that the `packages` argument takes, such as `npm:zod@3`. */
  readonly requirement: string;
  readonly hasVersion: boolean;
  readonly #name: string;
  readonly #subpath: string;

  static parse(specifier: string): Package | undefined {
    const parts = isBuiltin(specifier) ? null : SPECIFIER.exec(specifier);
    return parts ? new Package(parts) : undefined;
  }

  private constructor([, registry = "npm", name, version = "", subpath = ""]: string[]) {
    this.requirement = `${registry}:${name}${version}`;
    this.hasVersion = version !== "";
    this.#name = registry === "jsr" ? `@jsr/${name.slice(1).replace("/", "__")}` : name;
    this.#subpath = subpath;
  }

  /**
   * Returns the specifier to resolve, and the URL to resolve it from.
   * That is in the version's own folder, since Deno remembers where a link led.
   */
  locate(folder: string): [specifier: string, parentURL: string] {
    const link = `${folder}/node_modules/${this.#name}/package.json`;
    if (!existsSync(link)) throw new Error(`${this.requirement} is not installed. Name it in \`packages\`.`);
    const manifest = realpathSync(link), specifier = this.#name + this.#subpath;
    // Older packages expect a file to be found without its extension.
    const isLoose = this.#subpath && !("exports" in JSON.parse(readFileSync(manifest, "utf8")));
    const ending = isLoose && [".js", "/index.js"].find((end) => existsSync(dirname(manifest) + this.#subpath + end));
    return [specifier + (ending || ""), pathToFileURL(manifest).href];
  }
}
