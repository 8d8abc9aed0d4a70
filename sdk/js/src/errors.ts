// How reconciles, reviews and host calls fail. Any other error counts as a bug, and is logged with its backtrace.

import type * as wit from "./imports.ts";

/**
 * A failure that the host retries with backoff, which `withinSeconds` caps. In `setup`, it refuses the plugin.
 *
 * The message reaches the log and the status page, so keep Secret data out of it.
 */
export class RetryError extends Error {
  override name = "RetryError";
  readonly withinSeconds: number | undefined;

  constructor(message: string, options: { withinSeconds?: number } = {}) {
    super(message);
    this.withinSeconds = options.withinSeconds;
  }
}

/** Gives up until something that the key depends on changes. */
export class TerminalError extends Error {
  override name = "TerminalError";
}

/** The failure of a host call. */
export class ApiError extends RetryError {
  override name = "ApiError";

  constructor(
    /** Such as `not-found` or `conflict`. `wit/types.wit` explains them all. */
    readonly kind: wit.types.ErrorKind,
    message: string,
    /** The server's HTTP status, or 0 if the error is not the server's. */
    readonly code = 0,
    /** The server's reason, such as `AlreadyExists`, or empty. */
    readonly reason = "",
    /** The `details` of the server's `Status`, such as its `causes`. */
    readonly details: unknown = undefined,
  ) {
    super(message);
  }
}

/** A validator's or a mutator's refusal: a message, or what is wrong with each field, by its path. */
export class Denied extends Error {
  override name = "Denied";
  readonly fields: Record<string, string>;

  constructor(reason: string | Record<string, string>) {
    super(typeof reason === "string" ? reason : "");
    this.fields = typeof reason === "string" ? {} : reason;
  }
}

/** The result of `action`, or undefined if it fails with one of these kinds of error. */
export function ignoring<T>(kinds: wit.types.ErrorKind[], action: () => T): T | undefined {
  try {
    return action();
  } catch (error) {
    if (error instanceof ApiError && kinds.includes(error.kind)) return undefined;
    throw error;
  }
}
