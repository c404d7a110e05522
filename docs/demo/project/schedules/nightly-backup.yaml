description: Full dump of the orders database, kept for 30 days
labels: {team: data, tier: critical}
trigger: {kind: cron, cron: "30 2 * * *", timezone: Europe/Berlin}
target: {kind: profile, name: backup}
runOn: "label:role=database"
max_attempts: 3
retry_backoff_secs: 300
timeout_secs: 7200
locks: [orders-db]
expect_success_within_secs: 93600
