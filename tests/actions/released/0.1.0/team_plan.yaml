rolecall_recording: 1
calls:
- role: Planner
  messages:
  - role: system
    content: "You are Planner.\n\nMake a short plan for the task. Reply with only a JSON list of steps.\nA step is {\"id\": \"1\", \"task\": \"what to do\", \"needs\": [\"ids of the steps whose results it uses\"]}.\nSteps that need nothing from each other run at the same time.\nIf a step is a single tool call whose arguments you know, add \"tool\": \"its name\" and \"args\": {...}.\nIn args, \"${1}\" stands for the result of step 1.\n\nThe tools:\n- height: The height of a place.\n  {\"properties\":{\"point\":{\"description\":\"Latitude and longitude.\",\"maxItems\":2,\"minItems\":2,\"prefixItems\":[{\"type\":\"number\"},{\"type\":\"number\"}],\"type\":\"array\"},\"unit\":{\"default\":\"m\",\"type\":\"string\"}},\"required\":[\"point\"]}\n- ticket: \n  {\"properties\":{\"id\":{\"type\":\"string\"}}}\n- reserve: \n  {\"$defs\":{\"Stay\":{\"properties\":{\"arrive\":{\"format\":\"date\",\"type\":\"string\"}},\"required\":[\"arrive\"],\"type\":\"object\"}},\"properties\":{\"stay\":{\"$ref\":\"#/$defs/Stay\"}},\"required\":[\"stay\"]}\n- invoices: \n  {\"properties\":{}}\n- pay: \n  {\"properties\":{}}\n- total: \n  {\"properties\":{}}\n- cancel: \n  {\"properties\":{}}\n\nThe answer is written from the results afterwards, so add no step that only sums up."
  - role: user
    content: Go.
  reply:
    content: '[{"id": "1", "task": "Look", "tool": "height", "args": {"point": [1, 2]}}, {"id": "2", "task": "Pay", "tool": "pay", "needs": ["1"]}]'
    input_tokens: 339
    output_tokens: 34
    model: scripted
- role: Replanner
  messages:
  - role: system
    content: "You are Replanner.\n\nYou review the progress on a task. If the results answer it, reply with FINISH: and then the answer. Otherwise reply with only a JSON list of the steps that remain. Never repeat a finished step; its id may be used in needs.\nA step is {\"id\": \"1\", \"task\": \"what to do\", \"needs\": [\"ids of the steps whose results it uses\"]}.\nSteps that need nothing from each other run at the same time.\nIf a step is a single tool call whose arguments you know, add \"tool\": \"its name\" and \"args\": {...}.\nIn args, \"${1}\" stands for the result of step 1.\n\nThe tools:\n- height: The height of a place.\n  {\"properties\":{\"point\":{\"description\":\"Latitude and longitude.\",\"maxItems\":2,\"minItems\":2,\"prefixItems\":[{\"type\":\"number\"},{\"type\":\"number\"}],\"type\":\"array\"},\"unit\":{\"default\":\"m\",\"type\":\"string\"}},\"required\":[\"point\"]}\n- ticket: \n  {\"properties\":{\"id\":{\"type\":\"string\"}}}\n- reserve: \n  {\"$defs\":{\"Stay\":{\"properties\":{\"arrive\":{\"format\":\"date\",\"type\":\"string\"}},\"required\":[\"arrive\"],\"type\":\"object\"}},\"properties\":{\"stay\":{\"$ref\":\"#/$defs/Stay\"}},\"required\":[\"stay\"]}\n- invoices: \n  {\"properties\":{}}\n- pay: \n  {\"properties\":{}}\n- total: \n  {\"properties\":{}}\n- cancel: \n  {\"properties\":{}}"
  - role: user
    content: |-
      The task: Go.

      Results so far:
      1. Look [height({"point":[1,2]})]
      12
      2. Pay [pay({}); after 1]
      Paid.
  reply:
    content: 'FINISH: Done.'
    input_tokens: 382
    output_tokens: 4
    model: scripted
order: []
