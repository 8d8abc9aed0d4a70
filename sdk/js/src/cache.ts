// Reads from watches.

import type { Connection } from "./api.ts";
import { call, callWith, checkOptions, host } from "./host.ts";
import type { Key, KubeObject } from "./objects.ts";
import { type Labels, labelSelector } from "./selectors.ts";
import { type AnyWatch, asWatch, type Source } from "./watches.ts";

export interface QueryOptions {
  /** By default, all namespaces are listed. */
  namespace?: string | undefined;
  labels?: Labels;
  /** The name of one of the watch's indexes, and a value. */
  index?: [string, string];
  metadataOnly?: boolean;
}

/**
 * A read costs no request, sees the plugin's own earlier writes, and runs the key again when its result changes.
 *
 * Absent means absent from the watch: an object that has left its selector still exists.
 */
export class Cache {
  constructor(
    readonly connection: Connection,
    private readonly watches: readonly AnyWatch[],
  ) {}

  /** The object of this name, by default in the namespace of the running key. */
  get<T extends KubeObject>(source: Source<T>, key: string | Key): T | undefined {
    const { name, kind } = asWatch(source);
    const bytes = call(() => host.cache.get(this.connection.handle, name, this.connection.key(key)));
    if (!bytes) return undefined;
    const object = kind.decode(bytes);
    if (this.watches.find((watch) => watch.name === name)?.isWhole()) this.connection.remember(kind, object, bytes);
    return object;
  }

  /** The selected objects, ordered by namespace and name. */
  list<T extends KubeObject>(source: Source<T>, options: QueryOptions = {}): T[] {
    checkOptions("a list", options, "namespace labels index metadataOnly");
    const { name, kind } = asWatch(source);
    return callWith(new host.cache.Query(this.connection.handle, name), (query) => {
      if (options.namespace !== undefined) query.setNamespace(options.namespace);
      if (options.labels) query.setLabels(labelSelector(options.labels));
      if (options.index) query.setIndex(...options.index);
      if (options.metadataOnly) query.setMetadataOnly();
      return query.fetch().map((bytes) => kind.decode(bytes));
    });
  }
}
