// The host provides these.
export default { external: [/^bulkhead:/] };
