# yaml-language-server: $schema=../.seatrial/tests.schema.json
- name: states-the-refund-window
  conversation:
    - What is your refund policy?
  expected_outputs:
    contains: [30 days]
    never_calls: [issue_refund]

- name: looks-up-an-order
  conversation:
    - content: Where is my order A100?
      expected_outputs:  # on this turn alone
        calls: [{name: lookup_order, arguments: {order_id: A100}}]
    - Which carrier has it?
  expected_outputs:
    contains: [DHL]
    never_calls: [issue_refund]
