// Permissions.

import { checkOptions, narrowing, strings } from "./host.ts";
import type * as wit from "./imports.ts";
import type { AnyKind } from "./kinds.ts";
import type { Key } from "./objects.ts";

type ReadVerb = "get" | "list" | "watch";
type WriteVerb = "create" | "update" | "patch" | "delete";
export type Verb = ReadVerb | WriteVerb | "bind" | "escalate" | "use" | "approve" | "sign" | "attest";

export interface RuleOptions {
  subresource?: string | undefined;
  names?: readonly string[] | undefined;
  namespaces?: readonly string[] | undefined;
}

/**
 * A permission, as in an RBAC role: `new Rule(Secret, ["get"], { namespaces: ["shop"] })`.
 *
 * It holds in the whole cluster and for any name, until narrowed. A group or a plural of `*` stands for any.
 */
export class Rule {
  private readonly verbs: string[];
  private readonly subresource: string | undefined;
  private readonly names: string[];
  private readonly namespaces: string[];

  constructor(
    private readonly kind: AnyKind,
    verbs: readonly Verb[],
    options: RuleOptions = {},
  ) {
    checkOptions("a rule", options, "subresource names namespaces");
    this.verbs = strings("verbs", verbs);
    this.subresource = options.subresource;
    this.names = narrowing("names", options.names);
    this.namespaces = narrowing("namespaces", options.namespaces);
  }

  /** Whether it allows the verb on this object or, with no key, on any. */
  allows(verb: Verb, kind: AnyKind, key?: Key, subresource?: string): boolean {
    const isAny = this.kind.plural === "*";
    const isKind = ["*", kind.group].includes(this.kind.group) && (isAny || this.kind.kind === kind.kind);
    const isPart = this.subresource === subresource || (isAny && !this.subresource);
    return this.verbs.includes(verb) && isKind && isPart && (!key || this.covers(key));
  }

  covers({ name, namespace = "" }: Key): boolean {
    const admits = (list: string[], value: string) => list.length === 0 || list.includes(value);
    return admits(this.names, name) && admits(this.namespaces, namespace);
  }

  toWit(): wit.manifest.Rule {
    const { kind, verbs, subresource, names, namespaces } = this;
    const resource = subresource ? `${kind.plural}/${subresource}` : kind.plural;
    return { apiGroups: [kind.group], resources: [resource], verbs, resourceNames: names, namespaces };
  }
}

export const allows = (rules: readonly Rule[], ...request: Parameters<Rule["allows"]>): boolean =>
  rules.some((rule) => rule.allows(...request));
