// Answers the host's calls, from what a plugin has declared.

import { Context } from "./context.ts";
import { Controller } from "./controller.ts";
import type { Departures } from "./departure.ts";
import { RetryError } from "./errors.ts";
import { fetch } from "./fetch.ts";
import { host } from "./host.ts";
import type * as wit from "./imports.ts";
import { encode, stringify } from "./json.ts";
import { failure, type Requeue, report, sourceLines, success } from "./outcome.ts";
import { type Declarations, Plugin } from "./plugin.ts";
import type { Rule } from "./rules.ts";
import { rulesOf } from "./watches.ts";

// The build imports this module first, since a library may take `fetch` as it is loaded.
Object.assign(globalThis, { fetch });

/** A plugin whose settings are checked, and which has declared all that it will. */
class Runtime {
  readonly declared: Declarations;
  private readonly controllers: Controller[];
  private readonly rules: Rule[];
  private readonly remoteRules: Rule[];
  private readonly departures = new Map<string, Departures>();

  constructor(plugin: Plugin) {
    const { declared } = plugin;
    void plugin.settings;
    for (const setup of declared.setups) setup();
    this.declared = declared;
    this.controllers = [...declared.controllers];
    this.rules = declared.controllers.flatMap((controller) => controller.rules);
    this.rules.push(...declared.webhooks.flatMap((webhook) => rulesOf(webhook.watches)));
    this.remoteRules = declared.controllers.flatMap((controller) => controller.remoteRules);

    const holders = declared.controllers.flatMap((controller) => controller.holder() ?? []);
    for (const controller of declared.controllers) {
      const departures = controller.departures(holders, this.rules);
      if (!departures) continue;
      this.departures.set(controller.name, departures);
      // It is not a key of that controller, because there its lists would be triggers.
      const name = `${controller.name.slice(0, 39)}-unselected`;
      this.controllers.push(new Controller(name, { keys: [{ name: "all" }] }, (cx) => departures.findAll(cx)));
    }
  }

  describe(manifest: wit.manifest.Manifest): void {
    const { webhooks, converters, crds, crdManifests, metrics, capabilities } = this.declared;
    for (const controller of this.controllers) manifest.addController(controller.toWit(this.rules, this.remoteRules));
    for (const webhook of webhooks) manifest.addWebhook(webhook.toWit());
    for (const converter of converters.values()) manifest.addConverter(converter.toWit());
    for (const text of [...Array.from(crds.values(), stringify), ...crdManifests]) {
      manifest.addCrd(new TextEncoder().encode(text));
    }
    for (const metric of metrics) metric.declare(manifest);
    for (const rule of this.rules) manifest.requestRule(rule.toWit());
    for (const rule of this.remoteRules) manifest.requestRemoteRule(rule.toWit());
    for (const capability of capabilities) manifest.requestCapability(...capability);
  }

  async reconcile(context: wit.run.Context): Promise<Requeue | undefined> {
    const controller = named(this.controllers, context.controller());
    const home = { watches: controller.watches, rules: this.rules };
    const cx = new Context(context, home, { watches: controller.remoteWatches, rules: this.remoteRules });
    try {
      return await controller.run(cx, this.departures.get(controller.name));
    } finally {
      cx.close();
    }
  }
}

function named<T extends { name: string }>(all: T[], name: string): T {
  const found = all.find((one) => one.name === name);
  if (!found) throw new RetryError(`the plugin no longer declares ${name}`);
  return found;
}

/** The functions that a component exports for the plugin in `app`. The bindings wait for those that are async. */
export function start(app: { plugin?: unknown }, imports: typeof wit, lines?: Record<string, string>) {
  const { plugin } = app;
  if (!(plugin instanceof Plugin))
    throw new TypeError("the app needs a line such as `export const plugin = new Plugin()`");
  Object.assign(host, imports);
  Object.assign(sourceLines, lines);
  let started: Runtime | undefined;
  const runtime = () => {
    started ??= new Runtime(plugin);
    return started;
  };
  return {
    describe(manifest: wit.manifest.Manifest): void {
      try {
        // These come before anything can fail, since the host names a mistyped setting by the schema.
        manifest.setVersion(plugin.declared.version);
        manifest.setDescription(plugin.declared.description);
        manifest.setSettingsSchema(encode(plugin.declared.settingsSchema));
        runtime().describe(manifest);
      } catch (error) {
        throw report(error);
      }
    },

    async reconcile(context: wit.run.Context): Promise<wit.run.Outcome> {
      try {
        return success(await runtime().reconcile(context));
      } catch (error) {
        return failure(error);
      }
    },

    async admit(admission: wit.reviews.Admission): Promise<wit.reviews.Verdict> {
      try {
        return await named(runtime().declared.webhooks, admission.webhook()).admit(admission);
      } catch (error) {
        return { tag: "fail", val: report(error) };
      }
    },

    convert(conversion: wit.reviews.Conversion): Uint8Array {
      try {
        const converter = runtime().declared.converters.get(conversion.crd());
        if (!converter) throw new RetryError(`the plugin no longer converts ${conversion.crd()}`);
        return converter.convert(conversion);
      } catch (error) {
        throw report(error);
      }
    },
  };
}
