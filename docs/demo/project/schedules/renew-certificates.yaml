labels: {team: platform, tier: critical}
trigger: {kind: cron, cron: "*/2 * * * *"}
target: {kind: script, name: ops/renew-certificates}
inputs: {domains: [shop.example.com, api.example.com]}
