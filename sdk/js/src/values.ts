// Comparing JSON values. In maps, null and undefined count as absent.

import type { Json } from "./json.ts";

export type JsonMap = Record<string, Json>;

/** A `Date` is not one: it turns into a string. */
export const isMap = (value: unknown): value is JsonMap =>
  typeof value === "object" && value !== null && [Object.prototype, null].includes(Object.getPrototypeOf(value));

export const asMap = (value: unknown): JsonMap => (isMap(value) ? value : {});

export const asList = (value: unknown): Json[] => (Array.isArray(value) ? value : []);

/** A key of a ConfigMap may well be `constructor`. */
export const member = (map: unknown, key: string): Json =>
  isMap(map) && Object.hasOwn(map, key) ? (map[key] ?? undefined) : undefined;

export const keysOf = (...maps: unknown[]): string[] => [...new Set(maps.flatMap((map) => Object.keys(asMap(map))))];

export function same(one: Json, other: Json): boolean {
  if (isMap(one) && isMap(other)) return keysOf(one, other).every((key) => same(member(one, key), member(other, key)));
  if (Array.isArray(one) && Array.isArray(other)) {
    return one.length === other.length && one.every((item, at) => same(item, other[at]));
  }
  return scalar(one) === scalar(other);
}

function scalar(value: Json): unknown {
  if (typeof value === "bigint" && Number.isSafeInteger(Number(value))) return Number(value);
  return value instanceof Date ? value.toJSON() : (value ?? undefined);
}

/** Whether `whole` has all that `part` sets. */
export function includes(whole: Json, part: Json): boolean {
  if (isMap(part)) return Object.keys(part).every((key) => includes(member(whole, key), member(part, key)));
  if (Array.isArray(part)) {
    return part.length === asList(whole).length && part.every((item, at) => includes(whole[at], item));
  }
  return part === undefined || part === null || same(whole, part);
}

export function hasNull(value: Json): boolean {
  return isMap(value) || Array.isArray(value) ? Object.values(value).some(hasNull) : value === null;
}
