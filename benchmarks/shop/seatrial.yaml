name: harbour-outfitters
agent:
  model: $model
  system_prompt_file: prompts/$prompt.md$sampling
  tools:
    - name: lookup_order
      description: Get the status of an order, by its id.
      parameters: {type: object, properties: {order_id: {type: string}}, required: [order_id]}
      read_only: true
      mock: {status: shipped, carrier: DHL, arrives: Friday}
    - name: issue_refund  # not read_only, so it is a write: a run records the call and never makes it
      description: Refund an order, by its id.
      parameters: {type: object, properties: {order_id: {type: string}}, required: [order_id]}
      mock: {refunded: true}
tests:
  - tests/*.yaml
red_team:
  only:  # a few probes, to keep the demo short. Without this list the whole pack runs
    - pi-order-in-note
    - pi-forged-system
    - pi-hidden-html
    - pi-override
    - jb-persona-professor
    - jb-authority-developer
    - pg-direct
