// OpenAPI schemas that give TypeScript the types too, and checking settings against them.

import { RetryError } from "./errors.ts";
import type { Json } from "./json.ts";
import { isMap, type JsonMap, member } from "./values.ts";

const PRESERVE = "x-kubernetes-preserve-unknown-fields";

/** The schema of a value of type `T`. */
export class Schema<T, Optional extends boolean = false> {
  declare readonly type: T;

  constructor(
    readonly json: JsonMap,
    readonly isOptional: Optional,
  ) {}

  describe(description: string): Schema<T, Optional> {
    return this.with({ description });
  }

  optional(): Schema<T, true> {
    return new Schema(this.json, true);
  }

  /** The API server fills it in, and in settings the SDK does. */
  default(value: T): Schema<T> {
    return new Schema({ ...this.json, default: value }, false);
  }

  /** Adds any keywords, such as `{ minimum: 1 }` or `x-kubernetes-validations`. */
  with(keywords: JsonMap): Schema<T, Optional> {
    return new Schema({ ...this.json, ...keywords }, this.isOptional);
  }
}

/** The schema of each field of an object. */
export type Shape = Record<string, Schema<unknown, boolean>>;

export type Infer<S extends Shape> = {
  [Name in keyof S as S[Name]["isOptional"] extends true ? never : Name]: S[Name]["type"];
} & {
  [Name in keyof S as S[Name]["isOptional"] extends true ? Name : never]?: S[Name]["type"];
};

const schema = <T>(json: JsonMap) => new Schema<T>(json, false);

/** Makes schemas: `{ replicas: t.integer().default(1), ports: t.array(t.integer()).optional() }`. */
export const t = {
  string: () => schema<string>({ type: "string" }),
  integer: () => schema<number>({ type: "integer" }),
  number: () => schema<number>({ type: "number" }),
  boolean: () => schema<boolean>({ type: "boolean" }),
  intOrString: () => schema<number | string>({ "x-kubernetes-int-or-string": true }),
  enum: <const Value extends string>(...values: Value[]) => schema<Value>({ type: "string", enum: values }),
  any: () => schema<Json>({ [PRESERVE]: true }),
  array: <T>(items: Schema<T>) => schema<T[]>({ type: "array", items: items.json }),
  /** An object with any keys. */
  map: <T>(values: Schema<T>) => schema<Record<string, T>>({ type: "object", additionalProperties: values.json }),
  object<S extends Shape>(shape: S): Schema<Infer<S>> {
    const fields = Object.entries(shape);
    for (const [name, field] of fields) {
      if (!(field instanceof Schema)) throw new TypeError(`the field "${name}" needs a schema, such as t.string()`);
    }
    const properties = Object.fromEntries(fields.map(([name, field]) => [name, field.json]));
    const required = fields
      .filter(([, field]) => !field.isOptional && !("default" in field.json))
      .map(([name]) => name);
    return schema({ type: "object", properties, required: required.length > 0 ? required : undefined });
  },
};

/** The same schema, but it refuses unknown keys, which a CRD's cannot. */
export function closed(json: JsonMap): JsonMap {
  if (json.items) return { ...json, items: closed(json.items) };
  if (json.additionalProperties) return { ...json, additionalProperties: closed(json.additionalProperties) };
  if (!json.properties) return json;
  const properties = Object.entries<JsonMap>(json.properties).map(([name, field]) => [name, closed(field)]);
  return { ...json, properties: Object.fromEntries(properties), additionalProperties: false };
}

/** The value with its defaults filled in. It checks types, `required`, `enum`, `minimum` and `maximum`. */
export function checked(value: Json, json: JsonMap, path = ""): Json {
  // The value may be a password, so no message quotes it.
  const problem = problemWith(value, json);
  if (problem) throw new RetryError(path ? `${path.slice(1)}: ${problem}` : problem);
  if (Array.isArray(value)) return value.map((item, at) => checked(item, json.items ?? {}, `${path}[${at}]`));
  if (!isMap(value)) return value;
  const defaults = Object.entries<JsonMap>(json.properties ?? {}).filter(([, field]) => "default" in field);
  const members = { ...Object.fromEntries(defaults.map(([name, field]) => [name, field.default])), ...value };
  const schemaOf = (name: string) => member(json.properties, name) ?? (json.additionalProperties || {});
  return Object.fromEntries(
    Object.entries(members).map(([name, field]) => [name, checked(field, schemaOf(name), `${path}.${name}`)]),
  );
}

function problemWith(value: Json, json: JsonMap): string | undefined {
  const actual = typeOf(value);
  const fits = !json.type || json.type === actual || (json.type === "number" && actual === "integer");
  if (!fits) return `it must be of type ${json.type}, not ${actual}`;
  if (json.enum && !json.enum.includes(value)) return `it must be one of ${json.enum.join(", ")}`;
  if (value < json.minimum) return `it must be ${json.minimum} or more`;
  if (value > json.maximum) return `it must be ${json.maximum} or less`;
  const missing = json.required?.find((name: string) => !Object.hasOwn(value, name));
  return missing && `${missing} is missing`;
}

function typeOf(value: Json): string {
  if (Number.isInteger(value) || typeof value === "bigint") return "integer";
  if (Array.isArray(value)) return "array";
  return value === null ? "null" : typeof value;
}
