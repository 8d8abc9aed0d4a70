// What becomes of the values that the plugin's functions return, and of the errors that they throw.

import { RetryError, TerminalError } from "./errors.ts";
import { host, milliseconds } from "./host.ts";
import type * as wit from "./imports.ts";
import { isMap } from "./values.ts";

/** How a reconcile ends that asks to run again, even if nothing changes. */
export interface Requeue {
  requeueAfterSeconds: number;
}

/** What a reconcile or a cleanup function returns. */
// biome-ignore lint/suspicious/noConfusingVoidType: a function that has no `return` must fit
export type Result = void | Requeue | Promise<void | Requeue>;

/** The file and line of the source for each line of the bundle that the build has made. */
export const sourceLines: Record<string, string> = {};

export async function requeueFrom(what: string, result: Result): Promise<Requeue | undefined> {
  const value: unknown = await result;
  if (value === undefined) return undefined;
  if (isMap(value) && Number.isFinite(value.requeueAfterSeconds)) return value as Requeue;
  throw wrongResult(what, value, "return nothing, or { requeueAfterSeconds: 30 } to run again after that delay");
}

/** The value itself may be Secret data. */
export function wrongResult(what: string, value: unknown, advice: string): Error {
  const type = value === null ? "null" : `a value of type ${Array.isArray(value) ? "array" : typeof value}`;
  return new RetryError(`${what} returned ${type}: ${advice}`);
}

export function success(requeue: Requeue | undefined): wit.run.Outcome {
  if (!requeue) return { tag: "done" };
  return { tag: "requeue-after", val: milliseconds("requeueAfterSeconds", requeue.requeueAfterSeconds) };
}

export function failure(error: unknown): wit.run.Outcome {
  if (error instanceof TerminalError) return { tag: "terminal", val: error.message };
  const seconds = (error instanceof RetryError && error.withinSeconds) || Number.NaN;
  const maxDelay = Number.isFinite(seconds) ? milliseconds("withinSeconds", seconds) : undefined;
  return { tag: "retry", val: { message: report(error), maxDelay } };
}

/** The message of a failure. The SDK's own errors are everyday events. Any other is logged with its backtrace. */
export function report(error: unknown): string {
  if (error instanceof RetryError || error instanceof TerminalError) return error.message;
  const stack = (error as Error | undefined)?.stack;
  if (typeof stack === "string") host.log.write("error", String(error), [["backtrace", backtrace(stack)]]);
  return String(error);
}

/** One function on each line, the innermost first. */
function backtrace(stack: string): string {
  const frames = [...stack.matchAll(/^(.*)@(.*):(\d+):\d+$/gm)].map(([, name, file, line = ""]) => {
    const place = (file === "bundle.js" && sourceLines[line]) || `${file}:${line}`;
    return `${name?.replace(/^async\*|\/?<$/g, "") || "<anonymous>"} (${place})`;
  });
  return frames.join("\n");
}
