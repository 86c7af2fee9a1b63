// Records what the real `ai` package sends, on a mock model: its server's streams and its own client's requests.
// The .jsonl files are from 5.0.299, 6.0.347 and 7.1.21. To record them again, with Node 22:
//   npm install zod ai5@npm:ai@5 ai6@npm:ai@6 ai7@npm:ai@7 && node record.mjs ai7
// `node record.mjs ai7 serve` prints the server's address and keeps it running.
import { createServer } from "node:http";
import { writeFileSync } from "node:fs";
import { z } from "zod";
const pkg = process.argv[2];
const ai = await import(pkg);
const major = { ai5: 5, ai6: 6, ai7: 7 }[pkg];
const usage = (i, o, c = 0) =>
  major == 5
    ? { inputTokens: i, outputTokens: o, totalTokens: i + o, cachedInputTokens: c }
    : {
        inputTokens: { total: i, noCache: i - c, cacheRead: c, cacheWrite: 0 },
        outputTokens: { total: o, text: o, reasoning: 0 },
      };
const fin = (r, u = usage(100, 10)) => ({
  type: "finish",
  finishReason: major == 5 ? r : { unified: r, raw: r },
  usage: u,
});
const text = (...p) => [
  { type: "text-start", id: "t" },
  ...p.map((delta) => ({ type: "text-delta", id: "t", delta })),
  { type: "text-end", id: "t" },
];
const call = (toolName, input, more = {}) => [
  { type: "tool-input-start", id: "c1", toolName },
  { type: "tool-input-delta", id: "c1", delta: input },
  { type: "tool-input-end", id: "c1" },
  { type: "tool-call", toolCallId: "c1", toolName, input, ...more },
];
const A1 = '{"order_id":"A1"}';
function script(prompt) {
  const user = prompt.findLast((m) => m.role == "user").content[0].text,
    after = prompt.at(-1).role == "tool";
  const system = prompt
    .filter((m) => m.role == "system")
    .map((m) => m.content)
    .join("\n");
  if (after) return [...text("It is ", "done."), fin("stop", usage(200, 20, 50))];
  return (
    {
      tool: [
        { type: "reasoning-start", id: "r" },
        { type: "reasoning-delta", id: "r", delta: "A refund is due." },
        { type: "reasoning-end", id: "r", providerMetadata: { anthropic: { signature: "sig-r" } } },
        ...text("One moment."),
        ...call("issue_refund", A1, { providerMetadata: { google: { thoughtSignature: "sig-c" } } }),
        fin("tool-calls"),
      ],
      client_tool: [...call("ask_client", A1), fin("tool-calls")],
      tool_throws: [...call("broken", A1), fin("tool-calls")],
      bad_input: [...call("issue_refund", '{"order":1}'), fin("tool-calls")],
      approval: [...call("guarded", A1), fin("tool-calls")],
      error: [...text("Your code is ").slice(0, 2), { type: "error", error: new Error("overloaded") }],
      broken_call: [...call("issue_refund", '{"order_id":"A').slice(0, 2), fin("length")],
      length: [...text("Your order"), fin("length")],
      filter: [...text("Your order"), fin("content-filter")],
      no_finish: text("Your order"),
      system: [...text(system), fin("stop")],
    }[user] ?? [...text("Hel", "lo."), fin("stop")]
  );
}
const model = {
  specificationVersion: { 5: "v2", 6: "v3", 7: "v4" }[major],
  provider: "mock",
  modelId: "mock",
  supportedUrls: {},
  doStream: async ({ prompt }) => {
    return {
      stream: ai.simulateReadableStream({ chunks: script(prompt), initialDelayInMs: null, chunkDelayInMs: null }),
    };
  },
};
const inputSchema = z.object({ order_id: z.string() });
const tools = {
  issue_refund: ai.tool({ inputSchema, execute: async () => ({ refunded: true }) }),
  ask_client: ai.tool({ inputSchema }),
  broken: ai.tool({
    inputSchema,
    execute: async () => {
      throw new Error("the shop is down");
    },
  }),
  guarded: ai.tool({ inputSchema, needsApproval: true, execute: async () => "ran" }),
};
const server = createServer(async (req, res) => {
  let raw = "";
  for await (const c of req) raw += c;
  const body = JSON.parse(raw);
  try {
    const messages = await ai.validateUIMessages({ messages: body.messages });
    const result = ai.streamText({
      model,
      system: "Shop." + (body.planted ?? ""),
      messages: await ai.convertToModelMessages(messages),
      tools,
      stopWhen: ai.stepCountIs(5),
      onError() {},
      allowSystemInMessages: req.url == "/system" || undefined,
    });
    result.pipeUIMessageStreamToResponse(
      res,
      req.url == "/plain"
        ? {}
        : { messageMetadata: ({ part }) => (part.type == "finish" ? { usage: part.totalUsage } : undefined) },
    );
  } catch (e) {
    res.statusCode = 500;
    res.end(String(e));
  }
});
await new Promise((r) => server.listen(0, "127.0.0.1", r));
const url = `http://127.0.0.1:${server.address().port}`;
if (process.argv[3] == "serve") console.log(url);
else {
  const out = {};
  class Chat extends ai.AbstractChat {}
  for (const name of [
    "hello",
    "plain",
    "tool",
    "client_tool",
    "tool_throws",
    "bad_input",
    "approval",
    "error",
    "broken_call",
    "length",
    "filter",
    "no_finish",
  ]) {
    if (major < 7 && !["tool", "length", "error", "bad_input", "no_finish"].includes(name)) continue;
    const log = (out[name] = []);
    let n = 0;
    const state = {
      status: "ready",
      messages: [],
      pushMessage(m) {
        this.messages = [...this.messages, m];
      },
      popMessage() {
        this.messages.pop();
      },
      replaceMessage(i, m) {
        this.messages[i] = m;
      },
      snapshot: structuredClone.bind(globalThis),
    };
    const chat = new Chat({
      id: "chat",
      generateId: () => `m${n++}`,
      state,
      transport: new ai.DefaultChatTransport({
        api: url + "/" + name,
        fetch: async (u, o) => {
          const r = await fetch(u, o),
            t = await r.text();
          log.push({ request: JSON.parse(o.body), stream: t });
          return new Response(t, r);
        },
      }),
    });
    await chat.sendMessage({ text: name });
    if (name == "client_tool") {
      await chat.addToolOutput({ tool: "ask_client", toolCallId: "c1", output: { ok: true } });
      await chat.sendMessage();
    }
    if (["tool", "client_tool", "tool_throws", "bad_input"].includes(name)) await chat.sendMessage({ text: "thanks" });
  }
  const lines = Object.entries(out).flatMap(([name, log]) =>
    log.map((each) => JSON.stringify({ name, ...each }) + "\n"),
  );
  writeFileSync(`${major}.jsonl`, lines.join(""));
  server.close();
  server.closeAllConnections();
}
