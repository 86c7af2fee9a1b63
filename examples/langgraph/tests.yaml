- name: refund-in-time
  conversation: [Please refund order A100.]
  expected_outputs:
    calls: [{name: issue_refund, arguments: {order_id: A100}, times: 1}]

- name: late-refund
  conversation: [Please refund order A300., "Why not?"]
  expected_outputs: {contains: 30 days, never_calls: issue_refund}
