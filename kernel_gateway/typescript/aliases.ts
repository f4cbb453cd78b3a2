/** Renames a cell's `const URL` or `function process`, since Deno and libraries need the global one. */

import { type Edit, keyword, replace, type Token } from "./tokens.ts";

// Nothing needs these, and they are common names.
const FREE = new Set("alert caches close closed confirm location name navigator prompt".split(" "));
const BUILT_IN = new Set(Object.getOwnPropertyNames(globalThis)).difference(FREE);

export type Place = "class" | "object" | "other";

/** Returns the name of the global object's property that holds a cell's variable. */
export function alias(name: string): string {
  return BUILT_IN.has(name) ? `${name}$` : name;
}

/** Returns the name that the cell wrote, undoing `alias`. */
export function original(name: string): string {
  return name.endsWith("$") && BUILT_IN.has(name.slice(0, -1)) ? name.slice(0, -1) : name;
}

/** Returns the built-in names that mean a variable, in a cell that declares `declared`. */
export function taken(declared: Iterable<string>): Set<string> {
  const earlier = BUILT_IN.values().filter((name) => Object.hasOwn(globalThis, `${name}$`));
  return BUILT_IN.intersection(new Set([...declared, ...earlier]));
}

/**
 * Tells whether the group at `index` is a class's body, an object literal or something else.
 * In the compiler's output, only a block or a class has semicolons.
 */
export function placeOf(tokens: Token[], index: number): Place {
  if (tokens[index].kind !== "{") return "other";
  for (let before = index - 1; before >= 0 && tokens[before].kind !== "{"; before--) {
    if (keyword(tokens, before) === "class") return "class";
    if (tokens[before].kind === "sign" && tokens[before].text !== ".") break;
  }
  return tokens[index].inner.some(({ text }) => text === ";") ? "other" : "object";
}

/**
 * Yields the edit that gives the name at `index` its alias, unless it names a property.
 * Inner variables of the same name are renamed too, which changes nothing.
 */
export function* rename(source: string, tokens: Token[], index: number, place: Place): Iterable<Edit> {
  const token = tokens[index], next = tokens[index + 1];
  if (place === "class" && !isInInitialiser(tokens, index)) return;
  if (place === "object") {
    const startsItem = index === 0 || tokens[index - 1].text === ",";
    const isFunction = [1, 2].some((back) => keyword(tokens, index - back) === "function");
    const isMethod = next?.kind === "(" && source.startsWith(" {", next.end) && !isFunction;
    if (isMethod || (startsItem && next?.text === ":")) return;
    if (startsItem && [undefined, ",", "="].includes(next?.text)) {
      return yield replace(token, `${token.text}: ${alias(token.text)}`);
    }
  }
  yield replace(token, alias(token.text));
}

function isInInitialiser(members: Token[], index: number): boolean {
  while (index >= 0 && members[index].text !== "=" && members[index].text !== ";") index--;
  return members[index]?.text === "=";
}
