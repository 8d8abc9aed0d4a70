// Types of objects.

import { decode } from "./json.ts";
import type { AnyObject, KubeObject } from "./objects.ts";

/**
 * A type of object, whose objects are read as `T`: `new Kind("apps/v1", "StatefulSet")`.
 *
 * Permissions know it by its plural. Give that if it does not follow the rules of English, as `endpoints` does not.
 */
export class Kind<T extends KubeObject = AnyObject> {
  readonly group: string;
  readonly version: string;

  constructor(
    readonly apiVersion: string,
    readonly kind: string,
    readonly plural = pluralOf(kind.toLowerCase()),
  ) {
    const slash = apiVersion.lastIndexOf("/");
    this.group = apiVersion.slice(0, Math.max(slash, 0));
    this.version = apiVersion.slice(slash + 1);
  }

  /** With the group, since many have a `Cluster` or an `Ingress`. It is the default name of a watch. */
  toString(): string {
    return this.group ? `${this.kind}.${this.group}` : this.kind;
  }

  /** The server leaves the kind out of the items of lists, and gives another for metadata alone. */
  decode(bytes: Uint8Array): T {
    return Object.assign(decode(bytes), { apiVersion: this.apiVersion, kind: this.kind });
  }
}

export type AnyKind = Kind<KubeObject>;

/** The type of a kind's objects: `ObjectOf<typeof Greeting>`. */
export type ObjectOf<K extends AnyKind> = ReturnType<K["decode"]>;

export function kindOf({ apiVersion, kind }: KubeObject): Kind {
  if (!apiVersion || !kind) {
    throw new TypeError("the object has no apiVersion and kind: pass one that was read from the cluster");
  }
  return new Kind(apiVersion, kind);
}

function pluralOf(singular: string): string {
  if (/[^aeiou]y$/.test(singular)) return `${singular.slice(0, -1)}ies`;
  return singular + (/(s|x|z|ch|sh)$/.test(singular) ? "es" : "s");
}

export const ConfigMap = new Kind("v1", "ConfigMap");
export const Deployment = new Kind("apps/v1", "Deployment");
export const Event = new Kind("v1", "Event");
export const Job = new Kind("batch/v1", "Job");
export const Namespace = new Kind("v1", "Namespace");
export const Pod = new Kind("v1", "Pod");
export const Secret = new Kind("v1", "Secret");
export const Service = new Kind("v1", "Service");
