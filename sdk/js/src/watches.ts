// Declaring what is watched.

import { checkOptions, host, narrowing, strings } from "./host.ts";
import type * as wit from "./imports.ts";
import { type AnyKind, Kind, Secret } from "./kinds.ts";
import type { AnyObject, KubeObject } from "./objects.ts";
import { allows, Rule, type Verb } from "./rules.ts";
import { expressions, type Fields, fieldPath, fieldSelector, type Labels, labelSelector } from "./selectors.ts";

/**
 * Field paths are keys joined by dots, with brackets around a key that has dots itself:
 * `metadata.labels[example.com/tier]`. They go through lists.
 */
export interface WatchOptions {
  /** For a controller that watches one kind twice. Read from such a watch by passing it in place of the kind. */
  name?: string;
  namespaces?: readonly string[] | undefined;
  labels?: Labels | undefined;
  fields?: Fields;
  metadataOnly?: boolean;
  /** Keeps only these fields, and a change to any other wakes nothing. */
  keep?: readonly string[];
  managedFields?: boolean;
  /** Counts as empty while the kind's CRD is not installed, instead of holding up the controller. */
  optional?: boolean;
  /** The field path of each index, for `list`. */
  indexes?: Record<string, string>;
  keyByObject?: boolean;
  /** Each object names the owner of this kind that controls it. */
  keyByController?: AnyKind;
  keyByOwners?: AnyKind;
  /** Each object names the key in this annotation: `namespace/name`, or a bare `name` in no namespace. */
  keyByAnnotation?: string;
  /** Each object names the key in its own namespace whose name is this label's value. */
  keyByLabel?: string;
  /** The same for a key in no namespace. */
  keyByClusterLabel?: string;
  requestsRule?: boolean;
}

const OPTIONS =
  "name namespaces labels fields metadataOnly keep managedFields optional indexes keyByObject keyByController " +
  "keyByOwners keyByAnnotation keyByLabel keyByClusterLabel requestsRule";

/**
 * One watch: whole objects of all namespaces, until narrowed. It requests the verbs `list` and `watch`.
 *
 * Without a `keyBy` option it wakes only the keys that have read from it.
 */
export class Watch<T extends KubeObject = AnyObject> {
  readonly name: string;

  constructor(
    readonly kind: Kind<T>,
    readonly options: WatchOptions = {},
  ) {
    if (!(kind instanceof Kind)) throw new TypeError("a watch takes a Kind, such as the SDK's ConfigMap");
    checkOptions("a watch", options, OPTIONS);
    narrowing("namespaces", options.namespaces);
    if (options.keep && options.metadataOnly) throw new TypeError("a watch has either keep or metadataOnly");
    this.name = options.name ?? String(kind);
  }

  /** The names and labels of the Secrets that have other clusters' kubeconfigs. It cannot read those. */
  static ofClusters(namespace: string, labels?: Labels): Watch {
    const keep = ["metadata.labels"];
    return new Watch(Secret, { name: "clusters", namespaces: [namespace], labels, keep, requestsRule: false });
  }

  with(options: WatchOptions): Watch<T> {
    return new Watch(this.kind, { ...this.options, ...options });
  }

  isWhole(): boolean {
    return !this.options.keep && !this.options.metadataOnly;
  }

  /** The part of its field selector whose fields can change, or the rest. */
  fieldsThat(change: boolean): Fields {
    const lasts = (field: string) => field === "metadata.name" || field === "metadata.namespace";
    return Object.fromEntries(Object.entries(this.options.fields ?? {}).filter(([field]) => lasts(field) !== change));
  }

  /** Whether an object can leave the watch and go on existing. */
  canBeLeft(): boolean {
    return expressions(this.options.labels).length + Object.keys(this.fieldsThat(true)).length > 0;
  }

  /** These verbs, within the watch's namespaces and name. */
  rule(verbs: Verb[], subresource?: string): Rule {
    const name = this.options.fields?.["metadata.name"];
    const names = name === undefined ? undefined : [name];
    return new Rule(this.kind, verbs, { subresource, names, namespaces: this.options.namespaces });
  }

  toWit(rules: readonly Rule[]): wit.watches.Watch {
    const { options } = this;
    const watch = new host.watches.Watch(this.name, this.kind);
    watch.setNamespaces(narrowing("namespaces", options.namespaces));
    watch.setLabels(labelSelector(options.labels));
    watch.setFields(fieldSelector(options.fields));
    watch.setShape(this.shape(rules));
    if (options.managedFields) watch.keepManagedFields();
    if (options.optional) watch.setOptional();
    for (const [name, path] of Object.entries(options.indexes ?? {})) watch.addIndex(name, fieldPath(path));
    if (options.keyByObject) watch.keyByObject();
    if (options.keyByController) watch.keyByOwner(options.keyByController, true);
    if (options.keyByOwners) watch.keyByOwner(options.keyByOwners, false);
    if (options.keyByAnnotation) watch.keyByAnnotation(options.keyByAnnotation);
    if (options.keyByLabel) watch.keyByLabel(options.keyByLabel, true);
    if (options.keyByClusterLabel) watch.keyByLabel(options.keyByClusterLabel, false);
    return watch;
  }

  private shape(rules: readonly Rule[]): wit.watches.Shape {
    const { keep, metadataOnly, keyByObject } = this.options;
    if (!keep) return { tag: metadataOnly ? "metadata" : "whole" };
    // Without these a deletion would go unseen, and a status would be worked out from an empty one.
    const paths = strings("keep", keep);
    if (keyByObject) paths.push("metadata.deletionTimestamp", "metadata.finalizers");
    if (allows(rules, "patch", this.kind, undefined, "status")) paths.push("metadata.generation", "status");
    return { tag: "fields", val: [...new Set(paths)].map(fieldPath) };
  }
}

export type AnyWatch = Watch<KubeObject>;

/** A watch, or a kind that stands for the watch of all its objects. */
export type Source<T extends KubeObject = KubeObject> = Kind<T> | Watch<T>;

export const asWatch = <T extends KubeObject>(source: Source<T>): Watch<T> =>
  source instanceof Watch ? source : new Watch(source);

export const rulesOf = (watches: readonly AnyWatch[]): Rule[] =>
  watches.filter(({ options }) => options.requestsRule !== false).map((watch) => watch.rule(["list", "watch"]));
