// What every Kubernetes object has: a name, owners and conditions.

import type { Json } from "./json.ts";

/** The host puts these on a child in another cluster, in place of its owner reference. */
export const OWNER_ANNOTATION = "bulkhead.dev/owner";
export const OWNER_UID_LABEL = "bulkhead.dev/owner-uid";

/** The name of an object, or of a unit of work in a controller's queue. An object's `metadata` is one too. */
export interface Key {
  name: string;
  namespace?: string | undefined;
}

export interface OwnerReference {
  apiVersion: string;
  kind: string;
  name: string;
  uid: string;
  controller?: boolean;
  blockOwnerDeletion?: boolean;
}

/** The metadata of an object that was read. */
export interface Metadata extends Key {
  uid: string;
  resourceVersion: string;
  generateName?: string;
  generation?: number;
  creationTimestamp?: string;
  deletionTimestamp?: string;
  labels?: Record<string, string>;
  annotations?: Record<string, string>;
  finalizers?: string[];
  ownerReferences?: OwnerReference[];
  managedFields?: Json[];
}

/** An object that was read. */
export interface KubeObject {
  apiVersion: string;
  kind: string;
  metadata: Metadata;
}

/** An object whose other fields have no types. */
export type AnyObject = KubeObject & Record<string, Json>;

/** An object whose spec and status have types. */
export interface Resource<Spec, Status> extends KubeObject {
  spec: Spec;
  status?: Partial<Status> & { conditions?: Condition[] };
}

/** An object that is to be written. */
export type Manifest = { metadata: Partial<Metadata> } & Record<string, Json>;

export interface Condition {
  type: string;
  status: "True" | "False" | "Unknown";
  reason: string;
  message: string;
  lastTransitionTime?: string;
  observedGeneration?: number | undefined;
}

export const keyOf = ({ metadata }: Pick<Manifest, "metadata">): Key => ({
  name: metadata?.name ?? "",
  namespace: metadata?.namespace,
});

export const keyText = ({ name, namespace }: Key): string => (namespace ? `${namespace}/${name}` : name);

/** A reference that makes `owner` the controller of another object, which is then deleted with it. */
export function ownerReference({ apiVersion, kind, metadata }: KubeObject): OwnerReference {
  return { apiVersion, kind, name: metadata.name, uid: metadata.uid, controller: true };
}

/** Metadata for a child of `owner`, in its namespace and by default with its name. `more` may have `labels`. */
export function childMeta(owner: KubeObject, more: Partial<Metadata> = {}): Key & Partial<Metadata> {
  return { ...keyOf(owner), ownerReferences: [ownerReference(owner)], ...more };
}

/** The item of `status.conditions` that has this type. */
export function findCondition(object: KubeObject, type: string): Condition | undefined {
  return (object as AnyObject).status?.conditions?.find((condition: Condition) => condition.type === type);
}

/** Adds or replaces the condition of its type. Its transition time moves only with its status. */
export function putCondition(object: AnyObject, condition: Condition, time: Date): void {
  const stored = findCondition(object, condition.type);
  const since = stored?.status === condition.status ? stored.lastTransitionTime : undefined;
  const wanted = { ...condition, lastTransitionTime: since ?? time.toISOString().replace(/\.\d+/, "") };
  if (stored) {
    Object.assign(stored, wanted);
  } else {
    object.status.conditions = [...(object.status.conditions ?? []), wanted];
  }
}
