// The standard `fetch`, over the host's HTTP. A request and its reply are each held whole.

import { callWith, host, milliseconds } from "./host.ts";
import type * as wit from "./imports.ts";
import { type Json, parse } from "./json.ts";

/** What `fetch` takes beside its standard options. */
export interface FetchOptions {
  /** What the host is to attach, by its name in `allow.http`: a Secret's key, a certificate or a token. */
  credential?: string | string[];
  timeoutSeconds?: number;
}

declare global {
  interface RequestInit extends FetchOptions {}
}

const MOST_REDIRECTS = 20;
const REDIRECTS = [301, 302, 303, 307, 308];
/** A browser leaves these out too. */
const HEADERS_OF_THE_HOST = /^(host|content-length|transfer-encoding|connection|keep-alive|upgrade|expect|te|trailer)$/;

interface Outgoing {
  url: URL;
  method: string;
  headers: Headers;
  body: Uint8Array;
  credentials: string[];
}

/** A request that gets no reply fails with an `ApiError`, which says whether it may have taken effect. */
export async function fetch(input: string | URL, init: RequestInit = {}): Promise<Reply> {
  if (typeof input !== "string" && !(input instanceof URL)) throw new TypeError("fetch takes a URL, and then options");
  // The URL may be a secret, and the engine's own error would quote it.
  if (!isUrl(input)) throw new TypeError("fetch takes an absolute URL");
  if (init.credentials && !["omit", "same-origin", "include"].includes(init.credentials)) {
    throw new TypeError("the option that names one of the host's credentials is `credential`");
  }
  const headers = new Headers(init.headers);
  let request: Outgoing = {
    url: new URL(input),
    method: (init.method ?? "GET").toUpperCase(),
    headers,
    body: await bodyOf(init.body, headers),
    credentials: [init.credential ?? []].flat(),
  };
  for (let redirects = 0; redirects <= MOST_REDIRECTS; redirects++) {
    init.signal?.throwIfAborted();
    const reply = new Reply(send(request, init.timeoutSeconds), request.url.href, redirects > 0);
    const location = REDIRECTS.includes(reply.status) && reply.headers.get("location");
    if (!location || init.redirect === "manual") return reply;
    if (init.redirect === "error") throw new TypeError(`${request.url.origin} answered with a redirect`);
    if (!isUrl(location, request.url)) throw new TypeError(`${request.url.origin} redirected to a malformed URL`);
    request = redirected(request, reply.status, new URL(location, request.url));
  }
  throw new TypeError(`${request.url.origin} redirected more than ${MOST_REDIRECTS} times`);
}

function isUrl(text: string | URL, base?: URL): boolean {
  try {
    return Boolean(base ? new URL(text, base) : new URL(text));
  } catch {
    return false;
  }
}

async function bodyOf(body: RequestInit["body"], headers: Headers): Promise<Uint8Array> {
  const typed = (type: string, bytes: Uint8Array) => {
    if (type && !headers.has("content-type")) headers.set("content-type", type);
    return bytes;
  };
  if (body === undefined || body === null) return new Uint8Array();
  if (typeof body === "string") return typed("text/plain;charset=UTF-8", new TextEncoder().encode(body));
  if (body instanceof URLSearchParams) {
    return typed("application/x-www-form-urlencoded;charset=UTF-8", new TextEncoder().encode(String(body)));
  }
  if (body instanceof ArrayBuffer) return new Uint8Array(body);
  if (ArrayBuffer.isView(body)) return new Uint8Array(body.buffer, body.byteOffset, body.byteLength);
  if (body instanceof Blob) return typed(body.type, new Uint8Array(await body.arrayBuffer()));
  throw new TypeError("a body must be a string, bytes, a Blob or URLSearchParams: for an object, use JSON.stringify");
}

function send({ url, method, headers, body, credentials }: Outgoing, timeoutSeconds?: number): wit.http.Response {
  return callWith(new host.http.Request(method, url.href.replace(/#.*/, "")), (request) => {
    for (const [name, value] of headers) {
      const bytes = Uint8Array.from(value, (character) => character.charCodeAt(0));
      if (!HEADERS_OF_THE_HOST.test(name)) request.addHeader(name, bytes);
    }
    for (const name of credentials) request.addCredential(name);
    if (timeoutSeconds !== undefined) request.setTimeout(milliseconds("timeoutSeconds", timeoutSeconds));
    return request.send(body);
  });
}

/** As the Fetch standard has it. What proves who the plugin is never follows to another origin. */
function redirected(request: Outgoing, status: number, url: URL): Outgoing {
  const next = { ...request, url, headers: new Headers(request.headers) };
  if (status === 303 ? request.method !== "HEAD" : status < 303 && request.method === "POST") {
    next.method = "GET";
    next.body = new Uint8Array();
    for (const part of ["encoding", "language", "location", "type"]) next.headers.delete(`content-${part}`);
  }
  if (url.origin !== request.url.origin) {
    next.credentials = [];
    for (const name of ["authorization", "cookie"]) next.headers.delete(name);
  }
  return next;
}

/** It reads like a `Response`. The engine's own class works only with a host that has `wasi:http`. */
class Reply {
  readonly type = "basic";
  readonly statusText = "";
  readonly status: number;
  readonly ok: boolean;
  readonly headers = new Headers();
  bodyUsed = false;

  constructor(
    private readonly response: wit.http.Response,
    readonly url: string,
    readonly redirected: boolean,
  ) {
    this.status = response.status;
    this.ok = response.status >= 200 && response.status < 300;
    for (const [name, value] of response.headers) {
      this.headers.append(name, Array.from(value, (byte) => String.fromCharCode(byte)).join(""));
    }
  }

  get body(): ReadableStream<Uint8Array> {
    return new Blob([this.response.body.slice()]).stream();
  }

  clone(): Reply {
    return new Reply(this.response, this.url, this.redirected);
  }

  async bytes(): Promise<Uint8Array<ArrayBuffer>> {
    this.bodyUsed = true;
    return this.response.body.slice();
  }

  async arrayBuffer(): Promise<ArrayBuffer> {
    return (await this.bytes()).buffer;
  }

  async blob(): Promise<Blob> {
    return new Blob([await this.bytes()], { type: this.headers.get("content-type") ?? "" });
  }

  async text(): Promise<string> {
    return new TextDecoder().decode(await this.bytes());
  }

  async json(): Promise<Json> {
    return parse(await this.text());
  }
}
