// Package engine is the server. Its folders hold the parts:
//
//   - decide makes the decisions, with no clock, network or store.
//   - node is the loop around them: leadership, commits and dispatch.
//   - auth says who holds a token, and secrets keeps projects' secrets.
//   - ingest takes webhooks, messages and pings, and notify delivers alerts.
//   - storage looks after the disk, and transfer holds the files that steps pass on.
//   - audit replays, verifies and exports the journal; explain answers why, and forecasts.
//   - api and console are the HTTP API with its client, and the web console.
//   - metrics and doctor report on the server's health.
//   - server puts all of it together.
package engine
