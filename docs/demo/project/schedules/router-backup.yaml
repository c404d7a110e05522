description: Runs from the office router's own cron, and pings when it is done
labels: {team: platform}
trigger: {kind: interval, every_secs: 60}
target: {kind: ping, grace_secs: 30}
