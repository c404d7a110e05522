labels: {team: data}
trigger: {kind: after, schedule: nightly-backup}
target: {kind: profile, name: vacuum}
