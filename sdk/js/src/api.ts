// Requests to the API server, one method for each.

import { ignoring } from "./errors.ts";
import { callWith, checkOptions, host } from "./host.ts";
import type * as wit from "./imports.ts";
import { decode, encode } from "./json.ts";
import type { AnyKind, Kind } from "./kinds.ts";
import { type Key, type KubeObject, keyOf, keyText, type Manifest } from "./objects.ts";
import { type Fields, fieldSelector, type Labels, labelSelector } from "./selectors.ts";

const MOST_READS = 16;

/** What the calls of one run to one cluster share. */
export class Connection {
  /** The objects that were read whole by name or written, so that editing one takes no second request. */
  private readonly reads = new Map<string, Uint8Array>();

  constructor(
    readonly handle: wit.types.Cluster,
    private readonly namespace: string | undefined,
  ) {}

  /** A bare name is in the namespace of the running key. */
  key(key: string | Key): Key {
    if (typeof key === "string") return { name: key, namespace: this.namespace };
    if (typeof key?.name !== "string") throw new TypeError("a key must be a name, or { name, namespace }");
    return { name: key.name, namespace: key.namespace };
  }

  remember(kind: AnyKind, object: KubeObject, bytes: Uint8Array): void {
    // The first ones stay, since a run begins with its own object.
    if (this.reads.size >= MOST_READS) this.reads.delete([...this.reads.keys()].pop() ?? "");
    this.reads.set(idOf(kind, object), bytes);
  }

  /** This very version of the object. */
  recall<T extends KubeObject>(kind: Kind<T>, object: KubeObject): T | undefined {
    const bytes = this.reads.get(idOf(kind, object));
    const stored = bytes && kind.decode(bytes);
    return stored?.metadata.resourceVersion === object.metadata.resourceVersion ? stored : undefined;
  }
}

const idOf = (kind: AnyKind, object: KubeObject) => `${kind.apiVersion} ${kind.kind} ${keyText(object.metadata)}`;

export interface ApiOptions {
  /** Such as `status` or `scale`. */
  subresource?: string | undefined;
  metadataOnly?: boolean | undefined;
  /** Objects come back with their `metadata.managedFields`. */
  managedFields?: boolean;
  /** Writes fail with `conflict` unless the object has this resource version. */
  ifVersion?: string;
  fieldManager?: string;
  dryRun?: boolean;
}

export interface ListOptions {
  /** By default, all namespaces are listed. */
  namespace?: string | undefined;
  labels?: Labels | undefined;
  fields?: Fields;
  /** Leaves out the objects that have any of these field values. */
  otherThan?: Fields;
  pageSize?: number;
}

/**
 * Requests for one kind. Prefer `ensure` and `edit`, which send nothing if nothing differs.
 *
 * A request within the scope of one of the controller's watches runs the key again when the object changes, except for
 * the change that the request itself made.
 */
export class Api<T extends KubeObject> {
  constructor(
    private readonly connection: Connection,
    private readonly kind: Kind<T>,
    private readonly options: ApiOptions,
  ) {
    checkOptions("api", options, "subresource metadataOnly managedFields ifVersion fieldManager dryRun");
  }

  /** The object of this name, by default in the namespace of the running key. */
  get(key: string | Key): T | undefined {
    const bytes = this.send((request) => request.get(this.connection.key(key)));
    return bytes && this.receive(bytes);
  }

  /** All selected objects, as of one moment. */
  list(options: ListOptions = {}): T[] {
    return [...this.pages(options)].flat();
  }

  /** The selected objects a page at a time, for a list too large to hold. */
  *pages(options: ListOptions = {}): Generator<T[]> {
    checkOptions("a list", options, "namespace labels fields otherThan pageSize");
    let token: string | undefined;
    do {
      const page = this.send((request) => {
        if (options.namespace !== undefined) request.setNamespace(options.namespace);
        if (options.pageSize) request.setPageSize(options.pageSize);
        request.setLabels(labelSelector(options.labels));
        request.setFields([...fieldSelector(options.fields), ...fieldSelector(options.otherThan, false)]);
        return request.listPage(token);
      });
      yield page.items.map((item) => this.kind.decode(item));
      token = page.next;
    } while (token !== undefined);
  }

  /** Creates an object, whose metadata has its namespace and a `name` or a `generateName`. */
  create(object: Manifest): T {
    return this.receive(this.send((request) => request.create(encode(object))));
  }

  /** Replaces the whole object, so never pass one from a watch that keeps only a part. */
  update(object: Manifest): T {
    return this.receive(this.send((request) => request.update(keyOf(object), encode(object))));
  }

  /** Sends an object as a merge patch, in which null removes a field, or an array as a JSON patch. */
  patch(key: string | Key, patch: object, { strategic = false } = {}): T {
    const merge = strategic ? "strategic" : "merge";
    const type = Array.isArray(patch) ? "json" : merge;
    return this.receive(this.send((request) => request.patch(this.connection.key(key), type, encode(patch))));
  }

  /** Forced server-side apply. Fields that this controller applied before and now leaves out are removed. */
  apply(object: Manifest): T {
    const bytes = this.send((request) => {
      request.setForce();
      return request.apply(keyOf(object), encode(object));
    });
    return this.receive(bytes);
  }

  /** Returns false if the object was gone already. With `uid`, a successor of the same name is left alone. */
  delete(key: string | Key, { uid, cascade }: { uid?: string; cascade?: wit.client.Propagation } = {}): boolean {
    const remove = (request: wit.client.Request) => {
      if (uid) request.requireUid(uid);
      if (cascade) request.setPropagation(cascade);
      request.delete(this.connection.key(key));
      return true;
    };
    return (
      ignoring(this.options.ifVersion ? ["not-found"] : ["not-found", "conflict"], () => this.send(remove)) ?? false
    );
  }

  /** Lends the contract's own request, with these options set. */
  send<R>(action: (request: wit.client.Request) => R): R {
    const { options } = this;
    return callWith(new host.client.Request(this.connection.handle, this.kind), (request) => {
      if (options.subresource) request.setSubresource(options.subresource);
      if (options.metadataOnly) request.setMetadataOnly();
      if (options.managedFields) request.keepManagedFields();
      if (options.ifVersion) request.requireResourceVersion(options.ifVersion);
      if (options.fieldManager) request.setFieldManager(options.fieldManager);
      if (options.dryRun) request.setDryRun();
      return action(request);
    });
  }

  private receive(bytes: Uint8Array): T {
    const { subresource = "status", metadataOnly, dryRun } = this.options;
    // Other subresources, such as `scale`, have kinds of their own.
    if (subresource !== "status") return decode(bytes);
    const object = this.kind.decode(bytes);
    // The answer to a dry run has the stored version, but not its content.
    if (!metadataOnly && !dryRun) this.connection.remember(this.kind, object, bytes);
    return object;
  }
}
