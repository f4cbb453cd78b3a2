/** What cells commonly change outside their variables: the current folder and the environment. */

import { relative, resolve } from "node:path";

export interface Surroundings {
  folder: string;
  environment: [string, string][];
  unset: string[];
}

const WORKSPACE = Deno.cwd(), START = Deno.env.toObject();

/** Returns a path relative to the workspace, or undefined for one outside it. */
export function inWorkspace(absolute: string): string | undefined {
  const path = relative(WORKSPACE, absolute);
  return path === ".." || path.startsWith("../") ? undefined : path;
}

/** Returns the current folder. It is relative if it is in the workspace, since a fork of the session has another. */
export function currentFolder(): string {
  try {
    return inWorkspace(Deno.cwd()) ?? Deno.cwd();
  } catch {
    return ""; // it was deleted
  }
}

/** Changes to a folder, or to the workspace if that folder is gone. */
export function enter(folder = ""): void {
  try {
    Deno.chdir(resolve(WORKSPACE, folder));
  } catch {
    Deno.chdir(WORKSPACE);
  }
}

export function surroundings(): Surroundings {
  const environment = Object.entries(Deno.env.toObject()).filter(([name, value]) => START[name] !== value);
  const unset = Object.keys(START).filter((name) => !Deno.env.has(name));
  return { folder: currentFolder(), environment: environment.sort(), unset };
}
