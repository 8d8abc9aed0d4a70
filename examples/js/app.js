// Keeps a ConfigMap for each Greeting.

import { get } from "bulkhead:controller/cache@0.1.1";
import { Request } from "bulkhead:controller/client@0.1.1";
import { Controller } from "bulkhead:controller/manifest@0.1.1";
import { Watch } from "bulkhead:controller/watches@0.1.1";
import { decode, encode, guarded } from "./bulkhead.js";

const GROUP = "example.bulkhead.dev";
const GREETING = { apiVersion: `${GROUP}/v1`, kind: "Greeting" };
const CONFIG_MAP = { apiVersion: "v1", kind: "ConfigMap" };

const openAPIV3Schema = {
  type: "object",
  required: ["spec"],
  properties: {
    spec: {
      type: "object",
      required: ["name"],
      properties: { name: { type: "string", description: "Whom to greet." } },
    },
    status: {
      type: "object",
      properties: { message: { type: "string", description: "What the ConfigMap says." } },
    },
  },
};

const CRD = {
  apiVersion: "apiextensions.k8s.io/v1",
  kind: "CustomResourceDefinition",
  metadata: { name: `greetings.${GROUP}` },
  spec: {
    group: GROUP,
    scope: "Namespaced",
    names: { kind: GREETING.kind, plural: "greetings" },
    versions: [{ name: "v1", served: true, storage: true, subresources: { status: {} }, schema: { openAPIV3Schema } }],
  },
};

export const reconciler = guarded({
  describe(manifest) {
    const greetings = new Watch("greetings", GREETING);
    greetings.keyByObject();
    const maps = new Watch("maps", CONFIG_MAP);
    maps.keyByOwner(GREETING, true);
    const controller = new Controller("greeting");
    controller.addWatch(greetings);
    controller.addWatch(maps);

    manifest.setVersion("0.1.0");
    manifest.addController(controller);
    manifest.addCrd(encode(CRD));
    manifest.requestRule(rule(GROUP, "greetings", ["list", "watch"]));
    manifest.requestRule(rule(GROUP, "greetings/status", ["patch"]));
    manifest.requestRule(rule(GROUP, "greetings/finalizers", ["update"]));
    manifest.requestRule(rule("", "configmaps", ["list", "watch", "create", "patch"]));
  },

  reconcile(context) {
    const cluster = context.cluster();
    const key = context.key();
    const greeting = decode(get(cluster, "greetings", key));
    if (!greeting) return { tag: "done" };
    const message = `Hello, ${greeting.spec.name}!`;

    const { name, uid, resourceVersion } = greeting.metadata;
    const ownerReferences = [{ ...GREETING, name, uid, controller: true }];
    new Request(cluster, CONFIG_MAP).ensure(key, encode({ metadata: { ownerReferences }, data: { message } }));

    if (greeting.status?.message !== message) {
      const status = new Request(cluster, GREETING);
      status.setSubresource("status");
      status.requireResourceVersion(resourceVersion);
      status.patch(key, "merge", encode({ status: { message } }));
    }
    return { tag: "done" };
  },
});

/** @type {(group: string, resource: string, verbs: string[]) => import("bulkhead:controller/manifest@0.1.1").Rule} */
function rule(group, resource, verbs) {
  return { apiGroups: [group], resources: [resource], verbs, resourceNames: [], namespaces: [] };
}
