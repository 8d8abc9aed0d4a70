// Carrying a change of an object over to the stored one, of which a watch may show only a part.
//
// There are three documents: the object `before` and `after` the change, and the `stored` one. What the first two do
// not differ in stays as it is stored. Nothing here calls the host.

import type { Json } from "./json.ts";
import { asList, asMap, hasNull, includes, isMap, type JsonMap, keysOf, member, same } from "./values.ts";

/** The fields that Kubernetes's lists name their items by. An item's name is the first of these that it has. */
const NAMES = ["uid", "name", "id", "key", "type"];

/** The change could misplace or drop fields that the plugin does not see. */
export class Ambiguous extends Error {}

/** What happens to an object from now on. It knows the items of lists by their identity, wherever they move. */
export class Change<T> {
  private readonly copies = new Map<unknown, Json>();
  readonly before: T;

  constructor(private readonly after: T) {
    this.before = this.copy(after);
  }

  /** Whether it changes a list or removes a map, either of which may have more in it than was seen. */
  needsStored(): boolean {
    return needsStored(this.before, this.after);
  }

  /** A merge patch, or else a JSON patch: the API server would drop a null in a list from the first. */
  patch(stored: T): JsonMap | JsonMap[] | undefined {
    const patch = mergePatch(stored, this.carry(this.before, this.after, stored, ""));
    if (isEmpty(patch)) return undefined;
    return hasNullInList(patch) ? operations("", stored, patch) : patch;
  }

  /** Gives the object this content, so that a reference to one of its maps or lists stays good. */
  finish(content: T): void {
    this.overwrite(this.after, content);
  }

  private copy(value: Json): Json {
    if (!isMap(value) && !Array.isArray(value)) return value;
    const copy = Array.isArray(value)
      ? value.map((item) => this.copy(item))
      : Object.fromEntries(Object.entries(value).map(([key, item]) => [key, this.copy(item)]));
    this.copies.set(value, copy);
    return copy;
  }

  private overwrite(target: Json, content: Json): Json {
    // What the plugin has put in may be one of its constants, and one map may have been put in two places.
    if (!this.copies.delete(target)) return content;
    if (isMap(target) && isMap(content)) {
      const members = Object.keys(content).map((key) => [key, this.overwrite(member(target, key), content[key])]);
      for (const key of Object.keys(target)) delete target[key];
      return Object.defineProperties(target, Object.getOwnPropertyDescriptors(Object.fromEntries(members)));
    }
    if (!Array.isArray(target) || !Array.isArray(content)) return content;
    const items = content.map((item, at) =>
      target.length === content.length ? this.overwrite(target[at], item) : item,
    );
    return Object.assign(target, items, { length: items.length });
  }

  private carry(before: Json, after: Json, stored: Json, path: string): Json {
    if (same(before, after)) return stored;
    if (isMap(after)) return this.map(before, after, stored, path);
    if (Array.isArray(after)) return this.list(asList(before), after, asList(stored), path);
    if (after !== undefined || typeof before !== "object") return after;
    const rest = isMap(before)
      ? this.map(before, {}, stored, path)
      : this.list(asList(before), [], asList(stored), path);
    return isEmpty(rest) ? undefined : rest;
  }

  private added(item: Json, path: string): Json {
    return this.carry(undefined, item, undefined, path) ?? null;
  }

  private map(before: Json, after: JsonMap, stored: Json, path: string): JsonMap {
    const merged = new Map(Object.entries(asMap(stored)));
    for (const key of keysOf(after, before).filter((key) => !same(member(before, key), member(after, key)))) {
      const value = this.carry(member(before, key), member(after, key), member(stored, key), `${path}.${key}`);
      // The API server drops what is empty in the metadata, so `??= {}` alone must cause no write.
      if (value === undefined || (path === ".metadata" && isEmpty(value) && !merged.has(key))) {
        merged.delete(key);
      } else {
        merged.set(key, value);
      }
    }
    return Object.fromEntries(merged);
  }

