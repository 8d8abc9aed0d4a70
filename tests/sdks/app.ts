// Uses all of the SDK, for the scenarios that it shares with app.py. A Probe's `task` says what to do.

import {
  type AnyObject,
  ApiError,
  ConfigMap,
  type Context,
  childMeta,
  Denied,
  Deployment,
  log,
  type ObjectOf,
  Plugin,
  type Result,
  type Review,
  Rule,
  store,
  TerminalError,
  t,
  Watch,
} from "bulkhead";

const EAST = { name: "east", namespace: "fleet" };

export const plugin = new Plugin({
  settings: { origin: t.string().optional(), remote: t.boolean().optional(), webhooks: t.boolean().optional() },
});
const ids = t.array(t.integer()).optional();
const status = { result: t.string() };
const Probe = plugin.crd("sdks.example.com/v1", "Probe", {
  spec: { task: t.string().optional(), url: t.string().optional(), ids, size: t.integer().optional() },
  status,
});
const tasksDone = plugin.counter("probe_tasks_total", "Tasks that were done.", ["task"]);
const images = new Watch(Deployment, { keep: ["spec.template.spec.containers.image"] });

type Probe = ObjectOf<typeof Probe>;

const TASKS: Record<string, (cx: Context, probe: Probe) => string | Promise<string>> = {
  async library() {
    const day = new Date("29 Feb 2024 00:00 +0000").toISOString().slice(0, 10);
    const median = await new Promise((resolve) => setTimeout(resolve, 1, [3, 1, 2].toSorted()[1]));
    return `${day} ${new URL("https://bücher.example").hostname} ${median}`;
  },

  append(cx, probe) {
    cx.edit(probe, ({ spec }) => {
      if (!spec.ids?.includes(1)) spec.ids?.push(1);
    });
    return probe.spec.ids?.join(" ") ?? "";
  },

  reorder(cx) {
    const deployment = cx.get(images, "shop") as AnyObject;
    const { containers } = deployment.spec.template.spec;
    cx.edit(deployment, () => {
      if (containers[0].image !== "web:1") return;
      containers[0].image = "web:2";
      containers.reverse();
    });
    return containers.map(({ name }: { name: string }) => name).join(" ");
  },

  discover(cx) {
    const plurals = cx.kinds("sdks.example.com/v1").map((served) => served.plural);
    return `${cx.version().major} ${plurals.join(" ")} ${cx.serves(Deployment)}`;
  },

  async call(cx) {
    const { origin } = plugin.settings;
    const token = await store.getOrMake("token", async () => {
      const body = JSON.stringify({ user: "probe" });
      const headers = { "Content-Type": "application/json" };
      const reply = await fetch(`${origin}/login`, { method: "POST", headers, body, credential: "password" });
      return { value: (await reply.json()).token, lifetimeSeconds: 3600 };
    });
    const reply = await fetch(`${origin}/menu?for=${cx.key.name}`, { headers: { Authorization: `Bearer ${token}` } });
    return `${reply.status} ${reply.headers.get("Content-Type")} ${(await reply.json()).tea}`;
  },

  async "send-form"(_, { spec: { url = "" } }) {
    try {
      const reply = await fetch(url, { method: "PUT", body: new URLSearchParams({ tea: "grün & weiß" }) });
      return `${reply.status} ${await reply.text()}`;
    } catch (error) {
      if (error instanceof ApiError) return error.kind;
      throw error;
    }
  },

  mirror(cx, probe) {
    const east = cx.openCluster(EAST);
    if (!east) return "no cluster";
    east.ensure(ConfigMap, { metadata: childMeta(probe), data: { from: "home" } });
    const names = cx.list(Watch.ofClusters("fleet")).map(({ metadata }) => metadata.name);
    return `${names.join(" ")} ${east.get(ConfigMap, cx.key.name)?.data.from} ${east.serves(Probe)}`;
  },

  "give-up"() {
    throw new TerminalError("it gives up");
  },

  crash(_, probe) {
    return (probe as AnyObject).absent.field;
  },
};

async function reconcile(cx: Context, probe: Probe) {
  const { task = "" } = probe.spec;
  if (task === "return") return 30 as unknown as Result;
  cx.setStatus(probe, { result: (await TASKS[task]?.(cx, probe)) ?? "idle" });
  cx.setCondition(probe, "Ready", true, "Done");
  tasksDone.report(1, { task });
  log.info("the task is done", { task });
}

function cleanUp(cx: Context, probe: Probe) {
  if (plugin.settings.remote) cx.openCluster(EAST)?.deleteChildren(ConfigMap, probe);
  cx.event(probe, "CleanedUp", "It has been cleaned up after.");
}

function validate(review: Review<Probe>, { spec: { size = 0, task } }: Probe) {
  if (size > Number(review.get(ConfigMap, "limits")?.data.size ?? 9)) {
    throw new Denied({ "spec.size": `is too large to ${review.operation}` });
  }
  if (size < (review.oldObject?.spec.size ?? 0)) throw new Denied(`${review.key.name} cannot shrink`);
  if (task === "crash") throw new RangeError("the validator has a bug");
}

function mutate(_: Review, { spec }: Probe) {
  spec.size ??= 1;
  if (!spec.ids?.includes(2)) spec.ids?.push(2);
}

function rename(old: string, name: string) {
  return ({ spec = {} }: AnyObject) => {
    spec[name] = spec[old];
    delete spec[old];
  };
}

plugin.setup(({ origin, remote, webhooks }) => {
  const options = {
    watches: remote ? [images, Watch.ofClusters("fleet")] : [images],
    remoteOwns: remote ? [ConfigMap] : [],
    may: [new Rule(Deployment, ["patch"])],
    events: true,
    finalizer: { name: "sdks.example.com/probe", cleanUp },
  };
  plugin.controller(new Watch(Probe, { labels: { managed: "true" } }), options, reconcile);
  if (origin) plugin.mayUseHttp({ origins: [origin], credentials: ["password"] });
  if (webhooks) {
    plugin.validator(Probe, { watches: [ConfigMap] }, validate);
    plugin.mutator(Probe, {}, mutate);
    const old = plugin.crd("sdks.example.com/v1alpha1", "Probe", {
      spec: { ids, count: t.integer().optional() },
      status,
    });
    plugin.converter(old, { hub: Probe, toHub: rename("count", "size"), fromHub: rename("size", "count") });
  }
});
