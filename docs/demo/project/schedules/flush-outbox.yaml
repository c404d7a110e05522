trigger: {kind: interval, every_secs: 25}
target: {kind: script, name: ops/flush-outbox}
max_attempts: 2
retry_backoff_secs: 5
