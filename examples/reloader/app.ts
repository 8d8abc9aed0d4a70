// Rolls a Deployment that has opted in, when a ConfigMap that it mounts changes.

import { type AnyObject, ConfigMap, Deployment, Plugin, Rule, Watch } from "bulkhead";

const ENABLED = "reloader.examples.bulkhead.dev/enabled";
const DIGEST = "reloader.examples.bulkhead.dev/digest";

export const plugin = new Plugin({ version: "0.1.0" });
const deployments = new Watch(Deployment, { keep: ["metadata.annotations", "spec.template.spec.volumes"] });
const configMaps = new Watch(ConfigMap, { keep: ["data", "binaryData"] });
const options = { watches: [configMaps], may: [new Rule(Deployment, ["patch"])], events: true };

plugin.controller(deployments, options, async (cx, deployment) => {
  const { annotations = {} } = deployment.metadata;
  if (annotations[ENABLED] !== "true") return;
  // Reading a ConfigMap is all that it takes to run again when that changes, appears or goes.
  const names = mounted(deployment);
  const contents = names.map((name) => cx.get(configMaps, name)).map((it) => [it?.data, it?.binaryData]);
  const mounts = await shortHash(names);
  const digest = `${mounts}-${await shortHash(contents)}`;

  // The pods are up to date when the plugin first sees them, and when a change of the mounts has just rolled them.
  const earlier = annotations[DIGEST] ?? "";
  const isStale = earlier !== digest && earlier.startsWith(mounts);
  cx.edit(deployment, () => {
    annotations[DIGEST] = digest;
    if (isStale) deployment.spec.template.metadata = { annotations: { [DIGEST]: digest } };
  });
  if (isStale) cx.event(deployment, "Reloaded", "A ConfigMap that it mounts has changed.");
});

interface Volume {
  configMap?: { name: string };
  projected?: { sources?: Volume[] };
}

function mounted(deployment: AnyObject): string[] {
  const volumes: Volume[] = deployment.spec?.template.spec.volumes ?? [];
  const projected = volumes.flatMap((volume) => volume.projected?.sources ?? []);
  return [...new Set([...volumes, ...projected].flatMap((source) => source.configMap?.name ?? []))].sort();
}

async function shortHash(value: unknown): Promise<string> {
  const hash = await crypto.subtle.digest("SHA-256", new TextEncoder().encode(JSON.stringify(value)));
  return Array.from(new Uint8Array(hash, 0, 8), (byte) => byte.toString(16).padStart(2, "0")).join("");
}
