// What all calls to the host share.

import { ApiError, RetryError } from "./errors.ts";
import type * as wit from "./imports.ts";
import { decode } from "./json.ts";

/** The contract's interfaces, for calls that the SDK does not wrap. It is empty at a module's top level. */
export const host = {} as typeof wit;

/** Runs a function of the contract, and throws its error as an `ApiError`. */
export function call<T>(action: () => T): T {
  try {
    return action();
  } catch (thrown) {
    const error = (thrown as { payload?: wit.types.Error })?.payload;
    throw error ? new ApiError(error.kind, error.message, error.code, error.reason, decode(error.details)) : thrown;
  }
}

/** Like `call`, and then gives the handle back. The garbage collector would do that too late for a long run. */
export function callWith<Handle extends Disposable, T>(handle: Handle, action: (handle: Handle) => T): T {
  try {
    return call(() => action(handle));
  } finally {
    release(handle);
  }
}

export function release(handle: Disposable): void {
  const dispose: typeof Symbol.dispose = Symbol.dispose ?? Symbol.for("dispose");
  handle[dispose]();
}

/** The host's clock. Unlike `new Date()`, it gives the same time again in `bulkhead replay`. */
export const now = (): Date => new Date(Number(host.clock.now()));

export function milliseconds(what: string, seconds: number): bigint {
  if (!Number.isFinite(seconds)) throw new TypeError(`${what} must be a finite number`);
  return BigInt(Math.ceil(Math.min(Math.max(seconds * 1000, 0), Number.MAX_SAFE_INTEGER)));
}

export function strings(what: string, values: readonly string[]): string[] {
  if (!Array.isArray(values) || values.some((value) => typeof value !== "string")) {
    throw new TypeError(`${what} must be an array of strings`);
  }
  return [...values];
}

/** To the host an empty list stands for all, so one that the plugin gave must not get there. */
export function narrowing(what: string, values: readonly string[] | undefined): string[] {
  if (values === undefined) return [];
  if (strings(what, values).length === 0) {
    throw new RetryError(`the list of ${what} is empty: give one or more, or for all leave it out`);
  }
  return [...values];
}

/** Plain JavaScript has no compiler to catch a mistyped option. `known` has all names, with spaces between them. */
export function checkOptions(what: string, options: object, known: string): void {
  if (typeof options !== "object") throw new TypeError(`${what} takes an object of options, which may be {}`);
  const unknown = Object.keys(options).find((name) => !known.split(" ").includes(name));
  if (unknown) throw new TypeError(`${what} has no option "${unknown}": it has ${known.replaceAll(" ", ", ")}`);
}
