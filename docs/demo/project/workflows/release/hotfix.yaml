# A push to main ships once someone has approved it.
inputs:
  region: {type: string, enum: [eu, us], default: eu, description: Where it goes first}
steps:
  - {id: build, profile: build, repo: acme/api}
  - {id: sign-off, needs: [build], approval: {message: "Ship this build?"}}
  - {id: deploy, needs: [sign-off], profile: deploy}
