// CustomResourceDefinitions, generated from schemas.

import type { AnyKind } from "./kinds.ts";
import { type Shape, t } from "./schema.ts";
import type { JsonMap } from "./values.ts";

export interface CrdOptions<Spec extends Shape = Shape, Status extends Shape = Shape> {
  spec: Spec;
  /** All its fields are optional, and it has `conditions` unasked. */
  status?: Status;
  plural?: string;
  clusterScoped?: boolean;
  shortNames?: string[];
  /** The JSON path of each column of `kubectl get`, as `{ Message: ".status.message" }`. */
  columns?: Record<string, string>;
}

const condition = t.object({
  type: t.string().with({ maxLength: 316 }),
  status: t.enum("True", "False", "Unknown"),
  reason: t.string().with({ minLength: 1, maxLength: 1024 }),
  message: t.string().with({ maxLength: 32768 }),
  lastTransitionTime: t.string().with({ format: "date-time" }),
  observedGeneration: t.integer().with({ format: "int64", minimum: 0 }).optional(),
});

/** Keyed by type, so that several writers can share it. */
const conditions = t.array(condition).with({ "x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["type"] });

export const crdName = ({ plural, group }: AnyKind): string => `${plural}.${group}`;

/** A CRD that has no versions yet. */
export function definition(kind: AnyKind, { shortNames, clusterScoped }: CrdOptions): JsonMap {
  const names = { kind: kind.kind, plural: kind.plural, singular: kind.kind.toLowerCase(), shortNames };
  return {
    apiVersion: "apiextensions.k8s.io/v1",
    kind: "CustomResourceDefinition",
    metadata: { name: crdName(kind) },
    spec: { group: kind.group, scope: clusterScoped ? "Cluster" : "Namespaced", names, versions: [] },
  };
}

/** The first version is the one that is stored. */
export function addVersion(crd: JsonMap, kind: AnyKind, { spec, status, columns }: CrdOptions): void {
  // A status is written a part at a time.
  const statusField = status && {
    status: t
      .object({ conditions, ...status })
      .with({ required: undefined })
      .optional(),
  };
  const schema = t.object({ spec: t.object(spec), ...statusField }).json;
  crd.spec.versions.push({
    name: kind.version,
    served: true,
    storage: crd.spec.versions.length === 0,
    schema: { openAPIV3Schema: schema },
    subresources: status && { status: {} },
    additionalPrinterColumns: columns && Object.entries(columns).map(([name, path]) => column(name, path, schema)),
  });
}

function column(name: string, jsonPath: string, schema: JsonMap): JsonMap {
  const keys = jsonPath.split(".").slice(1);
  const field = keys.reduce((parent, key) => parent.properties?.[key] ?? {}, schema);
  const type = ["integer", "number", "boolean"].includes(field.type) ? field.type : "string";
  const isDate = field.format === "date-time" || jsonPath === ".metadata.creationTimestamp";
  return { name, type: isDate ? "date" : type, jsonPath };
}
