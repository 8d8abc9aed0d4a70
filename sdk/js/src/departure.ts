// Objects that leave a watch's selector while they have a finalizer of its controller.
//
// No event will tell of such an object's deletion, so it would wait for its finalizer for ever. If the controller has a
// cleanup function and has added the finalizer itself, it cleans up at once. Otherwise the finalizer stays, and the
// object is polled until it is being deleted. The API server's `managedFields` say who added a finalizer, so those of a
// second copy of the plugin with another selector are left alone.

import type { ApiOptions } from "./api.ts";
import type { Context } from "./context.ts";
import { ignoring, RetryError, TerminalError } from "./errors.ts";
import { host, now } from "./host.ts";
import type { KubeObject, Metadata } from "./objects.ts";
import type { Requeue } from "./outcome.ts";
import { expressions, opposite } from "./selectors.ts";
import type { AnyWatch } from "./watches.ts";

/** With `managedFields`, an object's metadata has several kilobytes. */
const PAGE_SIZE = 250;
const SHORTEST_POLL_SECONDS = 2;
const LONGEST_POLL_SECONDS = 60;
const WITH_MANAGERS = { metadataOnly: true, managedFields: true };

/** A controller of objects, which may hold them with finalizers. */
export interface Holder {
  controller: string;
  watch: AnyWatch;
  /** The one that it has a cleanup function for. */
  finalizer: string | undefined;
}

export class Departures {
  /** The holder, and the plugin's other controllers that guard this kind with the same finalizer. */
  private readonly siblings: Holder[];

  constructor(
    private readonly holder: Holder,
    all: Holder[],
  ) {
    const sharesFinalizer = (other: Holder) =>
      holder.finalizer && other.finalizer === holder.finalizer && `${other.watch.kind}` === `${holder.watch.kind}`;
    this.siblings = all.filter((other) => other.controller === holder.controller || sharesFinalizer(other));
  }

  /** Sees to the key's object, which the watch does not have. */
  async run(cx: Context, cleanUp: (object: KubeObject) => Promise<Requeue | undefined>): Promise<Requeue | undefined> {
    const { watch, finalizer } = this.holder;
    if (!covers(cx, watch) || !cx.may("patch", watch.kind)) return undefined;
    const metadata = this.read(cx, WITH_MANAGERS)?.metadata;
    const due = metadata && this.due(metadata);
    if (!due) return undefined;
    const poll = { requeueAfterSeconds: pollSeconds(metadata) };
    if (due === "on deletion" && !metadata.deletionTimestamp) return poll;

    const object = this.read(cx, { metadataOnly: watch.options.metadataOnly });
    // It may have come back, which the watch is about to show, or have passed to a sibling.
    if (!object || this.siblings.some((sibling) => selects(cx, sibling.watch))) return undefined;
    try {
      // A reconcile function may keep its finalizer until the object changes.
      return (await cleanUp(object)) ?? (finalizer ? undefined : poll);
    } catch (error) {
      // No event would tell that the cause has been mended.
      throw error instanceof TerminalError ? new RetryError(error.message) : error;
    }
  }

  /** Runs the keys of the objects that left the watch while no host was there to see it. */
  findAll(cx: Context): void {
    ignoring(["kind-not-served"], () => {
      for (const page of this.unselected(cx)) {
        for (const { metadata } of page) {
          if (this.due(metadata)) cx.enqueue(this.holder.controller, metadata);
        }
      }
    });
  }

  /** For each of the watch's namespaces and requirements, the objects that fail that requirement. */
  private *unselected(cx: Context): Generator<KubeObject[]> {
    const { watch } = this.holder;
    const api = cx.api(watch.kind, WITH_MANAGERS);
    for (const namespace of watch.options.namespaces ?? [undefined]) {
      const all = { namespace, fields: watch.fieldsThat(false), pageSize: PAGE_SIZE };
      for (const expression of expressions(watch.options.labels)) {
        yield* api.pages({ ...all, labels: opposite(expression) });
      }
      for (const [field, value] of Object.entries(watch.fieldsThat(true))) {
        yield* api.pages({ ...all, otherThan: { [field]: value } });
      }
    }
  }

  private due(metadata: Metadata): "now" | "on deletion" | undefined {
    const own = this.siblings.map(({ controller }) => `bulkhead/${host.config.pluginName()}/${controller}`);
    const isOwn = (name: string) => managersOf(metadata, name).some((manager) => own.includes(manager));
    const { finalizer } = this.holder;
    if (!finalizer) return metadata.finalizers?.some(isOwn) ? "on deletion" : undefined;
    if (!metadata.finalizers?.includes(finalizer)) return undefined;
    if (isOwn(finalizer)) return "now";
    // An earlier operator added it, and may still be in charge of the objects that this watch does not select.
    return managersOf(metadata, finalizer).some((manager) => manager.startsWith("bulkhead/"))
      ? undefined
      : "on deletion";
  }

  /** The key's object. Without the `get` verb it uses the watch's `list`. */
  private read(cx: Context, options: ApiOptions): KubeObject | undefined {
    const { kind } = this.holder.watch;
    const api = cx.api(kind, options);
    const byName = { namespace: cx.key.namespace, fields: { "metadata.name": cx.key.name } };
    // A key from a label or an annotation need not be a name that an object could have.
    return ignoring(["kind-not-served", "bad-request"], () =>
      cx.may("get", kind) ? api.get(cx.key) : api.list(byName)[0],
    );
  }
}

const covers = (cx: Context, watch: AnyWatch) => watch.rule(["list"]).covers(cx.key);

function selects(cx: Context, watch: AnyWatch): boolean {
  const fields = { ...watch.options.fields, "metadata.name": cx.key.name };
  const selection = { namespace: cx.key.namespace, labels: watch.options.labels, fields };
  return covers(cx, watch) && cx.api(watch.kind, { metadataOnly: true }).list(selection).length > 0;
}

/** The field managers that added this finalizer. */
function managersOf({ managedFields = [] }: Metadata, finalizer: string): string[] {
  const field = `v:${JSON.stringify(finalizer)}`;
  const entries = managedFields.filter((entry) => entry.fieldsV1?.["f:metadata"]?.["f:finalizers"]?.[field]);
  return entries.map((entry) => entry.manager ?? "");
}

/** The longer an object has been left alone, the less likely its deletion is about to come. */
function pollSeconds({ managedFields = [] }: Metadata): number {
  const written = Math.max(0, ...managedFields.map((entry) => Date.parse(entry.time) || 0));
  const quietSeconds = Math.abs(now().getTime() - written) / 1000;
  return Math.min(Math.max(quietSeconds / 4, SHORTEST_POLL_SECONDS), LONGEST_POLL_SECONDS);
}
