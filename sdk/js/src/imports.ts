// The contract's interfaces. They exist only in a component, so other modules import just their types.

export * as cache from "bulkhead:controller/cache@0.1.1";
export * as client from "bulkhead:controller/client@0.1.1";
export * as clock from "bulkhead:controller/clock@0.1.1";
export * as clusters from "bulkhead:controller/clusters@0.1.1";
export * as config from "bulkhead:controller/config@0.1.1";
export * as discovery from "bulkhead:controller/discovery@0.1.1";
export * as events from "bulkhead:controller/events@0.1.1";
export * as http from "bulkhead:controller/http@0.1.1";
export * as log from "bulkhead:controller/log@0.1.1";
export * as manifest from "bulkhead:controller/manifest@0.1.1";
export * as metrics from "bulkhead:controller/metrics@0.1.1";
export * as oci from "bulkhead:controller/oci@0.1.1";
export * as queue from "bulkhead:controller/queue@0.1.1";
export * as random from "bulkhead:controller/random@0.1.1";
export type * as reviews from "bulkhead:controller/reviews@0.1.1";
export type * as run from "bulkhead:controller/run@0.1.1";
export * as store from "bulkhead:controller/store@0.1.1";
export type * as types from "bulkhead:controller/types@0.1.1";
export * as verbosity from "bulkhead:controller/verbosity@0.1.1";
export * as watches from "bulkhead:controller/watches@0.1.1";
export * as webhooks from "bulkhead:controller/webhooks@0.1.1";
