// Runs the given test files with Node.js's test runner. They may be TypeScript, and may import the SDK and the app.

import { spawnSync } from "node:child_process";
import { mkdirSync, writeFileSync } from "node:fs";
import { basename, resolve } from "node:path";
import { bundle, fail } from "./bundle.js";

const RUNNER = ["--enable-source-maps", "--test", "--test-reporter", "spec"];

const bundles = [];
mkdirSync(".build/unit", { recursive: true });
for (const test of process.argv.slice(2)) {
  const file = `.build/unit/${basename(test)}.mjs`;
  const { code } = await bundle(
    { input: resolve(test), platform: "node" },
    { format: "esm", sourcemap: "inline" },
  ).catch(fail);
  writeFileSync(file, code);
  bundles.push(file);
}
if (bundles.length === 0) {
  console.log("There are no unit tests. They are the files in tests/ that end in .test.js or .test.ts.");
} else {
  // Node.js 20 needs this for integers beyond 2^53.
  const flags = "rawJSON" in JSON ? [] : ["--harmony-json-parse-with-source"];
  const { status } = spawnSync(process.execPath, [...flags, ...RUNNER, ...bundles], { stdio: "inherit" });
  process.exit(status ?? 1);
}
