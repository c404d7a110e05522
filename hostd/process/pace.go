package process

import "time"

const (
	// Running commands share maxAheadBytes of output that the daemon has yet to store, and each may have minAheadBytes.
	maxAheadBytes, minAheadBytes = 2 << 20, 32 << 10
	// storeTimeout keeps a daemon that hangs, or has no disk space, from stopping the commands.
	storeTimeout = 2 * time.Second
)

// pace lets the daemon catch up with a command that prints faster than it stores. Otherwise the output would pile up
// on its way there, and the exits of other commands would wait behind it.
func (k *keeper) pace(j *job, exited <-chan struct{}) {
	for k.isAhead(j) {
		select {
		case <-j.progress:
		case <-exited:
			return
		case <-time.After(storeTimeout):
			k.mu.Lock()
			j.stalled = true
			k.mu.Unlock()
		}
	}
}

func (k *keeper) isAhead(j *job) bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.toSend != nil && !j.stalled && j.read-j.stored > max(maxAheadBytes/int64(k.busy), minAheadBytes)
}
