// The component's exports. The top level runs during a full build, and the functions run in the host.
//
// A full build takes long, since it links the JavaScript engine to the contract, runs the project's top level and saves
// the memory that this leaves. That memory has a slot. A quick build copies the last full one and writes a newer bundle
// into its slot, which each instance then runs in place of the one that was built in.

import * as imports from "./imports.ts";
import type { start } from "./runtime.ts";

/** What the bundle of a project and the SDK exports. */
interface Bundle {
  start: typeof start;
  app: object;
  lines?: Record<string, string>;
}

/** The build makes a script whose value is a `Bundle`. */
export function evaluate(script: string): Bundle {
  // biome-ignore lint/security/noGlobalEval: the script is the plugin itself
  return globalThis.eval(script);
}

export function component(builtIn: Bundle, layout: { marker: string; filler: number; bytes: number }) {
  const slot = new Uint8Array(layout.bytes).fill(layout.filler);
  slot.set(new TextEncoder().encode(layout.marker));
  const startBundle = ({ start, app, lines }: Bundle) => start(app, imports, lines);
  const original = startBundle(builtIn);
  let chosen: typeof original | undefined;

  function plugin(): typeof original {
    if (!chosen) {
      const newer = slot.subarray(layout.marker.length, slot.indexOf(layout.filler));
      try {
        chosen = newer.length > 0 ? startBundle(evaluate(new TextDecoder().decode(newer))) : original;
      } catch (error) {
        // The bindings pass a string on, and trap on any other error.
        throw String(error);
      }
    }
    return chosen;
  }

  return {
    reconciler: {
      describe: (manifest: imports.manifest.Manifest) => plugin().describe(manifest),
      reconcile: (context: imports.run.Context) => plugin().reconcile(context),
    },
    reviewer: {
      admit: (admission: imports.reviews.Admission) => plugin().admit(admission),
      convert: (conversion: imports.reviews.Conversion) => plugin().convert(conversion),
    },
  };
}
