// A stand-in for the contract's resources.

import type { Json } from "../src/json.ts";

/** A class whose instances note each call, and answer it with the function of that name if there is one. */
export function fakeResource(answers: Record<string, (...args: Json[]) => unknown>) {
  const calls: [name: string, ...args: Json[]][] = [];
  const method =
    (name: string | symbol) =>
    (...args: Json[]) => {
      if (typeof name === "symbol") return undefined;
      calls.push([name, ...args]);
      return answers[name]?.(...args);
    };
  const Resource = new Proxy(class {}, {
    construct(_, args) {
      method("new")(...args);
      return new Proxy({}, { get: (_, name) => method(name) });
    },
  });
  return { Resource, calls };
}
