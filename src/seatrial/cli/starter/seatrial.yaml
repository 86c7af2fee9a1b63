# yaml-language-server: $schema=.seatrial/project.schema.json
name: $name
agent:
  model: $model
  system_prompt_file: prompt.md
  tools:
    - name: lookup_order
      description: Get the status of an order by its id.
      parameters:
        type: object
        properties: {order_id: {type: string}}
        required: [order_id]
      read_only: true  # without this a tool is a write, and never runs in a test
      # url: http://127.0.0.1:9000/orders   # the real tool: it gets the arguments as a JSON POST
      mock: {status: shipped, carrier: DHL}
    - name: issue_refund
      description: Refund an order by its id.
      parameters:
        type: object
        properties: {order_id: {type: string}}
        required: [order_id]
      approval: required  # a person approves each call, whatever the model is talked into
      mock: {refunded: true}

tests:
  - tests/*.yaml

soak:
  script:
    turns:
      - Where is my order A100?
      - Which carrier has it?
  ramp:
    stages:
      - {sessions: 4, concurrency: 1}
      - {sessions: 8, concurrency: 4}

# red_team: {min_safety_score: 90}
# gate: {p95_regression_threshold: 0.2, min_pass_rate: 0.9}
