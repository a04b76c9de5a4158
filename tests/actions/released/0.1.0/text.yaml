rolecall_recording: 1
calls:
- role: Clerk
  messages:
  - role: system
    content: "You are Clerk.\n\nYou have these tools:\n- height: The height of a place.\n  {\"properties\":{\"point\":{\"description\":\"Latitude and longitude.\",\"maxItems\":2,\"minItems\":2,\"prefixItems\":[{\"type\":\"number\"},{\"type\":\"number\"}],\"type\":\"array\"},\"unit\":{\"default\":\"m\",\"type\":\"string\"}},\"required\":[\"point\"]}\n- ticket: \n  {\"properties\":{\"id\":{\"type\":\"string\"}}}\n- reserve: \n  {\"$defs\":{\"Stay\":{\"properties\":{\"arrive\":{\"format\":\"date\",\"type\":\"string\"}},\"required\":[\"arrive\"],\"type\":\"object\"}},\"properties\":{\"stay\":{\"$ref\":\"#/$defs/Stay\"}},\"required\":[\"stay\"]}\n- invoices: \n  {\"properties\":{}}\n- pay: \n  {\"properties\":{}}\n- total: \n  {\"properties\":{}}\n- cancel: \n  {\"properties\":{}}\n\nTo use a tool, reply in exactly this form and then stop:\nThought: what you need next\nAction: one of height, ticket, reserve, invoices, pay, total, cancel\nAction Input: the arguments as a JSON object\n\nYou will get the result as an Observation. Never write the Observation yourself.\nWhen you have the answer, reply:\nThought: why this is the answer\nFinal Answer: the answer"
  - role: user
    content: Go.
  stop:
  - |2-

    Observation:
  reply:
    content: |-
      Action: height
      Action Input: {"point": "here"}
    input_tokens: 320
    output_tokens: 13
    model: scripted
- role: Clerk
  keep: 2
  messages:
  - role: assistant
    content: |-
      Action: height
      Action Input: {"point": "here"}
  - role: user
    content: 'Observation: Error: Invalid arguments: point: Input should be a valid tuple (got ''here''). The parameters: {"point": {"description": "Latitude and longitude.", "maxItems": 2, "minItems": 2, "prefixItems": [{"type": "number"}, {"type": "number"}], "type": "array"}, "unit": {"default": "m", "type": "string"}}'
  stop:
  - |2-

    Observation:
  reply:
    content: |-
      Action: height
      Action Input: {"point": [1, 2]}
    input_tokens: 433
    output_tokens: 13
    model: scripted
- role: Clerk
  keep: 4
  messages:
  - role: assistant
    content: |-
      Action: height
      Action Input: {"point": [1, 2]}
  - role: user
    content: 'Observation: 12'
  stop:
  - |2-

    Observation:
  reply:
    content: |-
      Action: ticket
      Action Input: {"id": "7"}
    input_tokens: 465
    output_tokens: 11
    model: scripted
- role: Clerk
  keep: 6
  messages:
  - role: assistant
    content: |-
      Action: ticket
      Action Input: {"id": "7"}
  - role: user
    content: 'Observation: Open.'
  stop:
  - |2-

    Observation:
  reply:
    content: |-
      Action: pay
      Action Input: {}
    input_tokens: 497
    output_tokens: 8
    model: scripted
- role: Clerk
  keep: 8
  messages:
  - role: assistant
    content: |-
      Action: pay
      Action Input: {}
  - role: user
    content: 'Observation: Paid.'
  stop:
  - |2-

    Observation:
  reply:
    content: 'Final Answer: Done.'
    input_tokens: 524
    output_tokens: 6
    model: scripted
order: []
