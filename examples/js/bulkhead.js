// What any plugin needs beside the contract's imports: JSON, and exceptions that reach the log.

import { write } from "bulkhead:controller/log@0.1.1";

/** @typedef {typeof import("bulkhead:controller/reconciler@0.1.1")} Reconciler */

/** @param {unknown} value */
export const encode = (value) => new TextEncoder().encode(JSON.stringify(value));

/** @param {Uint8Array | undefined} bytes */
export const decode = (bytes) => bytes && JSON.parse(new TextDecoder().decode(bytes));

/**
 * An exception in `describe` refuses the plugin; for a bad setting, throw a string that says what is wrong. One in
 * `reconcile` is a failure, which the host retries with backoff.
 *
 * @param {Reconciler} plugin
 * @returns {Reconciler}
 */
export function guarded(plugin) {
  return {
    describe(manifest) {
      try {
        plugin.describe(manifest);
      } catch (error) {
        throw report(error);
      }
    },
    reconcile(context) {
      try {
        return plugin.reconcile(context);
      } catch (error) {
        return { tag: "retry", val: { message: report(error) } };
      }
    },
  };
}

/**
 * A failed host call is an everyday event. Any other error is a bug, and is logged with its backtrace.
 *
 * @param {any} error
 * @returns {string}
 */
function report(error) {
  if (typeof error?.payload?.message === "string") return error.payload.message;
  if (error?.stack) write("error", String(error), [["backtrace", error.stack]]);
  return String(error);
}
