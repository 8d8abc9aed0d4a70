// Choosing objects by label and field, and naming fields.

import { strings } from "./host.ts";
import type * as wit from "./imports.ts";

const OPPOSITES = { In: "NotIn", NotIn: "In", Exists: "DoesNotExist", DoesNotExist: "Exists" } as const;

interface Expression {
  key: string;
  operator: keyof typeof OPPOSITES;
  values?: string[];
}

interface Selector {
  matchLabels?: Record<string, string>;
  matchExpressions?: Expression[];
}

/** Labels with their values, as `{ app: "shop" }`, or a selector with `matchLabels` and `matchExpressions`. */
export type Labels = Record<string, string> | Selector;

/** Values of fields that the API server can select by, as `{ "metadata.name": "shop" }`. */
export type Fields = Record<string, string>;

/** The same selector as `matchExpressions` alone. */
export function expressions(labels: Labels = {}): Expression[] {
  const isSelector = Object.keys(labels).every((key) => key === "matchLabels" || key === "matchExpressions");
  const { matchLabels, matchExpressions } = (isSelector ? labels : { matchLabels: labels }) as Selector;
  const equal = Object.entries(matchLabels ?? {});
  return [
    ...equal.map(([key, value]): Expression => ({ key, operator: "In", values: [value] })),
    ...(matchExpressions ?? []),
  ];
}

export const opposite = (expression: Expression): Labels => ({
  matchExpressions: [{ ...expression, operator: OPPOSITES[expression.operator] }],
});

export const labelSelector = (labels?: Labels): wit.types.LabelSelector =>
  expressions(labels).map((expression) => ({ label: expression.key, test: labelTest(expression) }));

function labelTest({ key, operator, values }: Expression): wit.types.LabelTest {
  const val = strings(`the values of the label ${key}`, values ?? []);
  switch (operator) {
    case "In":
      return { tag: "one-of", val };
    case "NotIn":
      return { tag: "none-of", val };
    case "Exists":
      return { tag: "present" };
    case "DoesNotExist":
      return { tag: "absent" };
    default:
      throw new TypeError(
        `"${operator}" is not an operator of label selectors: use ${Object.keys(OPPOSITES).join(", ")}`,
      );
  }
}

export const fieldSelector = (fields: Fields = {}, equal = true): wit.types.FieldSelector =>
  Object.entries(fields).map(([field, value]) => ({ field, equal, value }));

/** Splits `metadata.labels[example.com/tier]` into its keys. */
export const fieldPath = (path: string): string[] =>
  [...path.matchAll(/\[([^\]]*)\]|[^.[]+/g)].map(([plain, quoted]) => quoted ?? plain);
