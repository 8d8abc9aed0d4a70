import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { Change } from "../src/diff.ts";
import { type Json, parse, stringify } from "../src/json.ts";

// The tests run in the example's folder.
for (const { name, stored, seen = stored, after, patch, error } of parse(
  readFileSync("../../tests/sdks/edits.json", "utf8"),
)) {
  test(name, () => {
    const object = { ...seen };
    const change = new Change(object);
    for (const key of Object.keys(object)) delete object[key];
    Object.assign(object, after);
    const actual = () => change.patch(change.needsStored() ? stored : change.before) ?? null;
    if (error) {
      assert.throws(actual, new RegExp(error));
    } else {
      assert.deepEqual(actual(), patch);
    }
  });
}

test("an item is known by its identity", () => {
  const [first, second, third] = [{ image: "1" }, { image: "1" }, { image: "1" }];
  const object = { c: [first, second, third] };
  const change = new Change(object);
  object.c = [Object.assign(third, { image: "2" }), first];
  const stored = { c: ["A", "B", "C"].map((env) => ({ image: "1", env })) };
  assert.deepEqual(change.patch(stored), {
    c: [
      { image: "2", env: "C" },
      { image: "1", env: "A" },
    ],
  });
});

test("references into the object stay good, and constants stay as they are", () => {
  const constant = { app: "shop" };
  const spec: Json = { ports: [1, 2] };
  const change = new Change({ spec });
  spec.labels = constant;
  change.finish({ spec: { labels: { app: "shop", defaulted: "yes" }, ports: [1] } });
  assert.deepEqual(spec, { labels: { app: "shop", defaulted: "yes" }, ports: [1] });
  assert.deepEqual(constant, { app: "shop" });
});

test("a large integer passes through JSON, and no other value becomes a bigint", () => {
  const text = '[9007199254740993,-9007199254740993,9007199254740991,"9007199254740993",0.1234567890123456,1e+30]';
  assert.equal(stringify(parse(text)), text);
  assert.deepEqual(
    parse(text).map((value: Json) => typeof value === "bigint"),
    [true, true, false, false, false, false],
  );
});

test("what JSON would lose is refused", () => {
  for (const replicas of [Number.NaN, new Map(), Promise.resolve(1)]) {
    assert.throws(() => stringify({ replicas }), /JSON cannot hold .* at "replicas"/);
  }
});
