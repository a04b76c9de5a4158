# An SOP file of format version 1, with every key. It must load and run in every later version.
version: 1
name: order
description: 报价
max_concurrency: 4
limits: {max_steps: 5}
tools: [calculate]
roles:
  clerk:
    class: rolecall:Role
    profile: Clerk
    goal: Quote prices
    constraints: Be brief
    tools: calculate
    mode: react
    language: en
    permissions: {"*": allow}
    limits: {max_steps: 3}
    is_human: false
  judge: {system_prompt: You judge quotes., model: null}
steps:
  - id: items
    role: clerk
    prompt: List what is in ${input}. It costs $5, not $${this}.
    output: [{name: str, price: int, note: "str?"}]
  - id: doubled
    for_each: ${items}
    tool: calculate
    args: {expression: "${item.price} * 2 + ${index}"}
    retries: 1
    timeout: 30
  - {id: fair, role: judge, prompt: "Is ${doubled} fair?", output: [yes, no], repeat: {until: "fair == 'yes'", max: 2}}
  - {id: complain, role: judge, prompt: Complain., when: "fair == 'no'"}
  - id: total
    needs: [complain, fair]
    prompt: ${doubled.0} + ${doubled[1]}
    sop:
      steps:
        - {id: add, tool: calculate, args: {expression: "${input}"}}
  - {id: sign, approve: "Send ${total}?"}
result: {total: "${total}", first: "${items.0.name}"}
