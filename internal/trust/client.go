// Package trust makes and checks the certificates that protect Belfry's connections.
package trust

import (
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/hex"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"strings"
)

// IsLoopback reports whether a host name or address is this machine's own, where TLS is not needed.
func IsLoopback(host string) bool {
	return strings.EqualFold(host, "localhost") || net.ParseIP(host).IsLoopback()
}

// pinOf names an authority by its public key.
func pinOf(certificate *x509.Certificate) string {
	sum := sha256.Sum256(certificate.RawSubjectPublicKeyInfo)
	return hex.EncodeToString(sum[:16])
}

// Client returns the TLS settings for reaching a server. With a caFile, it trusts the authorities
// in that file. Otherwise, with the pin from a token, it trusts only the server's generated
// authority. With neither, it trusts the system's authorities.
func Client(pin, caFile string) (*tls.Config, error) {
	switch {
	case caFile != "":
		pem, err := os.ReadFile(caFile)
		if err != nil {
			return nil, fmt.Errorf("read the certificate authority: %w", err)
		}
		roots := x509.NewCertPool()
		if !roots.AppendCertsFromPEM(pem) {
			return nil, fmt.Errorf("%s holds no PEM certificate; use tls/ca.pem from the server's data directory, or your own authority's certificate", caFile)
		}
		return &tls.Config{RootCAs: roots}, nil
	case pin != "":
		return pinned([]string{pin}), nil
	}
	return &tls.Config{}, nil
}

// pinned checks the peer's authority in place of its name. Only Belfry's servers hold
// certificates from a generated authority, so any of them may answer at any address.
func pinned(pins []string) *tls.Config {
	return &tls.Config{
		InsecureSkipVerify: true,
		VerifyConnection:   func(state tls.ConnectionState) error { return verifyPinned(state.PeerCertificates, pins) },
	}
}

var errOtherAuthority = errors.New("the peer's certificate is not from the expected authority: it belongs to another Belfry, or was started with another cluster secret")

func verifyPinned(chain []*x509.Certificate, pins []string) error {
	if len(chain) == 0 {
		return errOtherAuthority
	}
	options := x509.VerifyOptions{Roots: x509.NewCertPool(), Intermediates: x509.NewCertPool()}
	for _, certificate := range chain[1:] {
		if slices.Contains(pins, pinOf(certificate)) {
			options.Roots.AddCert(certificate)
		} else {
			options.Intermediates.AddCert(certificate)
		}
	}
	_, err := chain[0].Verify(options)
	if _, unknown := errors.AsType[x509.UnknownAuthorityError](err); unknown {
		return errOtherAuthority
	}
	return err
}
