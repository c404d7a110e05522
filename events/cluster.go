package events

import "time"

// NodeName names a server.
type NodeName string

// LeaderElected is a node's claim; the journal's fence picks the winner.
type LeaderElected struct {
	About
	Node NodeName `json:"node"`
	// Version is the release of Belfry that decides from here on.
	Version string `json:"version,omitempty"`
	// Rules numbers the promises that the leader keeps, so that an audit holds no older journal to a later one.
	Rules int `json:"rules,omitempty"`
	// LastAlive is the latest time at which an earlier leader is known to have run.
	LastAlive time.Time `json:"last_alive,omitzero"`
}

// LeaderResigned lets a follower take over without waiting.
type LeaderResigned struct {
	About
	Node NodeName `json:"node"`
}

// EpochID names the stretch of a journal that follows a restore. It is empty before the first.
type EpochID string

// EpochOpened makes hosts report what they have done since the backup.
type EpochOpened struct {
	About
	Epoch EpochID `json:"epoch"`
	// BackupAt is the time of the last commit that was restored.
	BackupAt time.Time `json:"backup_at"`
}

// HoldReason says why firing is held.
type HoldReason string

const (
	HoldRestore   HoldReason = "restore"
	HoldClockLeap HoldReason = "clock_leap"
	HoldByHand    HoldReason = "by_hand"
)

// FiringHeld stops schedules, retries and new dispatches. Work on hosts goes on.
type FiringHeld struct {
	About
	Reason HoldReason `json:"reason"`
	Detail string     `json:"detail,omitempty"`
}

// FiringReleased ends a hold.
type FiringReleased struct {
	About
	// Reset says that the clock was wrong and due times start again from now.
	Reset bool `json:"reset,omitempty"`
}
