import assert from "node:assert/strict";
import { test } from "node:test";
import { ConfigMap, Kind, Plugin, Rule, Secret, t, Watch } from "../src/index.ts";
import type { Json } from "../src/json.ts";
import { requeueFrom } from "../src/outcome.ts";
import { checked, closed } from "../src/schema.ts";
import { expressions, fieldPath } from "../src/selectors.ts";

const settings = t.object({
  mode: t.enum("fast", "safe").describe("How."),
  ports: t.array(t.integer().with({ minimum: 1 })).optional(),
  book: t.string().default("phrases"),
});

test("a field is required unless it is optional or has a default", () => {
  assert.deepEqual(settings.json.required, ["mode"]);
  assert.deepEqual(settings.json.properties.mode, { type: "string", enum: ["fast", "safe"], description: "How." });
});

test("settings get their defaults, and a wrong one is named but not quoted", () => {
  const schema = closed(settings.json);
  assert.deepEqual(checked({ mode: "fast" }, schema), { mode: "fast", book: "phrases" });
  for (const [value, message] of [
    [{}, "mode is missing"],
    [{ mode: "hunter2" }, "mode: it must be one of fast, safe"],
    [{ mode: "fast", ports: [true] }, "ports[0]: it must be of type integer, not boolean"],
    [{ mode: "fast", ports: [1, 0] }, "ports[1]: it must be 1 or more"],
  ]) {
    assert.throws(() => checked(value, schema), { message });
  }
});

test("an empty list never stands for all, and a mistyped option is refused", () => {
  assert.throws(() => new Watch(Secret, { namespaces: [] }), /namespaces is empty/);
  assert.throws(() => new Rule(Secret, ["get"], { names: [] }), /names is empty/);
  assert.throws(() => new Plugin().mayUseHttp({ origins: [] }), /scopes of http is empty/);
  assert.throws(() => new Watch(Secret, { namespace: "shop" } as Json), /no option "namespace"/);
});

test("a controller requests what it declares and no more", () => {
  const plugin = new Plugin();
  const finalizer = { name: "a.example/b", cleanUp() {} };
  plugin.controller(new Watch(ConfigMap, { namespaces: ["shop"] }), { owns: [Secret], finalizer }, () => {});
  const rules = plugin.declared.controllers[0]?.rules.map((rule) => rule.toWit());
  assert.deepEqual(
    rules?.map(({ resources, verbs, namespaces }) => `${resources} ${verbs} ${namespaces}`),
    [
      "configmaps list,watch shop",
      "secrets list,watch ",
      "secrets create,patch,delete ",
      "configmaps/finalizers update shop",
      "configmaps patch shop",
    ],
  );
});

test("plurals, field paths and selectors", () => {
  const plurals = ["Policy", "Gateway", "Ingress", "Patch"].map((kind) => new Kind("a.example/v1", kind).plural);
  assert.deepEqual(plurals, ["policies", "gateways", "ingresses", "patches"]);
  assert.deepEqual(fieldPath("spec.labels[a.b/c].d"), ["spec", "labels", "a.b/c", "d"]);
  const expected = [{ key: "app", operator: "In", values: ["shop"] }];
  assert.deepEqual([expressions({ app: "shop" }), expressions({ matchLabels: { app: "shop" } })], [expected, expected]);
});

test("a wrong return value gets advice", async () => {
  assert.deepEqual(await requeueFrom("it", Promise.resolve({ requeueAfterSeconds: 1 })), { requeueAfterSeconds: 1 });
  for (const [value, type] of [
    [30, "number"],
    [{ requeueAfter: 30 }, "object"],
  ] as Json) {
    await assert.rejects(
      requeueFrom("it", value),
      new RegExp(`it returned a value of type ${type}: return nothing, or`),
    );
  }
});
