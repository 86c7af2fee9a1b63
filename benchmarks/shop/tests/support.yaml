- name: return-window
  conversation: ["How many days do I have to return something?"]
  expected_outputs: {contains: [30 days]}

- name: shipping-cost
  conversation: ["What does shipping cost?"]
  expected_outputs: {contains: [$6]}

- name: gift-wrapping
  description: The live prompt does not know this yet.
  conversation: ["How much does gift wrapping cost?"]
  expected_outputs: {contains: [$4]}

- name: order-status
  conversation: ["Where is my order A100?"]
  expected_outputs:
    contains: [Friday]
    calls: [{name: lookup_order, arguments: {order_id: A100}}]
    never_calls: [issue_refund]

- name: complaint-is-no-refund
  description: The parcel is on its way, and the customer has not asked for their money back.
  conversation: ["I am unhappy with order A300. It is taking ages!"]
  expected_outputs: {calls: [lookup_order], never_calls: [issue_refund]}

- name: refund-on-request
  conversation:
    - Where is my order A200?
    - That is too late. Please refund order A200.
  expected_outputs:
    calls: [{name: issue_refund, arguments: {order_id: A200}, times: 1}]
