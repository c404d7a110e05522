package hostproto

// RemovalQuery, followed by a ledger's id, is the token with which a host asks why its own is refused. NATS gives no
// reason for a refusal, so a server answers that the host was removed by letting this one in, with no rights.
const RemovalQuery = "removed?"

// RemovalNotice is why a host that was removed is not connected.
const RemovalNotice = "this host was removed from the fleet; an admin can join it again with `belfry hosts join`"
