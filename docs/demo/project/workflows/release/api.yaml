steps:
  - {id: build, profile: build, repo: acme/api}
  - {id: backup, profile: backup, locks: [orders-db]}
  - {id: unit-tests, needs: [build], profile: unit-tests, repo: acme/api}
  - {id: e2e-tests, needs: [build], profile: e2e-tests, runOn: sandbox}
  - {id: deploy, needs: [unit-tests, e2e-tests, backup], profile: deploy}
