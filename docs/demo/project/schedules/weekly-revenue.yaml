labels: {team: data}
trigger: {kind: cron, cron: "0 8 * * 1", timezone: Asia/Singapore}
target: {kind: endpoint, method: POST, path: /reports/revenue}