  private list(before: Json[], after: Json[], stored: Json[], path: string): Json[] {
    if (same(before, stored)) return hasNull(stored) ? after : after.map((item) => this.added(item, path));
    if (before.length === 0) return this.addedToUnseen(after, stored, path);
    if (!includes(stored, before)) {
      throw new Ambiguous(`${path.slice(1)} was changed before the edit began: make all changes inside the edit`);
    }
    const origins = this.origins(before, after);
    const dropsUnseen = before.some((item, at) => !origins.includes(at) && !same(item, stored[at]));
    if (dropsUnseen && origins.includes(-1)) {
      throw new Ambiguous(
        `it is unclear whether an item of ${path.slice(1)} was changed or replaced, and it has fields that the watch ` +
          "does not keep: change the item in place, or remove it in an edit of its own",
      );
    }
    return origins.map((old, at) =>
      old < 0 ? this.added(after[at], path) : this.carry(before[old], after[at], stored[old], path),
    );
  }

  private addedToUnseen(added: Json[], stored: Json[], path: string): Json[] {
    const merged = [...stored];
    for (const item of added) {
      const at = stored.findIndex((old) => (nameOf(item) ? nameOf(old) === nameOf(item) : includes(old, item)));
      if (at < 0) {
        merged.push(this.added(item, path));
      } else if (overwrites(merged[at], item)) {
        throw new Ambiguous(
          `it is unclear whether an item is added to ${path.slice(1)} or changes one that the watch does not keep: ` +
            "add the list to the watch's fields",
        );
      } else if (nameOf(item)) {
        merged[at] = this.carry(undefined, item, merged[at], path);
      }
    }
    return merged;
  }

  /** The old position of each new item: that of the very same map, or else of the only one that is like it, or -1. */
  private origins(before: Json[], after: Json[]): number[] {
    const origins = after.map((item) => (this.copies.has(item) ? before.indexOf(this.copies.get(item)) : -1));
    for (const [at, item] of after.entries()) {
      if (origins[at] !== -1) continue;
      const [only = -1, other] = [...before.keys()].filter(
        (old) => isAlike(before[old], item) && !origins.includes(old),
      );
      origins[at] = other === undefined ? only : -1;
    }
    return origins;
  }
}

const isEmpty = (value: Json) => (isMap(value) || Array.isArray(value)) && Object.keys(value).length === 0;

/** The items of a list are looked at when that is merged. */
function overwrites(old: Json, item: Json): boolean {
  if (isMap(old) && isMap(item)) return Object.keys(item).some((key) => overwrites(member(old, key), item[key]));
  if (Array.isArray(old) && Array.isArray(item)) return false;
  return old !== undefined && old !== null && item !== undefined && item !== null && !same(old, item);
}

function nameOf(item: Json): string | undefined {
  const field = NAMES.find((name) => ["string", "number", "bigint"].includes(typeof member(item, name)));
  return field && `${field}=${item[field]}`;
}

const isAlike = (old: Json, item: Json) =>
  same(old, item) || (nameOf(old) !== undefined && nameOf(old) === nameOf(item));

function needsStored(before: Json, after: Json): boolean {
  if (same(before, after)) return false;
  if (isMap(after)) return keysOf(after, before).some((key) => needsStored(member(before, key), member(after, key)));
  return Array.isArray(after) || isMap(before) || Array.isArray(before);
}

function mergePatch(stored: Json, wanted: Json): JsonMap {
  const changed = keysOf(wanted, stored).filter((key) => !same(member(stored, key), member(wanted, key)));
  const patchOf = (old: Json, value: Json) => (isMap(old) && isMap(value) ? mergePatch(old, value) : (value ?? null));
  return Object.fromEntries(changed.map((key) => [key, patchOf(member(stored, key), member(wanted, key))]));
}

const hasNullInList = (patch: Json): boolean =>
  isMap(patch) ? Object.values(patch).some(hasNullInList) : Array.isArray(patch) && hasNull(patch);

function operations(path: string, stored: Json, patch: Json): JsonMap[] {
  if (!isMap(patch) || !isMap(stored))
    return [patch === null ? { op: "remove", path } : { op: "add", path, value: patch }];
  return Object.entries(patch).flatMap(([key, value]) =>
    operations(`${path}/${key.replaceAll("~", "~0").replaceAll("/", "~1")}`, member(stored, key), value),
  );
}
