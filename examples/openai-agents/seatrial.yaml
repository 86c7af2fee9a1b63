name: support
agent:
  python: agent:reply
  side_effects: sandboxed
tests: tests.yaml
