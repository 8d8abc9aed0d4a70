// Bundles a project's modules with the SDK and with its libraries.

import { createRequire, SourceMap } from "node:module";
import { resolve } from "node:path";
import { fileURLToPath, pathToFileURL } from "node:url";

/** @param {string} file */
export const inSdk = (file) => fileURLToPath(new URL(`../src/${file}`, import.meta.url));

export const ALIAS = { bulkhead: inSdk("index.ts") };

/** What jco makes up for when it bundles, since the engine lacks it: Node.js's globals and Unicode's classes. */
const NEEDS_JCO = /\b(Buffer|process|global)\s*[.[]|\bsetImmediate\b|\\[pP]\{/;

/**
 * @param {object} options
 * @param {object} output
 * @returns {Promise<{ code: string, imports: string[], map: import("node:module").SourceMapPayload }>}
 */
export async function bundle(options, output) {
  // The project has the tools, wherever the SDK is.
  const { rolldown } = await import(pathToFileURL(createRequire(resolve("package.json")).resolve("rolldown")).href);
  const resolution = { alias: ALIAS, mainFields: ["module", "main"] };
  const build = await rolldown({ platform: "neutral", logLevel: "silent", resolve: resolution, ...options });
  return (await build.generate({ codeSplitting: false, comments: false, ...output })).output[0];
}

/**
 * For a mistake in the project, where a backtrace of the build would not help.
 *
 * @param {Error} error
 * @returns {never}
 */
export function fail(error) {
  console.error(error.message);
  process.exit(1);
}

/**
 * Also gives the bundle as a script whose value is its exports, unless it needs to be a module or to be bundled by jco.
 *
 * @param {string} input
 * @returns {Promise<{ code: string, script?: string }>}
 */
export async function bundlePlugin(input) {
  const { code, imports } = await bundle({ input }, { format: "esm" }).catch(fail);
  if (imports.length > 0 || NEEDS_JCO.test(code)) return { code };
  // This fails for an `await` at the top level.
  const chunk = await bundle({ input }, { format: "cjs", sourcemap: "hidden" }).catch(() => undefined);
  if (!chunk) return { code };
  const lines = JSON.stringify(sourceLines(chunk.code, new SourceMap(chunk.map)));
  const body = `"use strict";${chunk.code}\nreturn { ...exports, lines: ${lines} };`;
  return { code, script: `((exports) => {${body}})({})\n//# sourceURL=bundle.js` };
}

/**
 * The source's file and line for each line of the code, for backtraces. Those of libraries would take too much room.
 *
 * @param {string} code
 * @param {SourceMap} map
 */
function sourceLines(code, map) {
  const entries = code.split("\n").flatMap((text, line) => {
    const entry = map.findEntry(line, text.length);
    if (!("originalSource" in entry) || entry.originalSource.includes("node_modules/")) return [];
    return [[line + 1, `${entry.originalSource.split("/").pop()}:${entry.originalLine + 1}`]];
  });
  return Object.fromEntries(entries);
}
