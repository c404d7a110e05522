description: Started by the repository's webhook
labels: {team: platform}
trigger: {kind: webhook, verify: token, secret: REPO_HOOK, if: "event.body.ref == 'refs/heads/main'"}
target: {kind: workflow, name: release/hotfix}
