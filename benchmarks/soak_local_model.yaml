# seatrial soak -c benchmarks/soak_local_model.yaml
name: local-soak
agent:
  model: local/ibm-granite/granite-4.0-350m
  system_prompt: You help customers of a shop. Answer in one short sentence.
  temperature: 0
  max_tokens: 120
soak:
  script:
    turns:
      - I want to change the delivery address of order ORDER.
      - It is now 17 Riverside Walk. Can you confirm?
      - Which order did I ask about?
    vary: [{replace: ORDER, generate: session_code}]
  ramp:
    stages:
      - {sessions: 8, concurrency: 1}
      - {sessions: 8, concurrency: 2}
      - {sessions: 8, concurrency: 4}
  barge_in_threshold_ms: 2500
