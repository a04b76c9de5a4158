rolecall_recording: 1
calls:
- role: Clerk
  messages:
  - role: system
    content: You are Clerk.
  - role: user
    content: Add a kettle.
  tools:
  - type: function
    function:
      name: add
      description: ''
      parameters:
        type: object
        properties: {}
        additionalProperties: true
  - type: function
    function:
      name: checkout
      description: ''
      parameters:
        type: object
        properties: {}
        additionalProperties: true
  - type: function
    function:
      name: die
      description: ''
      parameters:
        type: object
        properties: {}
        additionalProperties: true
  - type: function
    function:
      name: reply
      description: ''
      parameters:
        type: object
        properties: {}
        additionalProperties: true
  reply:
    tool_calls:
    - name: add
      args:
        item: kettle
    finish_reason: tool_calls
    input_tokens: 173
    output_tokens: 27
    model: scripted
- role: Clerk
  keep: 2
  messages:
  - role: assistant
    content: ''
    tool_calls:
    - name: add
      arguments: '{"item": "kettle"}'
  - role: tool
    content: Added.
  tools: same
  reply:
    content: Added.
    input_tokens: 225
    output_tokens: 3
    model: scripted
- role: Clerk
  keep: 4
  messages:
  - role: assistant
    content: Added.
  - role: user
    content: Buy it.
  tools: same
  reply:
    tool_calls:
    - name: checkout
    finish_reason: tool_calls
    input_tokens: 244
    output_tokens: 24
    model: scripted
- role: Clerk
  keep: 6
  messages:
  - role: assistant
    content: ''
    tool_calls:
    - name: checkout
      arguments: '{}'
  - role: tool
    content: Bought [].
  tools: same
  reply:
    content: It was empty.
    input_tokens: 294
    output_tokens: 4
    model: scripted
order: []
