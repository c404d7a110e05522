// Package node is the loop around the pure engine. It owns the clock, takes and gives up
// leadership, commits what the engine decides, and only then acts on it.
//
//   - replica is the state, kept up with the journal, and stateLock shares it with those who read it.
//   - loop follows and leads by turns, and a term is one stretch of leadership, made of rounds.
//   - Submit, forwarder and hostLink bring commands and reports to a round, through a fairQueue each.
//   - faults keeps what made the engine fail from doing so again.
//   - readers and the feed take commits from a backlog, or from the journal. The loop waits for none of them.
//   - snapshotter and snapshotFiles save and load the state.
//   - Generation keeps a cluster of mixed releases readable.
//   - peers exchanges heartbeats, and diagnosis answers `belfry doctor`.
package node
