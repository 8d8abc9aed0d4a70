// Reading and writing the objects of one cluster.

import { Api, type ApiOptions, type Connection } from "./api.ts";
import { Cache } from "./cache.ts";
import { Ambiguous, Change } from "./diff.ts";
import { ApiError } from "./errors.ts";
import { call, checkOptions, host, now } from "./host.ts";
import type * as wit from "./imports.ts";
import { encode, type Json } from "./json.ts";
import { type AnyKind, type Kind, kindOf } from "./kinds.ts";
import { log } from "./log.ts";
import {
  type AnyObject,
  type KubeObject,
  keyOf,
  keyText,
  type Manifest,
  OWNER_UID_LABEL,
  putCondition,
} from "./objects.ts";
import { allows, type Rule } from "./rules.ts";
import type { AnyWatch } from "./watches.ts";

/** A controller's watches in a cluster, and the rules that all of the plugin has requested there. */
export interface Access {
  watches: readonly AnyWatch[];
  rules: readonly Rule[];
}

type StatusOf<T> = "status" extends keyof T ? NonNullable<T["status"]> : Json;

/** The host's own cluster, as a `Context`, or another from `openCluster`. It is good for one run. */
export class Cluster extends Cache {
  protected readonly rules: readonly Rule[];

  constructor(connection: Connection, { watches, rules }: Access) {
    super(connection, watches);
    this.rules = rules;
  }

  /** Requests to the API server. */
  api<T extends KubeObject>(kind: Kind<T>, options: ApiOptions = {}): Api<T> {
    return new Api(this.connection, kind, options);
  }

  /**
   * Says that this object is the plugin's, and that these are its fields. Returns whether that took a write.
   *
   * Fields that the plugin no longer sets are removed, and those of others stay. It fails with `already-exists` if the
   * object is someone else's, unless you `adopt` it. With `replace`, an object whose immutable fields differ is deleted
   * and made anew.
   */
  ensure(kind: AnyKind, object: Manifest, options: { adopt?: boolean; replace?: boolean } = {}): boolean {
    checkOptions("ensure", options, "adopt replace");
    return this.api(kind).send((request) => {
      if (options.adopt) request.setAdopt();
      if (options.replace) request.setReplace();
      return request.ensure(keyOf(object), encode(object));
    });
  }

  /**
   * Patches what `change` changes in an object that was read. Returns whether there was anything to send.
   *
   * The object then holds the server's answer, or after a failure what it held before. The patch fails with `conflict`
   * if the object has changed since it was read. What the watch does not keep stays as it is, inside lists too.
   */
  edit<T extends KubeObject>(object: T, change: (object: T) => void): boolean {
    return this.editing(object, undefined, object, change);
  }

  /** Like `edit`, for the status. */
  editStatus<T extends KubeObject>(object: T, change: (status: StatusOf<T>) => void): boolean {
    const untyped = object as AnyObject;
    untyped.status ??= {};
    return this.editing(object, "status", untyped.status, change);
  }

  /** Sets these fields of the status, and leaves its others. A field that is undefined is removed. */
  setStatus<T extends KubeObject>(object: T, fields: Partial<StatusOf<T>>): boolean {
    return this.editStatus(object, (status: Json) => Object.assign(status, fields));
  }

  /**
   * Sets one of `status.conditions` to True, False or Unknown, for the object's current generation.
   *
   * `reason` is one UpperCamelCase word. Keep times and counters out of the message, or every run is a write.
   */
  setCondition(object: KubeObject, type: string, holds: boolean | undefined, reason: string, message = ""): boolean {
    const known = holds ? "True" : "False";
    const status = holds === undefined ? "Unknown" : known;
    const observedGeneration = object.metadata.generation;
    return this.editStatus(object, () =>
      putCondition(object, { type, status, reason, message, observedGeneration }, now()),
    );
  }

  /** Deletes exactly this object, never a successor of the same name. Returns false if it was gone already. */
  delete(object: KubeObject): boolean {
    return this.api(kindOf(object)).delete(object.metadata, { uid: object.metadata.uid });
  }

  /** In another cluster, deletes the children of an owner at home. No garbage collector can, so call it to clean up. */
  deleteChildren(kind: AnyKind, owner: KubeObject): void {
    const labels = { [OWNER_UID_LABEL]: owner.metadata.uid };
    for (const child of this.api(kind, { metadataOnly: true }).list({ labels })) this.delete(child);
  }

