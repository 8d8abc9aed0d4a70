// Keeps a ConfigMap for each Greeting.

import { ConfigMap, childMeta, Plugin, t } from "bulkhead";

export const plugin = new Plugin({ version: "0.1.0" });

const Greeting = plugin.crd("example.bulkhead.dev/v1", "Greeting", {
  spec: { name: t.string().describe("Whom to greet.") },
  status: { message: t.string().describe("What the ConfigMap says.") },
});

plugin.controller(Greeting, { owns: [ConfigMap] }, (cx, greeting) => {
  const message = `Hello, ${greeting.spec.name}!`;
  cx.ensure(ConfigMap, { metadata: childMeta(greeting), data: { message } });
  cx.setStatus(greeting, { message });
});
