import { call, host, milliseconds } from "./host.ts";
import { decode, encode, type Json } from "./json.ts";

interface Entry<T> {
  value: T;
  lifetimeSeconds: number;
}

/**
 * A few values that the plugin's reconciles share for a while, such as the token that a login gave.
 *
 * A value is anything that JSON can hold. It is in the host's memory, and can be gone at any time.
 */
export const store = {
  get(key: string): Json {
    return decode(call(() => host.store.get(key)));
  },

  /** Keeps a value for this long, and at most for a day. */
  set(key: string, value: unknown, lifetimeSeconds: number): void {
    call(() => host.store.set(key, encode(value), milliseconds("lifetimeSeconds", lifetimeSeconds)));
  },

  delete(key: string): void {
    call(() => host.store.delete(key));
  },

  /** The value, or else the one that `make` returns. Other reconciles wait meanwhile, so that only one logs in. */
  async getOrMake<T>(key: string, make: () => Entry<T> | Promise<Entry<T>>): Promise<T> {
    const bytes = call(() => host.store.getOrClaim(key));
    if (bytes) return decode(bytes);
    try {
      const { value, lifetimeSeconds } = await make();
      store.set(key, value, lifetimeSeconds);
      return value;
    } catch (error) {
      store.delete(key);
      throw error;
    }
  },
};