  /** Records a Normal event, for a controller with `events: true`. A failure to record it is only logged. */
  event(object: KubeObject, reason: string, message: string): void {
    this.emit(object, "normal", reason, message);
  }

  /** Records a Warning event likewise. */
  warning(object: KubeObject, reason: string, message: string): void {
    this.emit(object, "warning", reason, message);
  }

  /**
   * Starts a watch of a kind learnt at run time, or keeps it alive. The key runs again once it is filled.
   *
   * Returns whether it is. Request `list` and `watch` on the kind with a `Rule`.
   */
  addWatch(watch: AnyWatch): boolean {
    return call(() => host.cache.addWatch(this.connection.handle, watch.toWit(this.rules)));
  }

  /** Throws as any call to this cluster would now, and sends no request. */
  check(): void {
    call(() => host.clusters.check(this.connection.handle));
  }

  /** The API server's version. */
  version(): wit.discovery.ServerVersion {
    return call(() => host.discovery.version(this.connection.handle));
  }

  /** The API groups that the cluster serves. */
  groups(): wit.discovery.ApiGroup[] {
    return call(() => host.discovery.groups(this.connection.handle));
  }

  /** The kinds that the cluster serves in one API version, such as `apps/v1`. */
  kinds(apiVersion: string): wit.discovery.ServedKind[] {
    return call(() => host.discovery.kinds(this.connection.handle, apiVersion));
  }

  /** Whether the cluster has this kind. That is not a trigger: to follow a CRD, read an optional watch. */
  serves(kind: AnyKind): boolean {
    return this.kinds(kind.apiVersion).some((served) => served.kind.kind === kind.kind);
  }

  private emit(object: KubeObject, severity: wit.events.Severity, reason: string, message: string): void {
    const subject = { kind: kindOf(object), key: keyOf(object), uid: object.metadata.uid };
    try {
      call(() => host.events.emit(this.connection.handle, subject, severity, reason, message));
    } catch (error) {
      if (!(error instanceof ApiError)) throw error;
      log.warn("an event was not recorded", { reason, error: error.message });
    }
  }

  private editing(
    object: KubeObject,
    subresource: string | undefined,
    part: Json,
    action: (part: Json) => unknown,
  ): boolean {
    if (!object?.metadata?.resourceVersion) {
      throw new TypeError("an edit takes an object that was read from the cluster, and this has no resourceVersion");
    }
    const change = new Change(object);
    try {
      const result = action(part);
      if (result instanceof Promise) throw new TypeError("the function of an edit cannot be async");
      const written = this.write(change, subresource);
      if (written) change.finish(written);
      return written !== undefined;
    } catch (error) {
      const { before } = change;
      change.finish(before);
      if (!(error instanceof Ambiguous)) throw error;
      throw new ApiError("bad-request", `cannot edit ${before.kind} ${keyText(before.metadata)}: ${error.message}`);
    }
  }

  private write(change: Change<KubeObject>, subresource: string | undefined): KubeObject | undefined {
    const seen = change.before;
    const kind = kindOf(seen);
    const stored = change.needsStored()
      ? (this.connection.recall(kind, seen) ?? this.readWhole(seen, subresource))
      : seen;
    const patch = change.patch(stored);
    return (
      patch && this.api(kind, { subresource, ifVersion: seen.metadata.resourceVersion }).patch(seen.metadata, patch)
    );
  }

  private readWhole(seen: KubeObject, subresource: string | undefined): KubeObject {
    const kind = kindOf(seen);
    const key = keyOf(seen);
    // The answer to a patch is the whole object too, so an edit needs no verb but its own.
    const stored = allows(this.rules, "get", kind, key)
      ? this.api(kind).get(key)
      : this.api(kind, { subresource, dryRun: true }).patch(key, {});
    if (!stored) throw new ApiError("not-found", `${kind.kind} ${keyText(key)} has been deleted since it was read`);
    if (stored.metadata.resourceVersion !== seen.metadata.resourceVersion) {
      throw new ApiError("conflict", `${kind.kind} ${keyText(key)} has changed since it was read`);
    }
    return stored;
  }
}
