# An order is invoiced, signed off, paid and shipped, over some weeks. It calls no model. From this folder:
#
#   rolecall run invoice.yaml '{"customer": "Acme", "amount": 1200}'
#   rolecall resume last --approve QUESTION
#   rolecall signal last paid '{"amount": 1200}'
#   rolecall resume --due     # from cron, for the deadlines and the timer
version: 2
name: invoice
steps:
  - id: book
    tool: ledger:book
    args: {customer: "${input.customer}", amount: "${input.amount}"}
    undo: ledger:void

  - id: manager
    approve: "Send invoice ${book} to ${input.customer}, for ${input.amount}?"
    timeout: 2d
  - id: director
    approve: "Nobody has answered for two days. Send invoice ${book}?"
    when: manager.timed_out

  - id: send
    tool: ledger:send
    args: {invoice: "${book}"}
    when: manager.approved or director.approved
  - id: refused
    fail: "The invoice was not signed off. ${manager.reason}${director.reason}"
    when: not (manager.approved or director.approved)

  # If nothing is paid in time, the SOP fails, and so the booking is undone.
  - id: payment
    wait: paid
    output: {amount: float}
    timeout: 30d
    needs: [send, refused]
  - {id: clearing, sleep: 3d, needs: [payment]}
  - id: ship
    tool: ledger:ship
    args: {invoice: "${book}", paid: "${payment.amount}"}
    needs: [clearing]
