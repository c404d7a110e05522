// Package egress keeps the addresses that projects give from reaching what only the server can.
package egress

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
	"syscall"
	"time"
)

// AllowVariable lists the server's own ranges that a project's address may reach.
const AllowVariable = "BELFRY_ALLOW_NETWORKS"

// Loopback is the name that AllowVariable takes for those ranges.
const Loopback = "loopback"

// ErrForbidden refuses an address.
var ErrForbidden = errors.New("it is a loopback, link-local or unspecified address")

// Allowed are the exceptions to the rule that a project cannot reach what only the server can.
type Allowed []netip.Prefix

// ParseAllowed reads CIDR ranges, addresses and the word loopback, with commas or spaces between them.
func ParseAllowed(list string) (allowed Allowed, _ error) {
	for item := range strings.FieldsSeq(strings.ReplaceAll(list, ",", " ")) {
		if strings.EqualFold(item, Loopback) {
			allowed = append(allowed, netip.MustParsePrefix("127.0.0.0/8"), netip.MustParsePrefix("::1/128"))
		} else if ip, err := netip.ParseAddr(item); err == nil {
			allowed = append(allowed, netip.PrefixFrom(ip, ip.BitLen()))
		} else if prefix, err := netip.ParsePrefix(item); err == nil {
			allowed = append(allowed, prefix)
		} else {
			return nil, fmt.Errorf("%s: %.80q is not a range; write loopback, an address, or a range such as 127.0.0.0/8", AllowVariable, item)
		}
	}
	return allowed, nil
}

var thisNetwork = netip.MustParsePrefix("0.0.0.0/8")

// Check takes an IP address with its port.
func (a Allowed) Check(address string) error {
	resolved, err := netip.ParseAddrPort(address)
	if err != nil {
		return ErrForbidden // An empty host stands for this machine.
	}
	ip := resolved.Addr().Unmap().WithZone("")
	own := ip.IsLoopback() || ip.IsLinkLocalUnicast() || ip.IsLinkLocalMulticast() || ip.IsUnspecified() || thisNetwork.Contains(ip)
	if own && !slices.ContainsFunc(a, func(p netip.Prefix) bool { return p.Contains(ip) }) {
		return ErrForbidden
	}
	return nil
}

// Dialer checks each address after its name is resolved and before it is connected to.
func (a Allowed) Dialer() *net.Dialer {
	return &net.Dialer{Timeout: 5 * time.Second, Control: func(_, address string, _ syscall.RawConn) error { return a.Check(address) }}
}
