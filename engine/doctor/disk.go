package doctor

import (
	"github.com/dustin/go-humanize"
)

// Disk is the room that a node's data directory has.
type Disk struct {
	Free  Size `json:"free"`
	Total Size `json:"total"`
}

// Size is a number of bytes.
type Size int64

func (s Size) String() string { return humanize.IBytes(uint64(s)) }

// Full reports that only the reserve is left. Writes stop here and not at the last byte,
// because NATS gives up on a store whose write failed, and trimming needs room too.
func (d Disk) Full() bool { return d.Free < d.Reserve() }

// Reserve is the room that is never used.
func (d Disk) Reserve() Size { return min(d.Total/16, 128<<20) }

// Low reports that someone should act before the disk is Full.
func (d Disk) Low() bool { return d.Free < min(d.Total/5, 4<<30) }

// Check says how the disk stands.
func (d Disk) Check() Check {
	const makeRoom = "free some space there, or restart the server with --archive to move old records away, or with --retain (such as --retain 90d) to drop them"
	switch {
	case d.Full():
		return Fail(Space, "is full (%s free), so the server records and fires nothing", d.Free).Try(makeRoom)
	case d.Low():
		return Warn(Space, "has %s free of %s; the server stops recording when it is full", d.Free, d.Total).Try(makeRoom)
	}
	return Pass(Space, "has %s free of %s", d.Free, d.Total)
}
