// Declaring a plugin.

import type { Context } from "./context.ts";
import { Controller, type ControllerOptions, type KeyControllerOptions, type Reconcile } from "./controller.ts";
import { addVersion, type CrdOptions, crdName, definition } from "./crd.ts";
import { checkOptions, host, narrowing } from "./host.ts";
import type * as wit from "./imports.ts";
import { decode, stringify } from "./json.ts";
import { type AnyKind, Kind } from "./kinds.ts";
import { Metric } from "./metrics.ts";
import type { KubeObject, Resource } from "./objects.ts";
import type { Result } from "./outcome.ts";
import { checked, closed, type Infer, type Shape, t } from "./schema.ts";
import type { JsonMap } from "./values.ts";
import { asWatch, type Source } from "./watches.ts";
import { type Admit, type Convert, Converter, Webhook, type WebhookOptions } from "./webhooks.ts";

type NoFields = Record<never, never>;

export interface PluginOptions<Settings extends Shape> {
  version?: string;
  description?: string;
  /** The fields of the `config` in its settings file. */
  settings?: Settings;
}

/** All that a plugin has declared. */
export class Declarations {
  readonly setups: (() => void)[] = [];
  readonly controllers: Controller[] = [];
  readonly crds = new Map<string, JsonMap>();
  readonly crdManifests: string[] = [];
  readonly webhooks: Webhook[] = [];
  readonly converters = new Map<string, Converter>();
  readonly metrics: Metric[] = [];
  readonly capabilities: [name: string, scopes: string[]][] = [];

  constructor(
    readonly version: string,
    readonly description: string,
    readonly settingsSchema: JsonMap,
  ) {}
}

/**
 * A project's `app.js` or `app.ts` exports one, named `plugin`.
 *
 * A module's top level runs when the plugin is built, and cannot call the host.
 */
export class Plugin<Settings extends Shape = NoFields> {
  readonly declared: Declarations;
  private checkedSettings: Infer<Settings> | undefined;

  constructor(options: PluginOptions<Settings> = {}) {
    checkOptions("a plugin", options, "version description settings");
    const { version = "0.1.0", description = "", settings = {} } = options;
    this.declared = new Declarations(version, description, closed(t.object(settings).json));
  }

  /** The plugin's settings, with their defaults. They are there in its functions, and not at the top level. */
  get settings(): Infer<Settings> {
    if (!host.config) throw new TypeError("there are no settings yet at a module's top level: use plugin.setup");
    this.checkedSettings ??= checked(decode(host.config.get()), this.declared.settingsSchema);
    return this.checkedSettings as Infer<Settings>;
  }

  /**
   * Adds a function that checks the settings, or declares what depends on them.
   *
   * It runs before any other in each instance, and must do the same each time. An error refuses the plugin.
   */
  setup(setup: (settings: Infer<Settings>) => void): void {
    this.declared.setups.push(() => setup(this.settings));
  }

  /** Declares a kind of the plugin's own. Call it again for each further version; the first is the one that is stored. */
  crd<Spec extends Shape, Status extends Shape = NoFields>(
    apiVersion: string,
    kind: string,
    options: CrdOptions<Spec, Status>,
  ): Kind<Resource<Infer<Spec>, Infer<Status>>> {
    checkOptions("a CRD", options, "spec status plural clusterScoped shortNames columns");
    const declared = new Kind(apiVersion, kind, options.plural);
    const crd = this.declared.crds.get(String(declared)) ?? definition(declared, options);
    this.declared.crds.set(String(declared), crd);
    addVersion(crd, declared, options);
    return new Kind(apiVersion, kind, crd.spec.names.plural);
  }

  /** Carries a CRD that is an object, or any number that are written as YAML or JSON. */
  crdManifest(crd: string | object): void {
    this.declared.crdManifests.push(typeof crd === "string" ? crd : stringify(crd));
  }

  /** Declares the function that reconciles each object of a kind. It is not called for one that is gone. */
  controller<T extends KubeObject>(source: Source<T>, options: ControllerOptions<T>, reconcile: Reconcile<T>): void {
    if (typeof options === "function") throw new TypeError("a controller takes its options, and then a function");
    const primary = asWatch(source).with({ keyByObject: true });
    const versions: JsonMap[] = this.declared.crds.get(String(primary.kind))?.spec.versions ?? [];
    const status = options.status ?? versions.some((version) => version.subresources);
    const name = options.name ?? primary.kind.kind.toLowerCase();
    this.declared.controllers.push(new Controller(name, { ...options, status }, reconcile, primary));
  }

  /** Declares a function that reconciles bare keys: from `keys`, from its watches and from `enqueue`. */
  keyController(name: string, options: KeyControllerOptions, reconcile: (cx: Context) => Result): void {
    this.declared.controllers.push(new Controller(name, options, reconcile));
  }

  /** Declares a function that gets each object as it is to be stored, and may throw `Denied`. */
  validator<T extends KubeObject>(kind: Kind<T>, options: WebhookOptions, validate: Admit<T>): void {
    this.declared.webhooks.push(new Webhook("validator", kind, options, validate));
  }

  /** Declares a function that changes each object in place, before its schema is checked. */
  mutator<T extends KubeObject>(kind: Kind<T>, options: WebhookOptions, mutate: Admit<T>): void {
    this.declared.webhooks.push(new Webhook("mutator", kind, options, mutate));
  }

  /**
   * Converts one version of the plugin's own kind to and from its hub. Each function changes an object in place.
   *
   * The object may lack any field, even a required one. Leave out what follows from a missing field.
   */
  converter(kind: AnyKind, { hub, toHub, fromHub }: { hub: AnyKind; toHub: Convert; fromHub: Convert }): void {
    const converter = this.declared.converters.get(crdName(hub)) ?? new Converter(hub);
    if (String(kind) !== String(hub) || converter.hub.version !== hub.version || kind.version === hub.version) {
      throw new TypeError(`each converter of ${hub} must have the same hub, and another version of that kind`);
    }
    if (!toHub || !fromHub) throw new TypeError("a converter needs both toHub and fromHub");
    converter.versions.set(kind.version, { toHub, fromHub });
    this.declared.converters.set(crdName(hub), converter);
  }

  counter(name: string, help: string, labels: string[] = []): Metric {
    return this.metric(name, help, { tag: "counter" }, labels);
  }

  gauge(name: string, help: string, labels: string[] = []): Metric {
    return this.metric(name, help, { tag: "gauge" }, labels);
  }

  histogram(name: string, help: string, buckets: number[], labels: string[] = []): Metric {
    return this.metric(name, help, { tag: "histogram", val: Float64Array.from(buckets) }, labels);
  }

  /** Requests `fetch` for these origins, or for any that the operator's `allow.http` gives. */
  mayUseHttp(options: { origins?: string[]; credentials?: string[] } = {}): void {
    checkOptions("mayUseHttp", options, "origins credentials");
    this.requestCapability("http", options.origins);
    if (options.credentials?.length) this.requestCapability("http-credentials", options.credentials);
  }

  /** Requests a capability of the contract by its name, such as `oci`. */
  requestCapability(name: string, scopes?: string[]): void {
    this.declared.capabilities.push([name, narrowing(`scopes of ${name}`, scopes)]);
  }

  private metric(name: string, help: string, type: wit.manifest.MetricType, labels: string[]): Metric {
    const metric = new Metric(name, help, type, labels);
    this.declared.metrics.push(metric);
    return metric;
  }
}
