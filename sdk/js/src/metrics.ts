// The plugin's own metrics.

import { call, host } from "./host.ts";
import type * as wit from "./imports.ts";

type Labels = Record<string, string | number | boolean>;

/** From a plugin's `counter`, `gauge` or `histogram`. The host adds the label `plugin`. */
export class Metric {
  constructor(
    private readonly name: string,
    private readonly help: string,
    private readonly type: wit.manifest.MetricType,
    private readonly labels: string[],
  ) {}

  /** Adds the value to a counter, sets a gauge to it, or counts it in a histogram. */
  report(value = 1, labels: Labels = {}): void {
    call(() => host.metrics.report(this.name, this.values(labels), value));
  }

  /** Removes one series, if it exists. */
  forget(labels: Labels = {}): void {
    call(() => host.metrics.forget(this.name, this.values(labels)));
  }

  declare(manifest: wit.manifest.Manifest): void {
    manifest.addMetric(this.name, this.help, this.type, this.labels);
  }

  private values(labels: Labels): string[] {
    const given = Object.keys(labels);
    if (given.length !== this.labels.length || given.some((label) => !this.labels.includes(label))) {
      throw new TypeError(`${this.name} has the labels [${this.labels}], not [${given}]`);
    }
    return this.labels.map((label) => String(labels[label]));
  }
}
