method: POST
path: /reports/revenue
target: {kind: script, name: reports/revenue}
roles: [member, scheduler]
published: true
