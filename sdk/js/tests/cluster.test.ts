import assert from "node:assert/strict";
import { test } from "node:test";
import { Connection } from "../src/api.ts";
import { Cluster } from "../src/cluster.ts";
import { host, Pod, Rule, Watch } from "../src/index.ts";
import { decode, encode, type Json } from "../src/json.ts";
import { putCondition } from "../src/objects.ts";
import { fakeResource } from "./fake.ts";

const WHOLE = new Watch(Pod);
const PARTIAL = new Watch(Pod, { keep: ["spec.ports"] });
const MAY_GET = [new Rule(Pod, ["get"])];

const pod = (resourceVersion = "7") =>
  encode({ metadata: { name: "a", namespace: "shop", resourceVersion }, spec: { ports: [1] } });

function read(watch: Watch, rules: Rule[] = [], answers = {}) {
  const { Resource, calls } = fakeResource({ get: () => pod(), patch: () => pod(), ...answers });
  Object.assign(host, { client: { Request: Resource }, cache: { get: () => pod() } });
  const cluster = new Cluster(new Connection({} as Json, "shop"), { watches: [watch], rules });
  const object: Json = cluster.get(watch, "a");
  const names = () => calls.map(([name]) => name).filter((name) => name !== "new");
  return { cluster, object, calls, names, addPort: () => cluster.edit(object, () => object.spec.ports.push(2)) };
}

test("no change sends nothing", () => {
  const { cluster, object, calls } = read(WHOLE);
  assert.equal(
    cluster.edit(object, () => Object.assign(object.spec, { ports: [1] })),
    false,
  );
  assert.equal(cluster.setStatus(object, { phase: undefined }), false);
  assert.deepEqual(calls, []);
});

test("an object that was read whole takes one request, with its version", () => {
  const { calls, addPort } = read(WHOLE);
  assert.equal(addPort(), true);
  assert.equal(calls.length, 3);
  assert.deepEqual(calls[1], ["requireResourceVersion", "7"]);
  assert.deepEqual(decode(calls[2]?.[3]), { spec: { ports: [1, 2] } });
});

test("a list of a partial object is read first, with a verb that the plugin has", () => {
  for (const [rules, first] of [
    [[], ["setDryRun", "patch"]],
    [MAY_GET, ["get"]],
  ] as [Rule[], string[]][]) {
    const { names, addPort } = read(PARTIAL, rules);
    addPort();
    assert.deepEqual(names(), [...first, "requireResourceVersion", "patch"]);
  }
});

test("a concurrent write is a conflict, and leaves the object as it was", () => {
  const patch = () => {
    throw { payload: { kind: "conflict", message: "changed" } };
  };
  for (const watch of [WHOLE, PARTIAL]) {
    const { object, addPort } = read(watch, MAY_GET, { get: () => pod("8"), patch });
    assert.throws(addPort, { name: "ApiError", kind: "conflict" });
    assert.deepEqual(object.spec, { ports: [1] });
  }
});

test("a condition's transition time moves only with its status", () => {
  const object: Json = { status: { conditions: [{ type: "Other" }] } };
  for (const [second, status, since] of [
    [1, "False", 1],
    [2, "False", 1],
    [3, "True", 3],
  ] as const) {
    const condition = { type: "Ready", status, reason: `At${second}`, message: "" };
    putCondition(object, condition, new Date(second * 1000));
    const expected = { ...condition, lastTransitionTime: `1970-01-01T00:00:0${since}Z` };
    assert.deepEqual(object.status.conditions, [{ type: "Other" }, expected]);
  }
});
