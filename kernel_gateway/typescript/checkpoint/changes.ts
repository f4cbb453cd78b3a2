/** Finds what cells have changed in built-ins and modules, which a new kernel would have as they first were. */

import { types } from "node:util";
import { namedKeys } from "./survey.ts";

type Key = string | symbol;
type Properties = Map<Key, PropertyDescriptor>;

export interface Change {
  owner: object;
  key: Key;
  isAddition: boolean;
}

interface Watched {
  /** The object's key in its holder or, if it has no holder, code that gives the object. */
  name: string;
  holder?: object;
  properties: Properties;
  /** What each changed property was before that, if anything. */
  originals: Map<Key, PropertyDescriptor | undefined>;
}

const MAX_PROPERTIES = 1000; // in what a module's exports hold
const MAX_ITEMS = 100;
const CONTENTS = Symbol("contents");
const PLAIN = new Set<unknown>([null, Object.prototype, Array.prototype, Map.prototype, Set.prototype]);
const { getOwnPropertyDescriptor, getPrototypeOf, ownKeys } = Reflect;
const watched = new Map<object, Watched>();

/**
 * Starts to watch the global object, the built-ins and their prototypes.
 * Call it once the kernel's own globals are there. `lazy` are those that Deno would load only when they are used.
 */
export function watchBuiltIns(lazy: Record<string, object>): void {
  add(globalThis, "globalThis");
  const values = [...watched.get(globalThis)!.properties].map(([key, { value }]) => [String(key), value]);
  for (const [name, value] of [...values, ...Object.entries(lazy)]) {
    if (add(value, name)) add(getOwnPropertyDescriptor(value, "prototype")?.value, "prototype", value);
  }
}

/** Watches a module, its exports, and the nearest of the prototypes and plain data that those hold. */
export function watchModule(module: unknown, name: string): void {
  const waiting = add(module, name) ? [module] : [];
  let room = MAX_PROPERTIES;
  for (const holder of waiting) {
    const isTop = holder === module ||
      (watched.get(holder)!.name === "default" && watched.get(holder)!.holder === module);
    const items = Array.isArray(holder)
      ? holder.slice(0, MAX_ITEMS).map((value, index) => [`${index}`, { value }])
      : [];
    for (const [key, { value }] of [...watched.get(holder)!.properties, ...items as [Key, PropertyDescriptor][]]) {
      if (!isObject(value) || isPrivate(key) || key === CONTENTS || (!isTop && room <= 0)) continue;
      const isWanted = key === "prototype" || (typeof value === "function" ? isTop : PLAIN.has(getPrototypeOf(value)));
      if (!(isWanted || (holder === module && key === "default")) || !add(value, key as string, holder)) continue;
      waiting.push(value);
      if (!isTop) room -= watched.get(value)!.properties.size + 1;
    }
  }
}

/**
 * Stops counting changes as the cells' own until the function that it returns is called.
 * Use it around the loading of a library, since loading that again repeats what it changed.
 */
export function pauseWatching(): () => void {
  compare(true);
  return () => compare(false);
}

/** Keeps a property that the kernel itself has just defined from counting as a change. */
export function ignoreChange(owner: object, key: Key): void {
  watched.get(owner)?.properties.set(key, getOwnPropertyDescriptor(owner, key)!);
}

export function changes(): Change[] {
  compare(true);
  return [...watched].flatMap(([owner, { properties, originals }]) =>
    [...originals].filter(([key, original]) => !isSame(original, properties.get(key)))
      .map(([key, original]) => ({ owner, key, isAddition: !original }))
  );
}

/** Returns a property's path, such as `Math.foo`. It starts from the nearest object that is in `names`, if any is. */
export function pathOf(owner: object, key: Key, names = new Map<unknown, string>()): string {
  const { name, holder } = watched.get(owner)!,
    start = names.get(owner) ?? (holder ? pathOf(holder, name, names) : name);
  if (key === CONTENTS) return `the contents of ${start}`;
  return typeof key === "string" && /^[\p{L}_$][\p{L}\d_$]*$/u.test(key)
    ? `${start}.${key}`
    : `${start}[${String(key)}]`;
}

/** Returns the key under which a watched object was found, unless it is a built-in or a module itself. */
export function keyOf(owner: object): string | undefined {
  const { name, holder } = watched.get(owner)!;
  return holder && name;
}

/** Starts to watch a value. Returns whether it is an object that was not watched yet. */
function add(value: unknown, name: string, holder?: object): value is object {
  if (!isObject(value) || watched.has(value)) return false;
  watched.set(value, { name, holder, properties: propertiesOf(value), originals: new Map() });
  return true;
}

function compare(isByCells: boolean): void {
  for (const [owner, entry] of watched) {
    const before = entry.properties, now = entry.properties = propertiesOf(owner);
    if (!isByCells) continue;
    const note = (_: unknown, key: Key) => {
      if (!entry.originals.has(key) && !isSame(before.get(key), now.get(key))) {
        entry.originals.set(key, before.get(key));
      }
    };
    now.forEach(note);
    before.forEach((_, key) => now.has(key) || note(_, key));
  }
}

/** Returns an object's properties, without running a getter. A collection's size and first items stand for the rest. */
function propertiesOf(owner: object): Properties {
  const properties: Properties = new Map();
  const isList = Array.isArray(owner) || types.isTypedArray(owner);
  if (isList || types.isMap(owner) || types.isSet(owner)) {
    const items = isList
      ? Array.prototype.slice.call(owner, 0, MAX_ITEMS)
      : [...owner.entries().take(MAX_ITEMS)].flat();
    properties.set(CONTENTS, { value: new Contents([isList ? owner.length : owner.size, ...items]) });
  }
  for (const key of isList ? namedKeys(owner) : ownKeys(owner)) {
    try {
      properties.set(key, getOwnPropertyDescriptor(owner, key)!);
    } catch { /* a module's export that is not initialised yet */ }
  }
  return properties;
}

class Contents {
  constructor(readonly items: unknown[]) {}
}

function isSame(one?: PropertyDescriptor, other?: PropertyDescriptor): boolean {
  if (!one || !other) return one === other;
  if (Object.is(one.value, other.value)) return one.get === other.get && one.set === other.set;
  const [these, those] = [one.value, other.value].map((it) => isObject(it) && it instanceof Contents && it.items);
  return these && those && these.length === those.length && these.every((it, index) => Object.is(it, those[index]));
}

function isObject(value: unknown): value is object {
  return Object(value) === value && !types.isProxy(value);
}

/** Tells whether a library would keep its own state under that key. */
export function isPrivate(key: Key): boolean {
  return typeof key === "symbol" ? key !== CONTENTS : key.startsWith("_");
}
