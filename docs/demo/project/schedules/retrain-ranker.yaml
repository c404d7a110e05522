labels: {team: search}
trigger: {kind: cron, cron: "0 */6 * * *", timezone: America/Los_Angeles}
target: {kind: profile, name: train}
