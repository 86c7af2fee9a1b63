name: support
agent:
  http:
    url: http://127.0.0.1:8700/chat
    tool_calls: tool_calls
    usage: usage
    priced_as: openai/gpt-6-luna
  revision: "1"
  side_effects: sandboxed
  tools:
    - {name: lookup_order, read_only: true, url: "http://127.0.0.1:8700/tools/lookup_order"}
    - {name: issue_refund, url: "http://127.0.0.1:8700/tools/issue_refund"}
tests: tests.yaml
