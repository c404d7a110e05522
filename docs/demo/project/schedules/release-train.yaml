labels: {team: platform}
trigger: {kind: cron, cron: "*/3 * * * *", timezone: America/New_York}
target: {kind: workflow, name: release/api}
blackouts:
  - {cron: "0 0 24 12 *", duration_secs: 259200}
