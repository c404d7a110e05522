trigger: {kind: cron, cron: "15 * * * *"}
target: {kind: script, name: ops/flush-outbox}
enabled: false
