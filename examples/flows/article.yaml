# A review loop and an approval:  rolecall run examples/flows/article.yaml "tides"
name: article
roles:
  writer: {profile: Writer}
  editor: {profile: Editor}
steps:
  - {id: draft, role: writer, prompt: "Write about ${input}."}
  - id: review
    role: editor
    prompt: "Review this: ${draft}"
    output: {verdict: [approve, revise], notes: str}
    repeat: {back_to: draft, until: "review.verdict == 'approve'", max: 3, on_max: fail}
  - {id: sign_off, approve: "Publish? ${draft}", needs: [review]}
result: ${draft}
