// A work queue, the watches that feed it and the function that works it off.

import type { Context } from "./context.ts";
import { Departures, type Holder } from "./departure.ts";
import { ignoring } from "./errors.ts";
import { checkOptions, host } from "./host.ts";
import type * as wit from "./imports.ts";
import type { Json } from "./json.ts";
import { Event, kindOf } from "./kinds.ts";
import { type Key, type KubeObject, OWNER_ANNOTATION, OWNER_UID_LABEL } from "./objects.ts";
import { type Requeue, type Result, requeueFrom } from "./outcome.ts";
import { allows, Rule } from "./rules.ts";
import { expressions } from "./selectors.ts";
import { type AnyWatch, asWatch, rulesOf, type Source } from "./watches.ts";

export type Reconcile<T> = (cx: Context, object: T) => Result;

export interface KeyControllerOptions {
  /** What else the function reads from the cache. */
  watches?: readonly Source[];
  /** Permissions beyond those that the other options request. All of a plugin's controllers share them. */
  may?: readonly Rule[];
  /** Requests the permission to record events. */
  events?: boolean;
  /** Keys that always exist and run at start: a singleton, or a periodic job if it asks to run again. */
  keys?: readonly Key[];
  /** How many keys may run at once. The default is 4. */
  concurrency?: number;
  /** Runs on standby replicas too, where writes fail. */
  everyReplica?: boolean;
  /** Like `watches`, in each cluster that a key opens. */
  remoteWatches?: readonly Source[];
  /** Like `may`, in each cluster that a key opens. */
  remoteMay?: readonly Rule[];
}

export interface ControllerOptions<T> extends KeyControllerOptions {
  /** By default the kind in lower case. It is part of the controller's field manager: keep it stable. */
  name?: string;
  /** Watches children, runs the owner of one that changes, and requests the permission to write them. */
  owns?: readonly Source[];
  /** Like `owns`, in each cluster that a key opens. */
  remoteOwns?: readonly Source[];
  /** Requests the permission to set the status. That is the default for a kind from `crd` that has one. */
  status?: boolean;
  /**
   * The reconcile function runs only once this finalizer is stored. For an object that is being deleted or has left the
   * watch, `cleanUp` runs instead, and the finalizer is removed when that returns nothing.
   */
  finalizer?: { name: string; cleanUp: Reconcile<T> };
}

const KEY_OPTIONS = "watches may events keys concurrency everyReplica remoteWatches remoteMay";

export class Controller {
  readonly watches: AnyWatch[];
  readonly rules: Rule[];
  readonly remoteWatches: AnyWatch[];
  readonly remoteRules: Rule[];

  /** With a primary watch, `reconcile` gets the key's object too. */
  constructor(
    readonly name: string,
    private readonly options: ControllerOptions<Json>,
    private readonly reconcile: Reconcile<Json>,
    private readonly primary?: AnyWatch,
  ) {
    checkOptions(
      "a controller",
      options,
      primary ? `name owns remoteOwns status finalizer ${KEY_OPTIONS}` : KEY_OPTIONS,
    );
    if (typeof reconcile !== "function") throw new TypeError("a controller takes its options, and then a function");
    const children = (options.owns ?? []).map((kind) => asWatch(kind).with({ keyByController: primary?.kind }));
    const remoteChildren = (options.remoteOwns ?? []).map(asWatch).map(ofRemoteChildren);
    this.watches = [...(primary ? [primary] : []), ...(options.watches ?? []).map(asWatch), ...children];
    this.remoteWatches = [...(options.remoteWatches ?? []).map(asWatch), ...remoteChildren];
    this.rules = [...rulesOf(this.watches), ...children.map(ruleForChildren), ...(options.may ?? [])];
    this.remoteRules = [
      ...rulesOf(this.remoteWatches),
      ...remoteChildren.map(ruleForChildren),
      ...(options.remoteMay ?? []),
    ];
    if (options.events) this.rules.push(new Rule(Event, ["create", "patch"]));
    if (!primary) return;
    // With this, a foreground deletion of the owner waits for its children.
    if (children.length > 0) this.rules.push(primary.rule(["update"], "finalizers"));
    if (options.status) this.rules.push(primary.rule(["patch"], "status"));
    if (options.finalizer) this.rules.push(primary.rule(primary.canBeLeft() ? ["get", "patch"] : ["patch"]));
  }

