import { host } from "./host.ts";
import type * as wit from "./imports.ts";
import { stringify } from "./json.ts";

const text = (value: unknown) =>
  typeof value === "object" && !(value instanceof Error) ? stringify(value) : `${value}`;

function writer(level: wit.log.Level) {
  return (message: string, fields: Record<string, unknown> = {}): void => {
    if (!host.log.enabled(level)) return;
    const pairs = Object.entries(fields).map(([name, value]): [string, string] => [name, text(value)]);
    host.log.write(level, text(message), pairs);
  };
}

/** The host's log: `log.info("rolled", { deployment: name })`. `console.log` gets there too, with no fields. */
export const log = { error: writer("error"), warn: writer("warn"), info: writer("info"), debug: writer("debug") };
