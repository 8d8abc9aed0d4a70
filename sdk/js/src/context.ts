// What a reconcile is given.

import { Connection } from "./api.ts";
import { type Access, Cluster } from "./cluster.ts";
import { call, host, release } from "./host.ts";
import type * as wit from "./imports.ts";
import type { AnyKind } from "./kinds.ts";
import type { Key } from "./objects.ts";
import { allows, type Verb } from "./rules.ts";

/** One run of one key, and its way to the cluster. */
export class Context extends Cluster {
  readonly key: Key;
  /** Why the key runs. Triggers are merged, so use it to explain a run and never to decide what to do. */
  readonly trigger: wit.run.Trigger;
  private readonly opened: wit.types.Cluster[] = [];

  constructor(
    context: wit.run.Context,
    home: Access,
    private readonly remote: Access,
  ) {
    const key = context.key();
    super(new Connection(context.cluster(), key.namespace), home);
    this.key = key;
    this.trigger = context.trigger();
  }

  /** Runs a key of one of this plugin's controllers. */
  enqueue(controller: string, key: Key): void {
    call(() => host.queue.enqueue(controller, this.connection.key(key)));
  }

  /** The cluster whose kubeconfig is in this Secret, by default under `value`. Undefined if there is no such Secret. */
  openCluster(secret: Key, dataKey?: string): Cluster | undefined {
    const handle = call(() => host.clusters.open(this.connection.key(secret), dataKey));
    if (!handle) return undefined;
    this.opened.push(handle);
    return new Cluster(new Connection(handle, this.key.namespace), this.remote);
  }

  /** Whether the plugin has requested this verb for the running key's object of this kind. */
  may(verb: Verb, kind: AnyKind): boolean {
    return allows(this.rules, verb, kind, this.key);
  }

  /** The SDK calls this when the run is over. */
  close(): void {
    [this.connection.handle, ...this.opened].forEach(release);
  }
}
