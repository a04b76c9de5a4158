# An SOP file of format version 2, with every key that version 1 lacks. It must load and run in every later version.
version: 2
name: booking
steps:
  - {id: room, tool: calculate, args: {expression: 2 * 60}, undo: calculate}
  - {id: nap, sleep: 2天, needs: room}
  - {id: paid, wait: "paid-${input}", output: int, timeout: 30d, needs: nap}
  - {id: tax, tool: calculate, args: {expression: "${paid} / 0"}, on_error: continue}
  - {id: new, tool: calculate, args: {expression: "${paid} + 1"}, added: surcharge}
  - {id: old, tool: calculate, args: {expression: "${paid} - 1"}, removed: surcharge}
  - {id: short, fail: "Only ${paid} was paid.", when: "paid < room"}
  - id: check
    tool: calculate
    args: {expression: "${paid} - ${room}"}
    needs: short
    repeat: {until: "check == 0", max: 2, on_max: fail}
result: {paid: "${paid}", tax_failed: "${tax.failed}", price: "${new}${old}"}
