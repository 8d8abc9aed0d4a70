// Validators, mutators and converters.

import { Connection } from "./api.ts";
import { Cache } from "./cache.ts";
import { crdName } from "./crd.ts";
import { Denied } from "./errors.ts";
import { call, checkOptions, host, release, strings } from "./host.ts";
import type * as wit from "./imports.ts";
import { decode, encode, type Json } from "./json.ts";
import type { AnyKind } from "./kinds.ts";
import type { Key } from "./objects.ts";
import { wrongResult } from "./outcome.ts";
import { type Labels, labelSelector } from "./selectors.ts";
import { type AnyWatch, asWatch, type Source } from "./watches.ts";

export interface WebhookOptions {
  /** By default `validate-` or `mutate-` and the kind. It is a part of the webhook's path, so keep it stable. */
  name?: string;
  /** The default is `create` and `update`. */
  operations?: wit.webhooks.Operation[];
  /** Is asked about these, such as `scale`, in place of the object itself. An empty string stands for that. */
  subresources?: string[];
  namespaceLabels?: Labels;
  objectLabels?: Labels;
  /** CEL expressions by name. It is asked only about requests for which all are true. */
  matchConditions?: Record<string, string>;
  /** What the function reads from the cache. */
  watches?: readonly Source[];
  timeoutSeconds?: number;
  /** Lets a request for one of the plugin's own kinds go on if the webhook fails. */
  failOpen?: boolean;
  /** Asks a mutator again if a later one has changed the object. */
  reinvoke?: boolean;
  /** Is asked about an update that changes only finalizers, which is otherwise allowed. */
  reviewFinalizers?: boolean;
}

const OPTIONS =
  "name operations subresources namespaceLabels objectLabels matchConditions watches timeoutSeconds failOpen " +
  "reinvoke reviewFinalizers";

export type Admit<T> = (review: Review<T>, object: T) => void | Promise<void>;

/** Changes an object in place. The object may lack any field, so it has no type. */
export type Convert = (object: Json) => void;

/** One request to the API server. A review can read its webhook's watches, and write nothing. */
export class Review<T = Json> extends Cache {
  /** The name is empty if the API server is yet to make one up from `generateName`. */
  readonly key: Key;
  readonly operation: wit.webhooks.Operation;
  readonly subresource: string | undefined;
  readonly dryRun: boolean;

  constructor(private readonly admission: wit.reviews.Admission) {
    const key = admission.key();
    super(new Connection(admission.cluster(), key.namespace), []);
    this.key = key;
    this.operation = admission.operation();
    this.subresource = admission.subresource();
    this.dryRun = admission.dryRun();
  }

  get user(): wit.reviews.User {
    return this.admission.user();
  }

  /** The object as it is stored, except for a create. */
  get oldObject(): T | undefined {
    return decode(this.admission.oldObject());
  }

  /** The whole `AdmissionRequest`. */
  get request(): Json {
    return decode(this.admission.request());
  }

  /** A warning for the client, which kubectl prints. */
  warn(message: string): void {
    this.admission.warn(message);
  }

  /** A note in the API server's audit log. */
  audit(name: string, value: string): void {
    this.admission.addAuditAnnotation(name, value);
  }
}

export class Webhook {
  readonly name: string;
  readonly watches: AnyWatch[];

  constructor(
    private readonly type: wit.webhooks.WebhookType,
    private readonly kind: AnyKind,
    private readonly options: WebhookOptions,
    private readonly handler: Admit<Json>,
  ) {
    checkOptions(`a ${type}`, options, OPTIONS);
    this.name = options.name ?? `${type === "mutator" ? "mutate" : "validate"}-${kind.kind.toLowerCase()}`;
    this.watches = (options.watches ?? []).map(asWatch);
  }

  async admit(admission: wit.reviews.Admission): Promise<wit.reviews.Verdict> {
    const bytes = admission.object();
    const object = decode(bytes ?? admission.oldObject());
    const review = new Review(admission);
    try {
      const result: unknown = await this.handler(review, object);
      if (this.type === "validator" && result !== undefined) {
        throw wrongResult("the validator", result, "throw Denied to refuse the request, and otherwise return nothing");
      }
      checkChangedInPlace("the mutator", object, result);
      if (this.type === "mutator" && bytes) call(() => admission.setObject(encode(object)));
      return { tag: "allow" };
    } catch (error) {
      if (!(error instanceof Denied)) throw error;
      const causes = Object.entries(error.fields).map(([field, message]) => ({ field, message: String(message) }));
      return { tag: "deny", val: { message: error.message, causes } };
    } finally {
      release(review.connection.handle);
    }
  }

  toWit(): wit.webhooks.Webhook {
    const { kind, options } = this;
    const parts = strings("subresources", options.subresources ?? [""]);
    const webhook = new host.webhooks.Webhook(this.name, this.type);
    webhook.addRule({
      apiGroups: [kind.group],
      apiVersions: [kind.version],
      resources: parts.map((part) => (part ? `${kind.plural}/${part}` : kind.plural)),
      operations: options.operations ?? ["create", "update"],
      scope: "any",
    });
    webhook.setNamespaceLabels(labelSelector(options.namespaceLabels));
    webhook.setObjectLabels(labelSelector(options.objectLabels));
    for (const condition of Object.entries(options.matchConditions ?? {})) webhook.addMatchCondition(...condition);
    for (const watch of this.watches) webhook.addWatch(watch.toWit([]));
    if (options.timeoutSeconds !== undefined) webhook.setTimeout(options.timeoutSeconds);
    if (options.failOpen) webhook.setFailOpen();
    if (options.reinvoke) webhook.setReinvoke();
    if (options.reviewFinalizers) webhook.reviewFinalizers();
    return webhook;
  }
}

/** Converts among the versions of one CRD, by way of its hub. */
export class Converter {
  readonly versions = new Map<string, { toHub: Convert; fromHub: Convert }>();

  constructor(readonly hub: AnyKind) {}

  convert(conversion: wit.reviews.Conversion): Uint8Array {
    const object = decode(conversion.object());
    const of = (apiVersion: string) => this.versions.get(apiVersion.slice(apiVersion.lastIndexOf("/") + 1));
    checkChangedInPlace("toHub", object, of(conversion.kind().apiVersion)?.toHub(object));
    checkChangedInPlace("fromHub", object, of(conversion.desiredApiVersion())?.fromHub(object));
    return encode(object);
  }

  toWit(): wit.webhooks.Converter {
    const converter = new host.webhooks.Converter(crdName(this.hub));
    for (const version of [this.hub.version, ...this.versions.keys()]) converter.addVersion(version, undefined);
    return converter;
  }
}

/** A changed copy would otherwise be dropped without a word. */
function checkChangedInPlace(what: string, object: Json, result: unknown): void {
  if (result !== undefined && result !== object) {
    throw wrongResult(what, result, "change the object in place, and return nothing");
  }
}
