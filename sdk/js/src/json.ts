// JSON in which an integer beyond 2^53 is a `bigint`, so that it passes through a plugin unchanged.

// biome-ignore lint/suspicious/noExplicitAny: the SDK has no types for the fields of Kubernetes's own kinds
export type Json = any;

/** Like `JSON.parse`, but gives a `bigint` for an integer that a number cannot hold. */
export function parse(text: string): Json {
  if (!/\d{16}/.test(text)) return JSON.parse(text);
  return JSON.parse(text, (_, value, { source = "" }: { source?: string } = {}) =>
    typeof value === "number" && !Number.isSafeInteger(value) && /^-?\d+$/.test(source) ? BigInt(source) : value,
  );
}

/** Like `JSON.stringify`, but takes a `bigint`, and refuses what that would silently turn into null or `{}`. */
export function stringify(document: unknown): string {
  return JSON.stringify(document ?? null, (key, value) => {
    if (typeof value === "bigint") return (JSON as Json).rawJSON(String(value));
    const isLost = value instanceof Map || value instanceof Set || value instanceof Promise;
    if (isLost || (typeof value === "number" && !Number.isFinite(value))) {
      throw new TypeError(`JSON cannot hold the ${isLost ? value.constructor.name : value} at "${key}"`);
    }
    return value;
  });
}

export const encode = (value: unknown): Uint8Array => new TextEncoder().encode(stringify(value));

export const decode = (bytes: Uint8Array | undefined): Json => bytes && parse(new TextDecoder().decode(bytes));
