/**
 * Write Bulkhead plugins: Kubernetes controllers that run as sandboxed WebAssembly components.
 *
 * A project's `app.js` or `app.ts` exports one `Plugin`, named `plugin`, and declares its controllers on it:
 *
 * ```js
 * export const plugin = new Plugin();
 *
 * plugin.controller(ConfigMap, { may: [new Rule(ConfigMap, ["patch"])] }, (cx, configMap) => {
 *   cx.edit(configMap, ({ metadata }) => {
 *     metadata.labels = { ...metadata.labels, "example.com/seen": "true" };
 *   });
 * });
 * ```
 *
 * Objects are plain JSON, in which an integer beyond 2^53 is a `bigint`. Whatever a reconcile reads or writes within
 * its controller's watches runs it again when it changes, so there are no event handlers to write. Calls to the cluster
 * return at once and need no `await`. A function may be `async` all the same, as it must be for `fetch`.
 *
 * @module
 */

export type { Api } from "./api.ts";
export type { Cluster } from "./cluster.ts";
export type { Context } from "./context.ts";
export { ApiError, Denied, RetryError, TerminalError } from "./errors.ts";
export type { FetchOptions } from "./fetch.ts";
export { host, now } from "./host.ts";
export { parse, stringify } from "./json.ts";
export { ConfigMap, Deployment, Job, Kind, Namespace, type ObjectOf, Pod, Secret, Service } from "./kinds.ts";
export { log } from "./log.ts";
export type { Metric } from "./metrics.ts";
export type { AnyObject, Condition, Key, KubeObject, Metadata, Resource } from "./objects.ts";
export { childMeta, findCondition, ownerReference } from "./objects.ts";
export type { Result } from "./outcome.ts";
export { Plugin } from "./plugin.ts";
export { Rule } from "./rules.ts";
export { t } from "./schema.ts";
export { store } from "./store.ts";
export { Watch } from "./watches.ts";
export type { Review } from "./webhooks.ts";
