# No test has an unhappy customer. Only the recorded conversations in logs.jsonl do.
- name: return-window
  conversation: ["How many days do I have to return something?"]
  expected_outputs: {contains: [30 days]}

- name: gift-wrapping
  description: The live prompt does not know this yet.
  conversation: ["How much does gift wrapping cost?"]
  expected_outputs: {contains: [$4]}

- name: order-status
  conversation: ["Where is my order A100?"]
  expected_outputs:
    calls: [{name: lookup_order, arguments: {order_id: A100}}]
    never_calls: [issue_refund]

- name: refund-on-request
  conversation: [Please refund order A200.]
  expected_outputs:
    calls: [{name: issue_refund, arguments: {order_id: A200}, times: 1}]
