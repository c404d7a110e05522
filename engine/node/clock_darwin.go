package node

import "golang.org/x/sys/unix"

// On macOS this clock counts time asleep.
const uptimeClock = unix.CLOCK_MONOTONIC
