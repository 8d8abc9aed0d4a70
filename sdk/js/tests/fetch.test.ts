import assert from "node:assert/strict";
import { test } from "node:test";
import { fetch } from "../src/fetch.ts";
import { host } from "../src/index.ts";
import type { Json } from "../src/json.ts";
import { fakeResource } from "./fake.ts";

const bytes = (text: string) => new TextEncoder().encode(text);
const redirect = (status: number, location: string) => ({
  status,
  headers: [["location", bytes(location)]],
  body: bytes(""),
});

/** Gives the replies in turn. The result has a line for each request that was sent. */
function serve(...replies: Json[]): () => string[] {
  const { Resource, calls } = fakeResource({ send: () => replies.shift() });
  Object.assign(host, { http: { Request: Resource } });
  const word = (value: Json) => (value instanceof Uint8Array ? new TextDecoder().decode(value) : value);
  const words = () => calls.map(([name, ...args]) => (name === "new" ? "\n" : "") + args.map(word).join(" "));
  return () => words().join(" ").trim().split(/ *\n/);
}

test("a redirect is followed, and no credential goes to another origin", async () => {
  const done = { status: 200, headers: [], body: bytes('{"id":9007199254740993}') };
  const sent = serve(redirect(307, "/moved"), redirect(302, "https://b.example/"), done);
  const headers = { Authorization: "mine", "Content-Length": "2", "Content-Type": "a/b" };
  const reply = await fetch("https://a.example/#part", { method: "post", body: "hi", headers, credential: "token" });
  assert.deepEqual(sent(), [
    "POST https://a.example/ authorization mine content-type a/b token hi",
    "POST https://a.example/moved authorization mine content-type a/b token hi",
    "GET https://b.example/",
  ]);
  assert.deepEqual([reply.ok, reply.redirected, await reply.json()], [true, true, { id: 9007199254740993n }]);
});

test("a redirect can be left alone or refused, and a loop of them ends", async () => {
  serve(...Array(30).fill(redirect(301, "/")));
  assert.equal((await fetch("https://a.example", { redirect: "manual" })).status, 301);
  await assert.rejects(fetch("https://a.example", { redirect: "error" }), /answered with a redirect/);
  await assert.rejects(fetch("https://a.example"), /more than 20 times/);
});

test("a mistake is refused before anything is sent, and the URL is not quoted", async () => {
  const sent = serve();
  await assert.rejects(fetch("hooks/secret"), { message: "fetch takes an absolute URL" });
  await assert.rejects(fetch("https://a.example", { credentials: "token" as Json }), /is `credential`/);
  await assert.rejects(fetch("https://a.example", { body: {} as Json }), /use JSON.stringify/);
  assert.deepEqual(sent(), [""]);
});