  holder(): Holder | undefined {
    return this.primary && { controller: this.name, watch: this.primary, finalizer: this.options.finalizer?.name };
  }

  /** Undefined unless an object could leave the primary watch with a finalizer from a plugin that has these rules. */
  departures(holders: Holder[], rules: readonly Rule[]): Departures | undefined {
    const holder = this.holder();
    const couldStrand = holder?.watch.canBeLeft() && allows(rules, "patch", holder.watch.kind);
    return holder && couldStrand ? new Departures(holder, holders) : undefined;
  }

  async run(cx: Context, departures: Departures | undefined): Promise<Requeue | undefined> {
    if (!this.primary) return this.apply(cx, undefined);
    const object = cx.get(this.primary, cx.key);
    if (!object) return departures?.run(cx, (departed) => this.cleanUp(cx, departed));
    const { finalizer } = this.options;
    const { deletionTimestamp, finalizers = [] } = object.metadata;
    if (deletionTimestamp) return this.cleanUp(cx, object);
    if (!finalizer || finalizers.includes(finalizer.name)) return this.apply(cx, object);
    return this.apply(cx, this.setFinalizers(cx, object, [...finalizers, finalizer.name]));
  }

  toWit(rules: readonly Rule[], remoteRules: readonly Rule[]): wit.manifest.Controller {
    const { keys = [], concurrency, everyReplica } = this.options;
    const controller = new host.manifest.Controller(this.name);
    for (const watch of this.watches) controller.addWatch(watch.toWit(rules));
    for (const watch of this.remoteWatches) controller.addRemoteWatch(watch.toWit(remoteRules));
    for (const key of keys) controller.addKey(key);
    if (concurrency !== undefined) controller.setConcurrency(concurrency);
    if (everyReplica) controller.runOnEveryReplica();
    return controller;
  }

  private apply(cx: Context, object: KubeObject | undefined): Promise<Requeue | undefined> {
    return requeueFrom("the reconcile function", this.reconcile(cx, object));
  }

  private async cleanUp(cx: Context, object: KubeObject): Promise<Requeue | undefined> {
    const { finalizer } = this.options;
    if (!finalizer) return this.apply(cx, object);
    if (!object.metadata.finalizers?.includes(finalizer.name)) return undefined;
    const requeue = await requeueFrom("cleanUp", finalizer.cleanUp(cx, object));
    const others = (object.metadata.finalizers ?? []).filter((other) => other !== finalizer.name);
    if (!requeue) ignoring(["not-found"], () => this.setFinalizers(cx, object, others));
    return requeue;
  }

  private setFinalizers(cx: Context, object: KubeObject, finalizers: string[]): KubeObject {
    const api = cx.api(kindOf(object), { ifVersion: object.metadata.resourceVersion });
    return api.patch(cx.key, { metadata: { finalizers } });
  }
}

/** RBAC cannot limit `create` to a name. */
const ruleForChildren = ({ kind, options }: AnyWatch) =>
  new Rule(kind, ["create", "patch", "delete"], { namespaces: options.namespaces });

function ofRemoteChildren(watch: AnyWatch): AnyWatch {
  const hasOwner = { key: OWNER_UID_LABEL, operator: "Exists" } as const;
  const labels = { matchExpressions: [...expressions(watch.options.labels), hasOwner] };
  return watch.with({ labels, keyByAnnotation: OWNER_ANNOTATION });
}
