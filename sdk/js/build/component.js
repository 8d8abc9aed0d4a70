// Builds the component of the project in the current folder, unless it is up to date. `make build` runs it:
//
//     node component.js [--wit FOLDER] [--quick] plugins/NAME.wasm
//
// With `--quick` it uses the last full build again, if that is possible. `../src/component.ts` says how.

import { spawnSync } from "node:child_process";
import { createHash } from "node:crypto";
import { existsSync, mkdirSync, readdirSync, readFileSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { basename, dirname, join, relative } from "node:path";
import { parseArgs } from "node:util";
import { ALIAS, bundlePlugin, fail, inSdk } from "./bundle.js";

const ENTRY = "./.build/entry.js";
const FULL = ".build/full.wasm";
const RECORD = ".build/full.json";
/** No UTF-8 text has the filler. A component leaves out runs of zeros. */
const SLOT = { marker: "bulkhead-sdk:slot", filler: 0xff, bytes: 2 << 20 };

/** @param {(string | Buffer)[]} parts */
const digest = (...parts) => parts.reduce((hash, part) => hash.update(part), createHash("sha256")).digest("hex");

/** @param {string} file */
const specifier = (file) => JSON.stringify(relative(".build", file));

function writeEntry() {
  const [app, other] = ["app.ts", "app.js"].filter(existsSync);
  if (!app || other) fail(new Error("A project must have either app.js or app.ts."));
  mkdirSync(".build", { recursive: true });
  writeFileSync(
    ENTRY,
    `export { start } from ${specifier(inSdk("runtime.ts"))};\nexport * as app from ${specifier(app)};\n`,
  );
}

/**
 * @param {string} wit
 * @param {string | undefined} script
 */
function buildFull(wit, script) {
  const main = [
    `import { component, evaluate } from ${specifier(inSdk("component.ts"))};`,
    script ? `const bundle = evaluate(${JSON.stringify(script)});` : 'import * as bundle from "./entry.js";',
    `export const { reconciler, reviewer } = component(bundle, ${JSON.stringify(SLOT)});`,
  ];
  writeFileSync(".build/main.js", main.join("\n"));
  const config = `export default { external: [/^bulkhead:/], resolve: { alias: ${JSON.stringify(ALIAS)} } };`;
  writeFileSync(".build/rolldown.config.mjs", config);
  rmSync(RECORD, { force: true });

  const bundling = ["--bundle", "--bundle-config", ".build/rolldown.config.mjs"];
  // The host has no wasi:http. The SDK brings a `fetch` of its own.
  const world = ["--wit", wit, "--world-name", "plugin-with-webhooks", "--disable", "http", "fetch-event"];
  const command = ["componentize", ".build/main.js", ...bundling, ...world, "--out", FULL];
  const { status, error } = spawnSync("node_modules/.bin/jco", command, { stdio: "inherit" });
  if (error) throw error;
  if (status !== 0) process.exit(1);
}

/**
 * Undefined if it does not fit.
 *
 * @param {Buffer} component
 * @param {string} script
 */
function withSlotFilled(component, script) {
  const empty = Buffer.alloc(SLOT.bytes, SLOT.filler);
  empty.write(SLOT.marker);
  const start = component.indexOf(empty);
  const text = Buffer.from(SLOT.marker + script);
  if (start < 0 || text.length >= SLOT.bytes) return undefined;
  text.copy(component, start);
  return component;
}

/**
 * @param {string} wit
 * @param {boolean} quick
 */
async function build(wit, quick) {
  writeEntry();
  const { code, script } = await bundlePlugin(ENTRY);
  const contract = readdirSync(wit).filter((name) => name.endsWith(".wit"));
  const inputs = [
    ...contract.map((name) => join(wit, name)),
    "package-lock.json",
    inSdk("component.ts"),
    inSdk("imports.ts"),
  ];
  const tools = digest(JSON.stringify(SLOT), ...inputs.map((file) => readFileSync(file)));
  const sources = digest(script ?? code);
  const built = existsSync(RECORD) && existsSync(FULL) ? JSON.parse(readFileSync(RECORD, "utf8")) : {};
  if (built.tools === tools && built.sources === sources) return readFileSync(FULL);

  const component = quick && script && built.tools === tools && withSlotFilled(readFileSync(FULL), script);
  if (component) {
    console.log("This is a quick build. Build again once `make dev` has stopped and before you ship the plugin.");
    return component;
  }
  buildFull(wit, script);
  writeFileSync(RECORD, JSON.stringify({ tools, sources }));
  return readFileSync(FULL);
}

const { values, positionals } = parseArgs({
  options: { wit: { type: "string", default: "wit" }, quick: { type: "boolean", default: false } },
  allowPositionals: true,
});
const [output] = positionals;
if (!output) throw new Error("give the file to write, such as plugins/NAME.wasm");
const component = await build(values.wit, values.quick);
if (!existsSync(output) || !readFileSync(output).equals(component)) {
  // A running host must never see half of it.
  const draft = join(dirname(output), `.${basename(output)}`);
  mkdirSync(dirname(output), { recursive: true });
  writeFileSync(draft, component);
  renameSync(draft, output);
}
