description: Takes longer than its interval, so every other fire is skipped
labels: {team: search}
trigger: {kind: interval, every_secs: 40}
target: {kind: script, name: ops/reindex}
