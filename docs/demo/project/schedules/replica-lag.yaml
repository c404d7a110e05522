labels: {team: data}
trigger: {kind: interval, every_secs: 15}
target: {kind: profile, name: replica-lag}
catch_up: false
