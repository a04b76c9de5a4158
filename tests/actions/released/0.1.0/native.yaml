rolecall_recording: 1
calls:
- role: Clerk
  messages:
  - role: system
    content: You are Clerk.
  - role: user
    content: Go.
  tools:
  - type: function
    function:
      name: height
      description: The height of a place.
      parameters:
        additionalProperties: false
        properties:
          point:
            description: Latitude and longitude.
            maxItems: 2
            minItems: 2
            prefixItems:
            - type: number
            - type: number
            type: array
          unit:
            default: m
            type: string
        required:
        - point
        type: object
  - type: function
    function:
      name: ticket
      description: ''
      parameters:
        type: object
        properties:
          id:
            type: string
        anyOf:
        - required:
          - id
        - required:
          - url
  - type: function
    function:
      name: reserve
      description: ''
      parameters:
        $defs:
          Stay:
            properties:
              arrive:
                format: date
                type: string
            required:
            - arrive
            type: object
        additionalProperties: false
        properties:
          stay:
            $ref: '#/$defs/Stay'
        required:
        - stay
        type: object
  - type: function
    function:
      name: invoices
      description: ''
      parameters:
        additionalProperties: true
        properties: {}
        type: object
  - type: function
    function:
      name: pay
      description: ''
      parameters:
        additionalProperties: false
        properties: {}
        type: object
  - type: function
    function:
      name: total
      description: ''
      parameters:
        additionalProperties: false
        properties: {}
        type: object
  - type: function
    function:
      name: cancel
      description: ''
      parameters:
        additionalProperties: true
        properties: {}
        type: object
  reply:
    tool_calls:
    - name: height
      args:
        point: here
    finish_reason: tool_calls
    input_tokens: 387
    output_tokens: 27
    model: scripted
- role: Clerk
  keep: 2
  messages:
  - role: assistant
    content: ''
    tool_calls:
    - name: height
      arguments: '{"point": "here"}'
  - role: tool
    content: 'Error: Invalid arguments: point: Input should be a valid tuple (got ''here''). The parameters: {"point": {"description": "Latitude and longitude.", "maxItems": 2, "minItems": 2, "prefixItems": [{"type": "number"}, {"type": "number"}], "type": "array"}, "unit": {"default": "m", "type": "string"}}'
  tools: same
  reply:
    tool_calls:
    - name: height
      args:
        point: [1, 2]
    finish_reason: tool_calls
    input_tokens: 520
    output_tokens: 27
    model: scripted
- role: Clerk
  keep: 4
  messages:
  - role: assistant
    content: ''
    tool_calls:
    - name: height
      arguments: '{"point": [1, 2]}'
  - role: tool
    content: '12'
  tools: same
  reply:
    tool_calls:
    - name: ticket
      args:
        id: '7'
    finish_reason: tool_calls
    input_tokens: 571
    output_tokens: 26
    model: scripted
- role: Clerk
  keep: 6
  messages:
  - role: assistant
    content: ''
    tool_calls:
    - name: ticket
      arguments: '{"id": "7"}'
  - role: tool
    content: Open.
  tools: same
  reply:
    tool_calls:
    - name: pay
    finish_reason: tool_calls
    input_tokens: 623
    output_tokens: 23
    model: scripted
- role: Clerk
  keep: 8
  messages:
  - role: assistant
    content: ''
    tool_calls:
    - name: pay
      arguments: '{}'
  - role: tool
    content: Paid.
  tools: same
  reply:
    content: Done.
    input_tokens: 670
    output_tokens: 2
    model: scripted
order: []
